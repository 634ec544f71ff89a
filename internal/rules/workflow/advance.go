package workflow

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/expr"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

const longestBackoff = time.Hour

// firstFailure returns the index of the first step that has failed its run, among the first so many, or -1.
func (d Definition) firstFailure(run Run, among int) int {
	for i, progress := range run.Steps[:among] {
		if progress.State == events.RunFailed && !d.step(i).Optional {
			return i
		}
	}
	return -1
}

// halted reports whether no more of the steps before finally may start.
func (d Definition) halted(run Run) bool {
	return run.Stop != nil || d.firstFailure(run, d.mainSteps()) >= 0
}

// settled reports whether the steps before finally have done all that they will.
func (d Definition) settled(run Run) bool {
	halted := d.firstFailure(run, d.mainSteps()) >= 0 || run.Stopped != ""
	return !slices.ContainsFunc(run.Steps[:d.mainSteps()], func(p Progress) bool {
		return p.State == events.RunRunning || p.State == events.StepPending && !halted
	})
}

// stops reports whether a step is to be ended, or never begun.
func (d Definition) stops(run Run, step int) bool {
	return run.Stop != nil && (step < d.mainSteps() || run.Stop.Force)
}

// finish returns the event that ends an attempt, with another to come if it has failed and may have one.
func (p Place) finish(ending events.StepFinished) rules.NewEvent {
	ending.StepRef = p.Ref
	tried := p.Attempt.Number - p.Attempt.Before
	if retry := p.Step.Retry; ending.State == events.RunFailed && retry != nil && tried < retry.Attempts {
		first := cmp.Or(retry.BackoffMs, time.Second.Milliseconds())
		ending.RetryInMs = min(first<<min(tried-1, 24), max(longestBackoff.Milliseconds(), first))
	}
	return p.Run.event(&ending)
}

// fail is finish for a failure.
func (p Place) fail(why *protocol.Error) rules.NewEvent {
	return p.finish(events.StepFinished{State: events.RunFailed, Error: rules.FailureOf(why)})
}

// failForGood is for what another attempt would not mend.
func (p Place) failForGood(why *protocol.Error) rules.NewEvent {
	return p.Run.event(&events.StepFinished{StepRef: p.Ref, State: events.RunFailed, Error: rules.FailureOf(why)})
}

// BadExpression gives a code to the failure of an expression.
func BadExpression(err error) *protocol.Error {
	return protocol.Errorf(protocol.CodeExpressionFailed, "`berth workflow show` has the values that it was given; has() asks whether a key is there", "%v", err)
}

// planner finds all that can happen next in a run. It keeps its copy of the run as the events so far will leave it.
type planner struct {
	v          *state.View
	run        Run
	definition Definition
	newEvents  []rules.NewEvent
	room       int
	waiting    map[string]int // the waits that it has begun, by type of event
}

func advance(v *state.View, run Run) []rules.NewEvent {
	definition, known := Definitions.Get(v, run.Definition)
	if run.Result != nil || !known {
		return nil
	}
	p := planner{v: v, run: run, definition: definition, room: maxActive - len(run.Active)}
	for _, ref := range run.Active {
		if run.Stop != nil && definition.stops(run, definition.indexOf(ref.Step)) {
			p.newEvents = append(p.newEvents, run.event(&events.StepFinished{StepRef: ref, State: events.RunCancelled}))
		}
	}
	if len(p.newEvents) > 0 {
		return p.newEvents // whose reactions go on from there
	}
	p.run.Steps = slices.Clone(run.Steps)
	for again := true; again; {
		again = false
		for i := range p.run.Steps {
			if was := p.run.Steps[i].State; !was.Ended() {
				p.consider(i)
				again = again || p.run.Steps[i].State.Ended()
			}
		}
	}
	// The end waits for the next reaction, which sees the rows of all the steps.
	if len(p.newEvents) == 0 && p.isOver() {
		return []rules.NewEvent{run.event(p.result())}
	}
	return p.newEvents
}

func (p *planner) isOver() bool {
	for i, progress := range p.run.Steps {
		if progress.State == events.RunRunning || progress.State == events.StepPending && i >= p.definition.mainSteps() && !p.definition.stops(p.run, i) {
			return false
		}
	}
	return p.definition.settled(p.run)
}

func (p *planner) isReady(i int) bool {
	d := p.definition
	for _, need := range d.Needs[i] {
		if need >= 0 && !p.run.Steps[need].State.Ended() {
			return false
		}
	}
	if i < d.mainSteps() {
		return !d.halted(p.run)
	}
	return !d.stops(p.run, i) && d.settled(p.run)
}

func (p *planner) consider(i int) {
	progress := &p.run.Steps[i]
	if progress.State == events.RunRunning && progress.Count > 0 {
		p.continueMatrix(i)
	}
	if progress.State != events.StepPending || p.room <= 0 || !p.isReady(i) {
		return
	}
	place, _ := placeIn(p.v, p.run, p.definition, events.StepRef{Step: p.definition.step(i).ID})
	holds, err := expr.Holds(place.Step.If, place.Scope(p.v))
	items := 0
	if holds && place.isGroup() {
		items, err = place.countItems(p.v)
	}
	switch {
	case err != nil:
		p.end(i, place.failForGood(BadExpression(err)))
	case !holds:
		p.end(i, p.run.event(&events.StepFinished{StepRef: place.Ref, State: events.StepSkipped}))
	case !place.isGroup():
		if first := p.start(place); first.Payload.EventType() == new(events.StepStarted).EventType() {
			p.newEvents, progress.State = append(p.newEvents, first), events.RunRunning
		} else {
			p.end(i, first)
		}
	case items == 0:
		p.end(i, p.run.event(&events.StepFinished{StepRef: place.Ref, State: events.RunSucceeded}))
	default:
		p.newEvents, progress.State = append(p.newEvents, p.run.event(&events.StepFannedOut{Step: place.Ref.Step, Count: items})), events.RunRunning
	}
}

func (p *planner) end(i int, finished rules.NewEvent) {
	p.newEvents, p.run.Steps[i].State = append(p.newEvents, finished), finished.Payload.(*events.StepFinished).State
}

// start returns the beginning of an attempt, or the failure of a wait for which there is no room.
func (p *planner) start(place Place) rules.NewEvent {
	p.room--
	if wait := place.Step.Wait; wait != nil && wait.Event != "" {
		if p.waiting == nil {
			p.waiting = map[string]int{}
		}
		if err := place.checkRoomToWait(p.v, p.waiting[wait.Event]); err != nil {
			return place.failForGood(err)
		}
		p.waiting[wait.Event]++
	}
	return p.run.event(&events.StepStarted{StepRef: place.Ref, Attempt: place.Attempt.Number + 1})
}

// continueMatrix runs every item, whichever fail. After a retry of the run, it passes over those that had succeeded.
func (p *planner) continueMatrix(i int) {
	progress, step, stopped := &p.run.Steps[i], p.definition.step(i), p.definition.stops(p.run, i)
	for !stopped && p.room > 0 && progress.Passed < progress.Count && progress.Active < cmp.Or(step.Parallel, usualParallel) {
		progress.Passed++
		place, _ := placeIn(p.v, p.run, p.definition, events.StepRef{Step: step.ID, Item: progress.Passed})
		if place.Attempt.State == events.RunSucceeded && i < p.definition.mainSteps() {
			continue
		}
		first := p.start(place)
		if _, refused := first.Payload.(*events.StepFinished); refused {
			progress.Passed = progress.Count // since the rest would be too
			if progress.Active == 0 {
				first.Payload.(*events.StepFinished).Item = 0
				p.end(i, first)
			}
			return
		}
		p.newEvents, progress.Active = append(p.newEvents, first), progress.Active+1
	}
	ending := &events.StepFinished{StepRef: events.StepRef{Step: step.ID}, State: events.RunSucceeded}
	switch {
	case progress.Active > 0 || !stopped && progress.Passed < progress.Count:
		return
	case progress.Succeeded+progress.Failed < progress.Count:
		ending.State = events.RunCancelled
	case progress.Failed > 0:
		ending.State, ending.Error = events.RunFailed, rules.FailureOf(protocol.Errorf(protocol.CodeStepFailed,
			"`berth workflow show` says which, and `berth workflow retry` runs only those again", "%d of its %d items failed", progress.Failed, progress.Count))
	}
	p.end(i, p.run.event(ending))
}

// outcome is how the steps before finally have fared so far.
func (d Definition) outcome(run Run) events.RunState {
	switch {
	case run.Stopped == events.ReasonExpired, d.firstFailure(run, d.mainSteps()) >= 0:
		return events.RunFailed
	case run.Stopped != "":
		return events.RunCancelled
	case d.settled(run):
		return events.RunSucceeded
	}
	return events.RunRunning
}

func (p *planner) result() *events.RunFinished {
	d, run := p.definition, p.run
	failed := func(why *protocol.Error) *events.RunFinished {
		return &events.RunFinished{State: events.RunFailed, Error: rules.FailureOf(why)}
	}
	cut := slices.ContainsFunc(run.Steps, func(p Progress) bool { return p.State == events.RunCancelled || p.State == events.StepPending })
	switch i := d.firstFailure(run, len(run.Steps)); {
	case run.Stopped == events.ReasonExpired:
		return failed(protocol.Errorf(protocol.CodeTimedOut, "give the workflow a longer timeout", "the run had not ended after %v", rules.Millis(d.Workflow.TimeoutMs)))
	case d.outcome(run) == events.RunCancelled, i < 0 && cut:
		return &events.RunFinished{State: events.RunCancelled}
	case i >= 0:
		attempt, _ := attempts.Get(p.v, keyOf(run.ID, events.StepRef{Step: d.step(i).ID}))
		why := cmp.Or(rules.ErrorOf(attempt.Error), &protocol.Error{Code: protocol.CodeStepFailed})
		why.Message = fmt.Sprintf("step %s failed: %.1000s", d.step(i).ID, why.Message)
		return failed(why)
	case len(d.Workflow.Outputs) == 0:
		return &events.RunFinished{State: events.RunSucceeded}
	}
	outputs, err := expr.JSON(d.Workflow.Outputs, Place{Run: run, Definition: d}.Scope(p.v))
	if err != nil {
		return failed(BadExpression(err))
	}
	return &events.RunFinished{State: events.RunSucceeded, Outputs: outputs}
}
