package workflow

import (
	"maps"
	"slices"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/pairing"
	"github.com/berthworks/berth/internal/state"
)

// React implements rules.Set.
func (Rules) React(v *state.View, fact rules.Fact) []rules.NewEvent {
	id, ofRun := strings.CutPrefix(fact.Subject, runPrefix)
	if _, ended := fact.Payload.(*events.WorkflowUnregistered); ended {
		d, _ := Definitions.Get(v, strings.TrimPrefix(fact.Subject, definitionPrefix))
		return d.releaseUploads(v)
	} else if !ofRun {
		return answerEvent(v, fact)
	}
	run, _ := Runs.Get(v, id)
	switch p := fact.Payload.(type) {
	case *events.RunStarted, *events.RunStopRequested:
		if fact.Actor == events.SystemActor {
			return nil // until it is woken
		}
	case *events.RunWoken:
		if heard := deliverSignals(v, run); len(heard) > 0 {
			return heard
		}
	case *events.StepFinished:
		if place, known := Find(v, events.ParentRun{Run: id, StepRef: p.StepRef}); known && p.Heard && place.Step.Wait.Event != "" {
			return nil // likewise
		} else if known {
			return append(place.letGo(v, fact), advance(v, run)...)
		}
	case *events.RunFinished:
		return run.letGo(v, fact)
	case *events.RunRetried:
		return append(run.holdAgain(v, fact), advance(v, run)...)
	case *events.StepFannedOut:
	default:
		return nil
	}
	return advance(v, run)
}

func deliverSignals(v *state.View, run Run) (newEvents []rules.NewEvent) {
	if run.Signals == 0 {
		return nil
	}
	definition, _ := Definitions.Get(v, run.Definition)
	taken := map[string]int{}
	for _, ref := range run.Active {
		place, _ := placeIn(v, run, definition, ref)
		if wait := place.Step.Wait; wait != nil && wait.Signal != "" && !place.Attempt.Backoff && !definition.stops(run, place.index) {
			if kept, _ := signals.Get(v, run.ID+"/"+wait.Signal); taken[wait.Signal] < len(kept) {
				taken[wait.Signal]++
				newEvents = append(newEvents, place.finish(events.StepFinished{State: events.RunSucceeded, Heard: true}))
			}
		}
	}
	return newEvents
}

// asSystem returns the events of a command that ends something. One that is refused has nothing left to end.
func asSystem(v *state.View, fact rules.Fact, command rules.Command) []rules.NewEvent {
	decision, err := command.Decide(v, rules.Call{Now: fact.Time, Actor: events.SystemActor})
	if err != nil {
		return nil
	}
	return decision.Events
}

// letGo ends what an attempt has left running.
func (p Place) letGo(v *state.View, fact rules.Fact) []rules.NewEvent {
	switch launched := p.Attempt.Launched; {
	case launched.Fork != "":
		return asSystem(v, fact, box.Remove{Box: launched.Fork, Force: true, Purge: p.Attempt.State != events.RunFailed})
	case launched.Exec != "":
		return asSystem(v, fact, box.CancelExec{Exec: launched.Exec})
	case launched.Snapshot != "":
		return box.AbandonFork(v, launched.Snapshot)
	case launched.Child != "":
		return asSystem(v, fact, Cancel{Run: launched.Child, Force: p.Run.Stop != nil && p.Run.Stop.Force})
	}
	return nil
}

func (r Run) letGo(v *state.View, fact rules.Fact) (newEvents []rules.NewEvent) {
	lifted, left := map[string]bool{}, map[string]bool{}
	for _, held := range r.Boxes {
		if !lifted[held.Box] {
			lifted[held.Box] = true
			newEvents = append(newEvents, asSystem(v, fact, r.SyncHold(held.Box, true))...)
		}
		if held.Round == r.Round && !left[held.Box] {
			left[held.Box] = true
			newEvents = append(newEvents, asSystem(v, fact, box.Detach{Box: held.Box, Holder: r.Holder(), Remove: !held.Used})...)
		}
	}
	definition, _ := Definitions.Get(v, r.Definition)
	return append(newEvents, definition.releaseUploads(v)...)
}

// holdAgain places the holds that the run's end has lifted, since a retry passes over the steps that placed them.
func (r Run) holdAgain(v *state.View, fact rules.Fact) (newEvents []rules.NewEvent) {
	definition, _ := Definitions.Get(v, r.Definition)
	latest := map[string]Place{} // by the box's id
	for _, step := range definition.Workflow.Steps {
		if held, _ := r.Box(step.Box); step.Hold != "" {
			p, _ := placeIn(v, r, definition, events.StepRef{Step: step.ID})
			if p.Attempt.State == events.RunSucceeded && p.Attempt.Position > latest[held.Box].Attempt.Position {
				latest[held.Box] = p
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(latest)) {
		if latest[id].Step.Hold == "place" {
			newEvents = append(newEvents, asSystem(v, fact, r.SyncHold(id, false))...)
		}
	}
	return newEvents
}

// SyncHold places or lifts the run's hold on its owner's syncs with a box.
func (r Run) SyncHold(box string, lift bool) pairing.Transfer {
	request := protocol.HoldSyncRequest{PairingRequest: protocol.PairingRequest{Box: box}, Transfer: r.Holder(), Release: lift}
	return pairing.Transfer{HoldSyncRequest: request, For: r.Owner, Run: r.ID}
}
