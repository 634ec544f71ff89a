package box

import (
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// The kinds of this set's actions. Beside each is what its worker returns as rules.Outcome.Result.
const (
	ActionBoot   = "boot"   // BoxBooted
	ActionPause  = "pause"  // BoxPaused; BoxObserved or BoxGone if there was nothing to pause
	ActionResume = "resume" // BoxResumed, or BoxGone
	ActionRemove = "remove" // BoxRemoved
	ActionExec   = "exec"   // ExecFinished; ExecDeferred if it surely never started; else BoxObserved or BoxGone
	ActionCancel = "cancel" // nothing
)

// How many passing faults end an action. A removal and a cancellation are never given up.
const (
	maxLifecycleFailures = 4
	maxExecFailures      = 8
)

// Job is all that a worker is told for one of this set's actions.
type Job struct {
	Box  Box
	Exec Exec // for ActionExec and ActionCancel
}

func execNamed(v *state.View, subject string) Exec {
	id, ok := strings.CutPrefix(subject, ExecSubject(""))
	if !ok {
		return Exec{}
	}
	exec, _ := Execs.Get(v, id)
	return exec
}

// Brief implements rules.Set.
func (Rules) Brief(v *state.View, action rules.Action) any {
	box, _ := Boxes.Get(v, action.Box)
	return Job{Box: box, Exec: execNamed(v, action.Subject)}
}

// Settle implements rules.Set.
func (Rules) Settle(v *state.View, action rules.Action, outcome rules.Outcome) []rules.Draft {
	box, _ := Boxes.Get(v, action.Box)
	switch {
	case action.Kind == ActionCancel:
		return nil
	case action.Kind == ActionExec:
		return settleExec(box, execNamed(v, action.Subject), outcome)
	case outcome.Err == nil && box.State.Ended():
		return about(box.ID, &events.BoxCleanedUp{})
	case outcome.Err == nil:
		return about(box.ID, outcome.Result)
	}
	failure := *rules.FailureOf(outcome.Err)
	switch action.Kind {
	case ActionBoot:
		return about(box.ID, &events.BoxBootFailed{Error: failure})
	case ActionPause:
		return about(box.ID, &events.BoxPauseFailed{Error: failure})
	case ActionResume:
		return about(box.ID, &events.BoxResumeFailed{Error: failure})
	}
	// Only a removal is left, and that must happen.
	return about(box.ID, &events.BoxCleanupRequested{})
}

func settleExec(box Box, exec Exec, outcome rules.Outcome) []rules.Draft {
	// What the worker met says something about the box only if the box has not moved on since.
	var slept []rules.Draft
	if box.Ready() && box.Boot == exec.Boot {
		slept = about(box.ID, &events.BoxObserved{State: string(protocol.BoxAsleep)})
	}
	switch result := outcome.Result.(type) {
	case *events.ExecFinished:
		return []rules.Draft{aboutExec(exec, result)}
	case *events.ExecDeferred:
		if exec.Cancel != nil {
			return append(slept, aboutExec(exec, &events.ExecFinished{Signal: exec.Cancel.Signal}))
		}
		return append(slept, aboutExec(exec, result))
	case *events.BoxObserved:
		return append(slept, aboutExec(exec, outcomeUnknown("the box's processes ended while it was under way")))
	case *events.BoxGone:
		return about(box.ID, result)
	}
	if !outcome.Retryable {
		return []rules.Draft{aboutExec(exec, &events.ExecFinished{Error: rules.FailureOf(outcome.Err)})}
	}
	return []rules.Draft{aboutExec(exec, outcomeUnknown(outcome.Err.Message))}
}

// Superseded implements rules.Set. A boot or a waking that outlasted the box's removal may have brought it back.
func (Rules) Superseded(v *state.View, action rules.Action) []rules.Draft {
	box, ok := Boxes.Get(v, action.Box)
	if !ok || !box.Leaving() || action.Kind != ActionBoot && action.Kind != ActionResume {
		return nil
	}
	return about(box.ID, &events.BoxCleanupRequested{})
}
