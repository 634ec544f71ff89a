package box

import (
	"fmt"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// Cleanup is the deletion, still to be done, of something that the ledger has no more use for.
type Cleanup struct {
	events.CleanupRequested
	Action uint64 `json:"action"`
}

// Cleanups holds them by their subjects.
var Cleanups = state.NewWorkingSet[Cleanup]("cleanup")

// CleanupSubject returns the subject of a cleanup's events.
func CleanupSubject(c events.CleanupRequested) string {
	if c.Kind == events.LitterBox {
		return fmt.Sprintf("cleanup/box-%s-%d-%s", c.ID, c.Life, c.Provider)
	}
	if c.Kind == events.LitterCopy {
		return fmt.Sprintf("cleanup/copy-%s-%s", c.ID, c.Node)
	}
	return fmt.Sprintf("cleanup/%s-%s", c.Kind, c.ID)
}

func cleanup(box string, request *events.CleanupRequested) rules.NewEvent {
	return rules.NewEvent{Subject: CleanupSubject(*request), Box: box, Payload: request}
}

func (b Box) deleteLife(node string, life int, reason events.Reason) rules.NewEvent {
	return cleanup(b.ID, &events.CleanupRequested{
		Kind: events.LitterBox, ID: b.ID, Node: node, Provider: b.Spec.Provider, Reason: reason,
		Installation: b.Spec.Installation, Incarnation: b.Incarnation, Life: life,
	})
}

func abandonCleanup(v *state.View, subject string) rules.NewEvent {
	pending, _ := Cleanups.Get(v, subject)
	action, _ := rules.Actions.Get(v, rules.ActionKey(pending.Action))
	return rules.NewEvent{Subject: subject, Box: action.Box, Payload: &events.CleanupAbandoned{Kind: pending.Kind, ID: pending.ID}}
}

// Orphaned reports whether a box that a provider lists under this installation's mark is one that the ledger does not
// hold, and if so whether the ledger knows it as ended.
func Orphaned(v *state.View, found events.CleanupRequested) (orphan, known bool) {
	if last := lastRebirth(v); last.Position != 0 && found.Incarnation != last.Incarnation && !Adopted(v, found.ID, found.Incarnation) {
		return false, false
	}
	box, exists := Boxes.Get(v, found.ID)
	// A box that was only forgotten may hold work, since no removal has kept its workspace.
	if !exists || found.Life > max(box.Life, box.LastLife) || found.Incarnation != box.Incarnation || box.EndReason == events.ReasonForgotten {
		return true, false
	}
	if box.Move != nil && found.Life == box.Move.Life {
		return false, true
	}
	// The ledger never put this life there, so the files were copied by hand.
	if found.Life == box.Life && found.Node != box.Spec.Node && !box.State.Ended() {
		return true, false
	}
	return box.State.Ended() || found.Life != box.Life || found.Provider != box.Spec.Provider, true
}

// Collect removes a box that a provider lists, after a last check that the ledger does not hold it. Its answer is
// whether the removal is under way.
type Collect struct {
	Found events.CleanupRequested
	Force bool // also one that the ledger does not know
}

// Essential implements rules.Essential.
func (Collect) Essential() {}

// Decide implements rules.Command.
func (c Collect) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	if orphan, known := Orphaned(v, c.Found); !orphan || !known && !c.Force {
		return rules.Decision{}, nil
	}
	decision := rules.Decision{Answer: func(*state.View) any { return true }}
	if _, pending := Cleanups.Get(v, CleanupSubject(c.Found)); !pending {
		box, _ := Boxes.Get(v, c.Found.ID)
		decision.Events = []rules.NewEvent{cleanup(box.ID, &c.Found)}
	}
	return decision, nil
}

func evolveCleanup(tx *state.Tx, fact rules.Fact) {
	earlier, pending := Cleanups.Get(&tx.View, fact.Subject)
	if pending {
		rules.DropAction(tx, earlier.Action)
	}
	switch p := fact.Payload.(type) {
	case *events.CleanupRequested:
		Cleanups.Put(tx, fact.Subject, Cleanup{*p, fact.Position})
		action := rules.Action{ID: fact.Position, Set: Name, Kind: ActionCleanup, Subject: fact.Subject, Box: fact.Box, Node: p.Node}
		if p.Kind == events.LitterUpload {
			action.Node = "" // every server has the uploads
			uploads.Delete(tx, p.ID)
			rules.ClearTimer(tx, timerUpload, p.ID)
		}
		rules.AddAction(tx, action)
		changeCleaned(tx, p.Kind, p.ID, func(s *Snapshot) {
			s.State = SnapshotDeleting
			s.watchForStrays(tx, fact)
		})
	case *events.CleanupDone:
		Cleanups.Delete(tx, fact.Subject)
		changeCleaned(tx, earlier.Kind, earlier.ID, func(s *Snapshot) { s.State = SnapshotDeleted })
	case *events.CleanupAbandoned:
		Cleanups.Delete(tx, fact.Subject)
		changeCleaned(tx, p.Kind, p.ID, func(s *Snapshot) {
			s.State = SnapshotDeleted
			rules.ClearTimer(tx, timerStray, s.ID)
		})
	}
}

func changeCleaned(tx *state.Tx, kind events.Litter, id string, change func(*Snapshot)) {
	if kind == events.LitterSnapshot {
		changeSnapshot(tx, id, change)
	}
}
