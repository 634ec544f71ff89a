package box

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
)

func (e *evolution) power() {
	box := &e.box
	switch p := e.fact.Payload.(type) {
	case *events.BoxFellBack:
		box.Spec.Provider, box.Spec.Node = p.To, cmp.Or(p.Node, box.Spec.Node)
		box.Spec.Fallbacks = box.Spec.Fallbacks[slices.Index(box.Spec.Fallbacks, p.To)+1:]
		e.begin(ActionBoot, maxLifecycleFailures)
	case *events.BoxBooted:
		box.Notes = p.Notes
		e.pinImage(p.Image)
		e.stopReading()
		e.keepMergedPoint()
		e.run(p.Boot)
	case *events.BoxBootFailed:
		e.fail(&p.Error)
	case *events.BoxPauseRequested:
		e.becauseOf(p.Reason, e.cause(p.Reason))
		e.begin(ActionPause, maxLifecycleFailures)
	case *events.BoxPaused:
		e.arrive(protocol.BoxPaused, nil)
	case *events.BoxPauseFailed:
		if box.Closing == events.TeardownPause {
			box.Closing = ""
		}
		box.Active = e.fact.Ref() // or an idle box would be tried again at once
		e.fail(&p.Error)
	case *events.BoxSleepRequested:
		if e.becauseOf(events.ReasonRequested, e.cause(p.Reason)); p.Reason == events.ReasonMove || p.Reason == events.ReasonDeadline {
			box.Cause = e.cause(p.Reason)
		}
		e.begin(ActionSleep, maxLifecycleFailures)
	case *events.BoxSlept:
		e.arrive(protocol.BoxAsleep, nil)
	case *events.BoxSleepFailed:
		e.fail(&p.Error)
	case *events.BoxResumeRequested:
		e.begin(ActionResume, maxLifecycleFailures)
	case *events.BoxResumed:
		e.run(p.Boot)
	case *events.BoxResumeFailed:
		e.fail(&p.Error)
	case *events.BoxObserved:
		if box.Cause = e.cause(""); p.State == string(protocol.BoxRunning) {
			box.Active = e.fact.Ref()
		}
		e.dropReshaping()
		box.Boot = cmp.Or(p.Boot, box.Boot)
		e.arrive(protocol.BoxState(p.State), p.Error)
	}
}

func (e *evolution) shape() {
	box := &e.box
	switch p := e.fact.Payload.(type) {
	case *events.BoxShapeSaved:
		if p.NextRestart {
			box.NextShape = &SavedShape{p.Shape, e.fact.Position}
		} else {
			box.WantShape = &p.Shape
		}
	case *events.BoxShapeForgotten:
		box.NextShape = nil
	case *events.BoxShapeRequested:
		box.WantShape, box.Growing = nil, &p.Shape
		e.begin(ActionShape, maxLifecycleFailures)
	case *events.BoxShaped:
		box.Spec.CPUs, box.Spec.MemoryMB = p.CPUs, p.MemoryMB
		e.endReshaping(nil)
	case *events.BoxShapeFailed:
		e.endReshaping(&p.Error)
	}
}

// endReshaping ends the step, or where the rules needed none, the wish.
func (e *evolution) endReshaping(failure *events.Failure) {
	switch box := &e.box; {
	case box.Growing != nil:
		box.Growing = nil
	case box.WantShape != nil:
		box.WantShape = nil
	default:
		box.NextShape = nil
	}
	e.arrive(e.box.State, failure)
}

// dropReshaping turns a step that found the box asleep back into a wish.
func (e *evolution) dropReshaping() {
	e.box.WantShape, e.box.Growing = cmp.Or(e.box.WantShape, e.box.Growing), nil
}

// begin makes this event's action the box's step, in place of any other.
func (e *evolution) begin(kind string, maxFailures int) {
	e.endStep()
	e.box.Step = e.fact.Position
	action := rules.Action{ID: e.fact.Position, Kind: kind, Subject: e.fact.Subject, MaxFailures: maxFailures}
	if e.box.Life > 0 {
		action.Fence = strconv.Itoa(e.box.Life)
	}
	e.addAction(action)
}

func (e *evolution) endStep() {
	if e.box.Step != 0 {
		rules.DropAction(e.tx, e.box.Step)
	}
	e.box.Step, e.box.Changed = 0, e.fact.Position
}

func (e *evolution) run(boot string) {
	e.box.Boot, e.box.Active, e.box.Cause = boot, e.fact.Ref(), nil
	e.arrive(protocol.BoxRunning, nil)
}

func (e *evolution) fail(failure *events.Failure) {
	e.box.Want = ""
	e.arrive(e.box.State, failure)
}

func (e *evolution) arrive(at protocol.BoxState, failure *events.Failure) {
	e.endStep()
	e.box.State, e.box.Error = at, failure
	e.dropFulfilledWishes()
	e.dispatchWaiting()
}

func (e *evolution) dispatchWaiting() {
	if !e.box.Ready() {
		return
	}
	for _, id := range e.box.Execs {
		if exec, _ := Execs.Get(&e.tx.View, id); exec.Boot == "" {
			Execs.Put(e.tx, id, e.dispatch(exec))
		}
	}
}
