package box

import (
	"slices"
	"strconv"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
)

// A box sleeps, is copied into a new life on the other node, and belongs there from box.moved on. Until that event the
// copy runs no command, and after it the original runs none. Whichever has lost is deleted by a cleanup, which cannot reach
// the other, as no life is used twice.

// maxMoveFailures outlasts the time for which the other node can be out of reach without being silent.
const maxMoveFailures = 8

// Move is one that is under way, of a box or else of some of its saved files.
type Move struct {
	events.Route
	Box      string `json:"box"`
	Position uint64 `json:"position"`
	// Life is that of a box on the other node, and Wake says that it is to run once the move has ended either way.
	Life      int      `json:"life,omitzero"`
	Wake      bool     `json:"wake,omitzero"`
	Snapshots []string `json:"snapshots,omitempty"`
}

type failure struct {
	Position uint64         `json:"position"`
	Error    events.Failure `json:"error"`
}

var (
	moves    = state.NewWorkingSet[Move]("move")       // by moveKey
	failures = state.NewIndex[failure]("move-failure") // the latest, by failureKey
)

func moveKey(from, box string) string { return from + "/" + box }

func failureKey(from, box string, ofFiles bool) string {
	return moveKey(from, box) + "/" + strconv.FormatBool(ofFiles)
}

func aboutFiles(box string, payload events.Payload) []rules.NewEvent {
	return []rules.NewEvent{{Subject: "move/" + box, Box: box, Payload: payload}}
}

// movesWith returns those from and to a node.
func movesWith(v *state.View, name string) (with []Move) {
	for _, m := range moves.Scan(v, "", "") {
		if m.From == name || m.To == name {
			with = append(with, m)
		}
	}
	return with
}

// failedMove returns why a move has failed since the drain was last asked for. It is not tried again until then, as each
// try ends the box's processes.
func failedMove(v *state.View, n node.Node, box string, ofFiles bool) *protocol.Error {
	last, failed := failures.Get(v, failureKey(n.Name, box, ofFiles))
	if !failed || last.Position < n.DrainedAt {
		return nil
	}
	return protocol.Errorf(protocol.Code(last.Error.Code), last.Error.Remedy+"; then drain the node again", "its move failed: %s", last.Error.Message)
}

// recordFailure leaves out those that a silence has caused, since the next try goes elsewhere or waits.
func recordFailure(tx *state.Tx, fact rules.Fact, from string, ofFiles bool, why events.Failure) {
	if why.Code != string(protocol.CodeNodeSilent) {
		failures.Put(tx, failureKey(from, fact.Box, ofFiles), failure{fact.Position, why})
	}
}

// Parcel is the name under which both nodes keep a box's files while it moves.
func (m Move) Parcel() string { return m.Box + "-move-" + strconv.Itoa(m.Life) }

func (m Move) fence() string { return m.To + "/" + strconv.Itoa(m.Life) }

func (b Box) shapeOnWaking() events.Shape {
	if b.NextShape != nil {
		return b.NextShape.Shape
	}
	return b.Shape()
}

// booking returns the room that is kept for a moving box on the other node.
func (b Box) booking() (node string, _ load) {
	if b.Move == nil || !b.Move.Wake {
		return "", load{}
	}
	return b.Move.To, loadOf(b.shapeOnWaking())
}

// checkStill refuses a change to a box's files that its move would leave behind.
func (b Box) checkStill(life int) error {
	if b.Move == nil && b.Life == life {
		return nil
	}
	return protocol.Errorf(protocol.CodeUnavailable, "try again shortly", "box %s is moving to another node, or just has", b.label())
}

func checkNotMoving(v *state.View, snapshot string) error {
	if snapshot == "" {
		return nil
	}
	if s, _ := Snapshots.Get(v, snapshot); s.Moving {
		return protocol.Errorf(protocol.CodeUnavailable, "try again shortly", "%s is moving to another node", s.ID)
	}
	return nil
}

// moving folds the events of a box's own move.
func (e *evolution) moving() {
	box := &e.box
	if p, begins := e.fact.Payload.(*events.BoxMoveRequested); begins {
		box.LastLife = max(box.Life, box.LastLife) + 1
		box.Move = &Move{Route: p.Route, Box: box.ID, Position: e.fact.Position, Life: box.LastLife, Wake: box.wakesAfterMove()}
		moves.Put(e.tx, moveKey(p.From, box.ID), *box.Move)
	}
	if box.Move == nil {
		return
	}
	switch p := e.fact.Payload.(type) {
	case *events.BoxWanted:
		e.wakeAfterMove(p.State == events.PowerRunning || p.State == events.PowerRestarted)
	case *events.BoxClosed:
		e.wakeAfterMove(false)
	case *events.BoxMoveStarted:
		e.endStep()
		box.Step = e.fact.Position
		e.addAction(rules.Action{ID: box.Step, Kind: ActionMove, Subject: e.fact.Subject, Fence: box.Move.fence(), MaxFailures: maxMoveFailures})
	case *events.BoxMoved:
		box.Spec.Node, box.Life, box.Notes, box.Error = p.To, box.Move.Life, p.Notes, nil
		e.endMove()
	case *events.BoxMoveFailed:
		if !box.Leaving() {
			recordFailure(e.tx, e.fact, p.From, false, p.Error)
		}
		e.endMove()
	}
}

// wakeAfterMove only takes the waking back. A wish to run outlasts the move by itself, and has no room booked.
func (e *evolution) wakeAfterMove(wake bool) {
	m := *e.box.Move
	m.Wake = m.Wake && wake
	e.box.Move = &m
}

func (e *evolution) endMove() {
	box, m := &e.box, e.box.Move
	moves.Delete(e.tx, moveKey(m.From, box.ID))
	if box.Move = nil; box.Leaving() {
		return
	}
	if box.State == protocol.BoxAsleep { // or else the step is its sleep, which goes on
		e.endStep()
	}
	if m.Wake && box.Want == "" {
		box.Want = events.PowerRunning
	}
	e.dropFulfilledWishes()
	for _, id := range box.Snapshots { // which were asked for meanwhile
		changeSnapshot(e.tx, id, func(s *Snapshot) {
			s.Spec.Node = box.Spec.Node
			e.takeSnapshot(*s)
		})
	}
}

func evolveMovedFiles(tx *state.Tx, fact rules.Fact) {
	end := func(from string, snapshots []string, on string) {
		m, _ := moves.Get(&tx.View, moveKey(from, fact.Box))
		rules.DropAction(tx, m.Position)
		moves.Delete(tx, moveKey(from, fact.Box))
		for _, id := range snapshots {
			changeSnapshot(tx, id, func(s *Snapshot) { s.settleOn(tx, on) })
		}
	}
	switch p := fact.Payload.(type) {
	case *events.SnapshotMoveRequested:
		moves.Put(tx, moveKey(p.From, fact.Box), Move{Route: p.Route, Box: fact.Box, Position: fact.Position, Snapshots: p.Snapshots})
		rules.AddAction(tx, rules.Action{
			ID: fact.Position, Set: Name, Kind: ActionCarry, Subject: fact.Subject, Box: fact.Box, Node: p.From, MaxFailures: maxMoveFailures,
		})
		for _, id := range p.Snapshots {
			changeSnapshot(tx, id, func(s *Snapshot) { s.Moving = true })
		}
	case *events.SnapshotMoved:
		end(p.From, p.Snapshots, p.To)
	case *events.SnapshotMoveFailed:
		recordFailure(tx, fact, p.From, true, p.Error)
		end(p.From, p.Snapshots, p.From)
	}
}

func (s *Snapshot) settleOn(tx *state.Tx, name string) {
	savedOn.Delete(tx, s.nodeKey())
	if s.Moving, s.Spec.Node = false, name; s.State == SnapshotKept {
		savedOn.Put(tx, s.nodeKey(), s.ID)
	}
	// A box that has ended is where its restore point is.
	if box, _ := Boxes.Get(&tx.View, s.Box); box.State.Ended() && box.RestorePoint == s.ID {
		box.Spec.Node = name
		Boxes.Put(tx, box.ID, box)
	}
}

func settleMove(v *state.View, action rules.Action, outcome rules.Outcome) []rules.NewEvent {
	m, _ := moves.Get(v, moveKey(action.Node, action.Box))
	box, _ := Boxes.Get(v, m.Box)
	switch {
	case outcome.Err != nil:
		return m.abort(v, rules.FailureOf(outcome.Err))
	case action.Kind == ActionCarry:
		return append(aboutFiles(m.Box, &events.SnapshotMoved{Route: m.Route, Snapshots: m.Snapshots}), m.deleteSnapshots(v, m.From)...)
	}
	return slices.Concat(about(box.ID, outcome.Result), []rules.NewEvent{box.deleteLife(m.From, box.Life, events.ReasonMove)}, m.deleteParcels(box))
}

// abort ends a move at any step, and leaves all where it was.
func (m Move) abort(v *state.View, why *events.Failure) []rules.NewEvent {
	if len(m.Snapshots) > 0 {
		return append(m.failed(why), m.deleteSnapshots(v, m.To)...)
	}
	box, _ := Boxes.Get(v, m.Box)
	return slices.Concat(m.failed(why), []rules.NewEvent{box.deleteLife(m.To, m.Life, events.ReasonMove)}, m.deleteParcels(box))
}

func (m Move) failed(why *events.Failure) []rules.NewEvent {
	if len(m.Snapshots) > 0 {
		return aboutFiles(m.Box, &events.SnapshotMoveFailed{Route: m.Route, Snapshots: m.Snapshots, Error: *why})
	}
	return about(m.Box, &events.BoxMoveFailed{Route: m.Route, Error: *why})
}

// undoMove clears up after an attempt that outlasted the end of its move.
func undoMove(box Box, action rules.Action) []rules.NewEvent {
	to, life, _ := strings.Cut(action.Fence, "/")
	m := Move{Route: events.Route{From: action.Node, To: to}, Box: box.ID}
	if m.Life, _ = strconv.Atoi(life); m.Life == box.Life && !box.State.Ended() {
		return m.deleteParcels(box) // another attempt has succeeded
	}
	return append(m.deleteParcels(box), box.deleteLife(m.To, m.Life, events.ReasonMove))
}

func (m Move) deleteCopy(name, on, provider string) rules.NewEvent {
	return cleanup(m.Box, &events.CleanupRequested{Kind: events.LitterCopy, ID: name, Node: on, Provider: provider, Reason: events.ReasonMove})
}

func (m Move) deleteParcels(box Box) []rules.NewEvent {
	return []rules.NewEvent{m.deleteCopy(m.Parcel(), m.From, box.Spec.Provider), m.deleteCopy(m.Parcel(), m.To, box.Spec.Provider)}
}

func (m Move) deleteSnapshots(v *state.View, on string) (newEvents []rules.NewEvent) {
	for _, id := range m.Snapshots {
		s, _ := Snapshots.Get(v, id)
		newEvents = append(newEvents, m.deleteCopy(id, on, s.Spec.Provider))
	}
	return newEvents
}
