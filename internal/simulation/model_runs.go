package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
)

type runModel struct {
	passive
	world       *world
	definitions map[string]*events.Workflow
	all, live   map[string]*modelRun
	started     []string
	justEnded   []string
	queued      int // tasks that no worker has
}

type modelRun struct {
	*events.Workflow
	result  events.RunState
	stopped bool
	signals int
	steps   map[events.StepRef]*modelStep
}

type modelStep struct {
	state     events.RunState // running also between attempts
	attempt   int
	tries     int // in this round
	working   bool
	notBefore time.Time // of the end of a sleep, or of the next attempt
	claim     uint64
	launched  bool
}

func newRunModel(w *world) *runModel {
	return &runModel{world: w, definitions: map[string]*events.Workflow{}, all: map[string]*modelRun{}, live: map[string]*modelRun{}}
}

func (r *modelRun) at(ref events.StepRef) *modelStep {
	if r.steps[ref] == nil {
		r.steps[ref] = &modelStep{state: events.StepPending}
	}
	return r.steps[ref]
}

func (r *modelRun) stateOf(id string) events.RunState { return r.at(events.StepRef{Step: id}).state }

// find returns a step, whether it is one of finally, and the steps that must have ended before it.
func (r *modelRun) find(id string) (step events.Step, final bool, needs []string) {
	list := r.Steps
	if final = !slices.ContainsFunc(list, func(s events.Step) bool { return s.ID == id }); final {
		list = r.Finally
	}
	i := slices.IndexFunc(list, func(s events.Step) bool { return s.ID == id })
	if step = list[i]; step.Needs == nil && i > 0 {
		return step, final, []string{list[i-1].ID}
	}
	return step, final, step.Needs
}

func (r *modelRun) running(chosen func(events.StepRef) bool) (count int) {
	for ref, s := range r.steps {
		if s.state == events.RunRunning && chosen(ref) {
			count++
		}
	}
	return count
}

func (r *modelRun) failed(steps []events.Step) bool {
	return slices.ContainsFunc(steps, func(s events.Step) bool { return !s.Optional && r.stateOf(s.ID) == events.RunFailed })
}

// judge is one event of one run.
type judge struct {
	*runModel
	run  *modelRun
	fact rules.Fact
}

func (j judge) want(holds bool, why string) {
	if !holds {
		j.world.fail(ErrWorkflow, "%s %s of %s at %d: %s", j.fact.Type, j.fact.Data, j.fact.Subject, j.fact.Position, why)
	}
}

func (m *runModel) event(id string, fact rules.Fact) {
	j := judge{m, m.live[id], fact}
	switch p := fact.Payload.(type) {
	case *events.WorkflowDefined:
		m.definitions[id] = &p.Workflow
	case *events.RunStarted:
		j.want(m.all[id] == nil, "it was started before")
		m.all[id] = &modelRun{Workflow: m.definitions[p.Definition], steps: map[events.StepRef]*modelStep{}}
		m.live[id], m.started = m.all[id], append(m.started, id)
	case *events.RunRetried:
		j.run, m.live[id] = m.all[id], m.all[id]
		j.retry()
	default:
		if !strings.HasPrefix(fact.Subject, "run/") {
			return
		}
		if j.want(j.run != nil, "the run has ended"); j.run != nil {
			j.goOn(id)
		}
	}
}

func (j judge) retry() {
	r := j.run
	j.want(r.result == events.RunFailed || r.result == events.RunCancelled, "it has not failed")
	r.result, r.stopped = "", false
	for ref, s := range r.steps {
		step, final, _ := r.find(ref.Step)
		if s.tries = 0; final || s.state == events.RunCancelled || s.state == events.RunFailed && (!step.Optional || ref.Item > 0) {
			s.state = events.StepPending
		}
	}
}

func (j judge) goOn(id string) {
	r := j.run
	switch p := j.fact.Payload.(type) {
	case *events.RunSignalled:
		r.signals++
	case *events.RunStopRequested:
		r.stopped = true
	case *events.StepFannedOut:
		j.begin(events.StepRef{Step: p.Step})
	case *events.StepStarted:
		j.start(p)
	case *events.StepLaunched:
		s := r.at(p.StepRef)
		j.want(s.working && (p.Exec+p.Child == "" || !s.launched), "the attempt has ended, or has launched that before")
		s.launched = s.launched || p.Exec+p.Child != ""
	case *events.StepClaimed:
		s := r.at(p.StepRef)
		j.want(s.working && s.claim == 0, "the task is not waiting for a worker")
		s.claim = j.fact.Position
		j.queued--
	case *events.StepReleased:
		r.at(p.StepRef).claim = 0
		j.queued++
	case *events.StepFinished:
		j.finish(p)
	case *events.RunFinished:
		j.want(r.running(func(events.StepRef) bool { return true }) == 0, "a step is under way")
		all := slices.Concat(r.Steps, r.Finally)
		whole := !r.failed(all) && !slices.ContainsFunc(all, func(s events.Step) bool {
			return r.stateOf(s.ID) == events.StepPending || r.stateOf(s.ID) == events.RunCancelled
		})
		j.want(whole == (p.State == events.RunSucceeded) || whole && r.stopped, "that is not how its steps have fared")
		j.want(r.stopped || !slices.ContainsFunc(r.Finally, func(s events.Step) bool { return !r.stateOf(s.ID).Ended() }), "finally has not run")
		r.result, j.justEnded = p.State, append(j.justEnded, id)
		delete(j.live, id)
	}
}

// begin is for a step or an item that has had no attempt in this round.
func (j judge) begin(ref events.StepRef) {
	r := j.run
	step, final, needs := r.find(ref.Step)
	j.want(r.at(ref).state == events.StepPending, "it has run already")
	if ref.Item > 0 {
		j.want(r.running(func(other events.StepRef) bool { return other.Step == ref.Step && other.Item > 0 }) < step.Parallel, "too many items run at once")
	} else {
		j.want(!slices.ContainsFunc(needs, func(id string) bool { return !r.stateOf(id).Ended() }), "a step that it needs has not ended")
		j.want(final || !r.stopped && !r.failed(r.Steps), "the run has failed, or was stopped")
		j.want(!final || r.running(func(events.StepRef) bool { return true }) == 0, "other steps are under way")
		j.want(step.If == "", "its condition is false")
	}
	r.at(ref).state = events.RunRunning
}

func (j judge) start(p *events.StepStarted) {
	s := j.run.at(p.StepRef)
	step, _, _ := j.run.find(p.Step)
	if s.state != events.RunRunning {
		j.begin(p.StepRef)
	} else {
		j.want(!s.working && !j.fact.Time.Before(s.notBefore), "the attempt before it, or its backoff, has not ended")
	}
	s.tries++
	j.want(p.Attempt == s.attempt+1 && s.tries <= cmp.Or(step.Retry, &events.Retry{Attempts: 1}).Attempts, "that attempt is not due")
	s.attempt, s.working, s.launched, s.notBefore = p.Attempt, true, false, j.fact.Time.Add(rules.Millis(step.SleepMs))
	if step.Task != nil {
		j.queued++
	}
}

func (j judge) finish(p *events.StepFinished) {
	s := j.run.at(p.StepRef)
	step, _, _ := j.run.find(p.Step)
	j.want(!s.state.Ended(), "it had ended")
	if p.State == events.RunSucceeded && s.working {
		j.want(!j.fact.Time.Before(s.notBefore), "it has not slept for long enough")
		if step.Task != nil && !strings.HasSuffix(string(p.Outputs), fmt.Sprintf(`@%d"`, s.claim)) {
			j.world.fail(ErrStaleResult, "%s ended a task at %d that the claim %d holds", p.Outputs, j.fact.Position, s.claim)
		}
		if step.Wait != nil && step.Wait.Signal != "" {
			j.run.signals--
			j.want(j.run.signals >= 0, "no signal was there to take")
		}
	}
	if step.Task != nil && s.working && s.claim == 0 {
		j.queued--
	}
	if s.working, s.claim, s.notBefore = false, 0, j.fact.Time.Add(rules.Millis(p.RetryInMs)); p.RetryInMs == 0 {
		s.state = p.State
	}
}

func (m *runModel) committed() {
	for _, id := range m.justEnded {
		for _, b := range m.world.models.boxes.all {
			if m.live[id] == nil && b.holders["run-"+id] {
				m.world.fail(ErrWorkflow, "%s has ended, and still holds a box", id)
			}
		}
	}
	m.justEnded = nil
}

func (m *runModel) open() string { return first("run ", m.live) }
