package workflow

import (
	"fmt"
	"hash/fnv"
	"strconv"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/expr"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/schedule"
	"github.com/berthworks/berth/internal/state"
)

const (
	timerCron    = "cron"
	timerWake    = "run-wake"
	timerTimeout = "run-timeout"
	// timerStep ends a sleep or a backoff, and starts or collects a child.
	timerStep     = "step"
	timerDeadline = "step-deadline"
	timerLease    = "step-lease"

	maxLosses = 10
	maxMissed = 1000 // that are counted
)

// Fire implements rules.Set.
func (Rules) Fire(v *state.View, timer rules.Timer, now time.Time) []rules.NewEvent {
	switch timer.Kind {
	case timerCron:
		d, _ := Definitions.Get(v, timer.Target)
		return d.comeDue(v, timer, now)
	case timerWake:
		return []rules.NewEvent{Run{ID: timer.Target}.event(&events.RunWoken{})}
	case timerTimeout:
		return []rules.NewEvent{Run{ID: timer.Target}.event(&events.RunStopRequested{Reason: events.ReasonExpired})}
	}
	p, known := Find(v, parseKey(timer.Target))
	switch {
	case !known:
		return nil
	case timer.Kind == timerDeadline:
		return []rules.NewEvent{p.fail(protocol.Errorf(protocol.CodeTimedOut, "give the step a longer timeout", "it had not ended after %v", rules.Millis(p.Step.TimeoutMs)))}
	case timer.Kind == timerLease && p.Attempt.Losses+1 < maxLosses:
		return []rules.NewEvent{p.Run.event(&events.StepReleased{StepRef: p.Ref})}
	case timer.Kind == timerLease:
		return []rules.NewEvent{p.fail(protocol.Errorf(protocol.CodeStepFailed, "see whether the task makes its workers crash, or they fail to renew their leases",
			"%d workers in a row took the task and went silent", maxLosses))}
	case p.Attempt.Backoff:
		return []rules.NewEvent{(&planner{v: v, run: p.Run}).start(p)}
	case p.Step.Workflow == nil:
		return []rules.NewEvent{p.finish(events.StepFinished{State: events.RunSucceeded})}
	case p.Attempt.Launched.Child == "":
		return p.startChild(v)
	}
	return []rules.NewEvent{p.collectChild(v)}
}

// comeDue starts one run however many firings have passed, as for the latest of them.
func (d Definition) comeDue(v *state.View, timer rules.Timer, now time.Time) []rules.NewEvent {
	s, err := schedule.Parse(d.triggers().Cron, d.triggers().Timezone)
	if err != nil {
		return []rules.NewEvent{d.event(&events.WorkflowFired{At: timer.Due}), d.event(&events.WorkflowSkipped{Error: *rules.FailureOf(
			protocol.Errorf(protocol.CodeWorkflowInvalid, "register it again", "%v", err))})}
	}
	fired := &events.WorkflowFired{At: timer.Due, NextAt: s.Next(now)}
	for next := s.Next(fired.At); !next.IsZero() && !next.After(now) && fired.Missed < maxMissed; next = s.Next(next) {
		fired.At, fired.Missed = next, fired.Missed+1
	}
	return []rules.NewEvent{d.event(fired), d.fire(v, timer.Cause, events.RunStarted{Trigger: triggerCron})}
}

// deriveID gives a run that no caller has started an id like any other.
func deriveID(v *state.View, from string, position uint64) string {
	const alphabet, length = "abcdefghijklmnopqrstuvwxyz234567", 12
	for salt := 0; ; salt++ {
		sum := fnv.New64a()
		fmt.Fprint(sum, salt, position, from)
		id, bits := make([]byte, length), sum.Sum64()
		for i := range id {
			id[i], bits = alphabet[bits%32], bits/32
		}
		if _, taken := Runs.Get(v, string(id)); !taken {
			return string(id)
		}
	}
}

func (p Place) startChild(v *state.View) []rules.NewEvent {
	d, err := findRegistered(v, p.Run.Owner, p.Step.Workflow.Name)
	if err != nil {
		return []rules.NewEvent{p.fail(err.(*protocol.Error))} //nolint:errorlint // it has no other
	}
	inputs, err := expr.Render(p.Step.Workflow.Inputs, p.Scope(v))
	if err != nil {
		return []rules.NewEvent{p.failForGood(BadExpression(err))}
	}
	id, parent := deriveID(v, p.Run.ID, p.Attempt.Position), p.At()
	started, refusal := d.begin(v, id, inputs.(map[string]any), events.RunStarted{Parent: &parent, Depth: p.Run.Depth + 1})
	if refusal != nil {
		return []rules.NewEvent{p.fail(refusal)}
	}
	return []rules.NewEvent{p.Run.event(&events.StepLaunched{StepRef: p.Ref, Child: id}), started}
}

func (p Place) collectChild(v *state.View) rules.NewEvent {
	child, _ := Runs.Get(v, p.Attempt.Launched.Child)
	if child.State() == events.RunSucceeded {
		return p.finish(events.StepFinished{State: events.RunSucceeded, Outputs: child.Result.Outputs})
	}
	why := protocol.Errorf(protocol.CodeStepFailed, "see `berth workflow show "+child.ID+"`", "run %s was cancelled", child.ID)
	if child.Result != nil && child.Result.Error != nil {
		why.Code, why.Message = protocol.Code(child.Result.Error.Code), "in run "+child.ID+", "+child.Result.Error.Message
	}
	return p.fail(why)
}

func itoa(n uint64) string { return strconv.FormatUint(n, 10) }
