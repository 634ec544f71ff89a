package workflow

import (
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

// uploadsKeptFor is for how long a run that has not succeeded can be retried from the folders that it copied.
const uploadsKeptFor = 7 * 24 * time.Hour

// evolution is one event being folded into one run.
type evolution struct {
	tx         *state.Tx
	fact       rules.Fact
	run        Run
	definition Definition
}

// Evolve implements rules.Set.
func (Rules) Evolve(tx *state.Tx, fact rules.Fact) {
	if id, ok := strings.CutPrefix(fact.Subject, runPrefix); ok {
		evolveRun(tx, fact, id)
	} else if id, ok := strings.CutPrefix(fact.Subject, definitionPrefix); ok {
		evolveDefinition(tx, fact, id)
	} else {
		overhear(tx, fact)
	}
}

func evolveRun(tx *state.Tx, fact rules.Fact, id string) {
	var known bool
	e := evolution{tx: tx, fact: fact}
	started, starts := fact.Payload.(*events.RunStarted)
	if starts {
		e.run = Run{ID: id, Owner: started.Owner, Definition: started.Definition, Trigger: started.Trigger, Parent: started.Parent, Depth: started.Depth}
	} else if e.run, known = Runs.Get(&tx.View, id); !known {
		return
	}
	if e.definition, known = Definitions.Get(&tx.View, e.run.Definition); !known {
		return
	}
	run := &e.run
	run.Latest = fact.Ref()
	switch p := fact.Payload.(type) {
	case *events.RunStarted:
		e.start(p)
	case *events.RunWoken:
		rules.ClearTimer(tx, timerWake, id)
	case *events.RunSignalled:
		rules.Enter(tx, signals, id+"/"+p.Name, p.Data)
		run.Signals++
		e.wake()
	case *events.RunBoxAdded:
		run.Boxes = append(slices.DeleteFunc(slices.Clone(run.Boxes), func(b Held) bool { return b.Name == p.Name }), Held{*p, run.Round})
	case *events.RunStopRequested:
		if run.Stop = p; run.Stopped == "" && !e.definition.settled(*run) {
			run.Stopped = p.Reason
		}
		if rules.ClearTimer(tx, timerTimeout, id); fact.Actor == events.SystemActor {
			e.wake()
		}
	case *events.RunRetried:
		e.retry()
	case *events.RunFinished:
		e.finish(p)
	default:
		e.step()
	}
	Runs.Put(tx, id, *run)
}

func (e *evolution) setTimer(kind, target string, due time.Time) {
	rules.SetTimer(e.tx, rules.Timer{Set: Name, Kind: kind, Target: target, Due: due, Cause: e.fact.Position})
}

func (e *evolution) wake() { e.setTimer(timerWake, e.run.ID, e.fact.Time) }

func (e *evolution) start(p *events.RunStarted) {
	run, with := &e.run, given{Inputs: p.Inputs}
	run.Started, run.Steps = run.Latest, make([]Progress, len(e.definition.Needs))
	for i := range run.Steps {
		run.Steps[i].State = events.StepPending
	}
	if p.Trigger == triggerEvent {
		with.Event = heardAt(&e.tx.View, e.definition.triggers().Event, e.fact.Cause)
	}
	if with.Inputs != nil || with.Event != nil {
		givens.Put(e.tx, run.ID, with)
	}
	allRuns.Put(e.tx, rules.NewestFirst(e.fact.Position), run.ID)
	access.Owners.Put(e.tx, e.fact.Subject, run.Owner)
	if e.live(); e.fact.Actor == events.SystemActor {
		e.wake()
	}
}

func (e *evolution) live() {
	liveRuns.Put(e.tx, rules.NewestFirst(e.run.Started.Position), e.run.ID)
	count(e.tx, owned, e.run.Owner, +1)
	e.definition.countUser(e.tx, +1)
	if timeout := e.definition.Workflow.TimeoutMs; timeout > 0 {
		e.setTimer(timerTimeout, e.run.ID, e.fact.Time.Add(rules.Millis(timeout)))
	}
}

// retry leaves an optional step that has failed as it is, since later ones have gone on from that.
func (e *evolution) retry() {
	run := &e.run
	run.Result, run.Stop, run.Stopped, run.Round, run.Steps = nil, nil, "", run.Round+1, slices.Clone(run.Steps)
	for i, was := range run.Steps {
		switch failed := was.State == events.RunFailed && !e.definition.step(i).Optional; {
		case i >= e.definition.mainSteps():
			run.Steps[i] = Progress{State: events.StepPending}
		case failed || was.State == events.RunCancelled:
			run.Steps[i] = Progress{State: events.StepPending, Succeeded: was.Succeeded}
		}
	}
	e.live()
	e.spareUploads(-1)
}

// spareUploads keeps the copied folders for a retry, since a box that had not changed or not booted leaves no restore point.
func (e *evolution) spareUploads(change int) {
	for _, id := range e.definition.Uploads {
		box.SpareUpload(e.tx, e.fact, e.run.Owner, id, change, uploadsKeptFor)
	}
}

func (e *evolution) finish(p *events.RunFinished) {
	run := &e.run
	run.Result = p
	liveRuns.Delete(e.tx, rules.NewestFirst(run.Started.Position))
	count(e.tx, owned, run.Owner, -1)
	e.definition.countUser(e.tx, -1)
	rules.ClearTimer(e.tx, timerTimeout, run.ID)
	rules.ClearTimer(e.tx, timerWake, run.ID)
	if run.Parent == nil {
		if p.State != events.RunSucceeded {
			e.spareUploads(+1)
		}
		return
	}
	if parent, known := Find(&e.tx.View, *run.Parent); known && parent.Attempt.Launched.Child == run.ID && parent.Attempt.State == events.RunRunning {
		e.setTimer(timerStep, parent.key(), e.fact.Time)
	}
}
