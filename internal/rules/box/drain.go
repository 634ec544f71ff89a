package box

import (
	"slices"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
)

const (
	// DrainName is the name of the rules.Set of drains.
	DrainName = "drain"

	// movesAtOnce is how many boxes leave a node at a time. The others go on working until it is their turn.
	movesAtOnce = 4
	// maxMovedFiles is how many snapshots travel together. It covers a box's marks, which share files only if they do.
	maxMovedFiles = 128
	maxStays      = 100
)

// DrainRules starts the moves off draining nodes. It comes after Rules, so that it sees what those make of each event.
type DrainRules struct{ rules.Passive }

// Evolve implements rules.Set.
func (DrainRules) Evolve(*state.Tx, rules.Fact) {}

// React implements rules.Set. Room that other nodes gain is noticed by the next Review.
func (DrainRules) React(v *state.View, fact rules.Fact) []rules.NewEvent {
	if len(node.Names(v)) < 2 {
		return nil
	}
	var name string
	switch p := fact.Payload.(type) {
	case *events.ActionClaimed, *events.ActionCompleted, *events.ActionFailed:
		return nil
	case *events.NodeDrainSet, *events.NodeReturned:
		name = strings.TrimPrefix(fact.Subject, node.Subject(""))
	case *events.BoxMoveRequested:
		name = p.From
	case *events.BoxMoved:
		name = p.From
	case *events.BoxMoveFailed:
		name = p.From
	case *events.SnapshotMoveRequested:
		name = p.From
	case *events.SnapshotMoved:
		name = p.From
	case *events.SnapshotMoveFailed:
		name = p.From
	default:
		if fact.Box == "" {
			return nil
		}
		box, _ := Boxes.Get(v, fact.Box)
		if n := box.node(v); mayStartMove(v, n) {
			return planMove(v, n, box).start
		}
		return nil
	}
	n, _ := node.Nodes.Get(v, name)
	return advanceDrain(v, n)
}

func mayStartMove(v *state.View, n node.Node) bool {
	if !n.Draining || n.Silent() {
		return false
	}
	underWay := 0
	for range moves.Scan(v, n.Name+"/", "") {
		underWay++
	}
	return underWay < movesAtOnce
}

// advanceDrain starts one move, whose event starts the next: each has to see the room that the last has taken.
func advanceDrain(v *state.View, n node.Node) []rules.NewEvent {
	if mayStartMove(v, n) {
		for box := range ownersOn(v, n.Name) {
			if start := planMove(v, n, box).start; start != nil {
				return start
			}
		}
	}
	return nil
}

// plan is what a drain does next about a box and its saved files. With neither field set, they wait or have left.
type plan struct {
	start []rules.NewEvent
	stays *protocol.Error
}

func stays(code protocol.Code, remedy, format string, args ...any) plan {
	return plan{stays: protocol.Errorf(code, remedy, format, args...)}
}

func planMove(v *state.View, n node.Node, box Box) plan {
	if _, underWay := moves.Get(v, moveKey(n.Name, box.ID)); underWay {
		return plan{}
	}
	if box.home() != n.Name {
		return planFiles(v, n, box)
	}
	own := planBox(v, n, box)
	if own.stays != nil {
		if files := planFiles(v, n, box); files.start != nil {
			return files
		}
	}
	return own
}

func planBox(v *state.View, n node.Node, box Box) plan {
	switch failure := box.StepAction(v).LastError; {
	case box.foreign(v):
		return plan{stays: box.NotAdopted()}
	case box.Leaving() && failure != nil:
		return plan{stays: rules.ErrorOf(failure)}
	case box.Leaving() || box.State == protocol.BoxBooting:
		return plan{}
	case mountsHost(box.Spec.Mounts):
		return stays(protocol.CodeCannotEnforce, "remove it, and boot it anew on another node", "it mounts files of node %s", n.Name)
	case !n.Providers[box.Spec.Provider].Move:
		return stays(protocol.CodeCannotEnforce, "take its work out with `berth apply` or `berth cp`, and remove it", "provider %s cannot move a box", box.Spec.Provider)
	case box.State == protocol.BoxUnknown:
		return stays(protocol.CodeProviderFailed, "see `berth why`", "its provider gives no answer about it")
	}
	if failure := failedMove(v, n, box.ID, false); failure != nil {
		return plan{stays: failure}
	}
	wants := demand{provider: box.Spec.Provider, labels: box.Spec.NodeLabels, address: box.Address, room: loadOf(box.shapeOnWaking())}
	to, refusal := wants.place(v, n.Name)
	if refusal != nil && !box.wakesAfterMove() {
		wants.asleep = true
		to, refusal = wants.place(v, n.Name)
	}
	if refusal != nil || box.Step != 0 || len(box.Transfers)+len(box.Snapshots) > 0 {
		return plan{stays: refusal}
	}
	return plan{start: about(box.ID, &events.BoxMoveRequested{Route: events.Route{From: n.Name, To: to}})}
}

func (b Box) wakesAfterMove() bool { return b.State == protocol.BoxRunning && b.Closing == "" }

// planFiles moves together the saved files of one box that can go.
func planFiles(v *state.View, n node.Node, box Box) (held plan) {
	var going []string
	var provider string
	for _, id := range savedOn.Scan(v, n.Name+"/"+box.ID+"/", "") {
		s, _ := Snapshots.Get(v, id)
		// Whatever is booted from these gets the box's mounts.
		hasSettings := s.IsForOneBoot() || s.Purpose != ""
		switch {
		case len(s.Readers) > 0, s.RestorePoint && !box.State.Ended(), hasSettings && box.home() == n.Name:
		case s.borrowed(v):
			held = stays(protocol.CodeBoxNotAdopted, "take it over with `berth adopt`", "%s belongs to the server that this one was restored from", s.ID)
		case hasSettings && mountsHost(s.Spec.Mounts):
			held = stays(protocol.CodeCannotEnforce, "bring its work back with `berth apply`, and delete it with `berth rm --purge`",
				"its restore point or marks are of a box that mounts files of node %s", n.Name)
		case !n.Providers[s.Spec.Provider].Move:
			held = stays(protocol.CodeCannotEnforce, "delete it with `berth snapshots rm`", "provider %s cannot move %s", s.Spec.Provider, s.ID)
		case len(going) < maxMovedFiles:
			going, provider = append(going, id), s.Spec.Provider
		}
	}
	if len(going) == 0 {
		return held
	}
	if failure := failedMove(v, n, box.ID, true); failure != nil {
		return plan{stays: failure}
	}
	to, refusal := placeFiles(v, n, box, provider)
	// A deletion that is left from an earlier move would take the new copy.
	if refusal != nil || slices.ContainsFunc(going, func(id string) bool {
		_, pending := Cleanups.Get(v, CleanupSubject(events.CleanupRequested{Kind: events.LitterCopy, ID: id, Node: to}))
		return pending
	}) {
		return plan{stays: refusal}
	}
	return plan{start: aboutFiles(box.ID, &events.SnapshotMoveRequested{Route: events.Route{From: n.Name, To: to}, Snapshots: going})}
}

// placeFiles prefers the node of their box, and then one on which that could be booted again.
func placeFiles(v *state.View, from node.Node, box Box, provider string) (string, *protocol.Error) {
	anywhere, fitting := demand{provider: provider}, demandOf(box.Spec)
	if name := box.Spec.Node; name != from.Name && anywhere.placeOn(v, name) == nil {
		return name, nil
	}
	fitting.provider, fitting.asleep = provider, true
	if name, refusal := fitting.place(v, from.Name); refusal == nil {
		return name, nil
	}
	return anywhere.place(v, from.Name)
}

// DrainOf says how far a node's drain has come, and is nil without one.
func DrainOf(v *state.View, n node.Node) *protocol.Drain {
	if !n.Draining {
		return nil
	}
	drain := &protocol.Drain{}
	for _, subject := range cleanupsOn(v, n.Name) {
		pending, _ := Cleanups.Get(v, subject)
		if action, _ := rules.Actions.Get(v, rules.ActionKey(pending.Action)); action.Failures < maxMoveFailures {
			drain.Pending++
		}
	}
	for _, m := range movesWith(v, n.Name) {
		if m.To == n.Name {
			drain.Pending++
		}
	}
	for box := range ownersOn(v, n.Name) {
		why := planMove(v, n, box).stays
		if why == nil {
			drain.Pending++
		} else if drain.Staying++; drain.Staying <= maxStays {
			drain.Stays = append(drain.Stays, protocol.Stay{Box: box.ID, Name: box.Spec.Name, Error: *why})
		}
	}
	return drain
}
