package box

import (
	"strconv"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/retention"
	"github.com/berthworks/berth/internal/state"
)

// The kinds of this set's actions. Beside each is what its worker returns as rules.Outcome.Result.
const (
	ActionBoot     = "boot"     // BoxBooted
	ActionPause    = "pause"    // BoxPaused; BoxObserved or BoxGone if there was nothing to pause
	ActionSleep    = "sleep"    // BoxSlept, or BoxGone
	ActionResume   = "resume"   // BoxResumed, or BoxGone
	ActionSwap     = "swap"     // BoxSwapped, or BoxGone
	ActionShape    = "shape"    // BoxShaped; BoxObserved or BoxGone if there was nothing to shape
	ActionRemove   = "remove"   // BoxRemoved
	ActionExec     = "exec"     // ExecFinished; ExecDeferred if it surely never started; else BoxObserved or BoxGone
	ActionCancel   = "cancel"   // nothing
	ActionSnapshot = "snapshot" // SnapshotSaved, or BoxGone
	ActionMove     = "move"     // BoxMoved, or BoxGone
	ActionCarry    = "carry"    // nothing
	ActionCleanup  = "cleanup"  // nothing
)

// How many passing faults end an action. A removal, a cleanup and a cancellation are never given up.
const (
	maxLifecycleFailures = 4
	maxExecFailures      = 8
)

// Job is all that a worker is told for one of this set's actions.
type Job struct {
	Box      Box
	Exec     *Exec     // for ActionExec and ActionCancel
	Snapshot *Snapshot // for ActionSnapshot, and for the boot and the removal of a box that started from one
	Cleanup  *Cleanup  // for ActionCleanup, in the place of Box
	// TakesFiles says that the box's boot is the last use of Snapshot, whose files are this incarnation's to give away.
	TakesFiles bool
	// OfAdmin says that the box has an image, and an admin for its owner.
	OfAdmin bool
	// Stamp is for ActionExec, in a box that has an environment.
	Stamp *Stamp
	// EarlierMark is the box's latest, for ActionSnapshot.
	EarlierMark string
	// Move is for ActionMove, and with its Saved for ActionCarry.
	Move  *Move
	Saved []Saved
}

func execNamed(v *state.View, subject string) Exec {
	exec, _ := Execs.Get(v, strings.TrimPrefix(subject, ExecSubject("")))
	return exec
}

func snapshotNamed(v *state.View, subject string) Snapshot {
	snapshot, _ := Snapshots.Get(v, strings.TrimPrefix(subject, SnapshotSubject("")))
	return snapshot
}

// Brief implements rules.Set.
func (Rules) Brief(v *state.View, action rules.Action) any {
	if action.Kind == ActionCleanup {
		cleanup, _ := Cleanups.Get(v, action.Subject)
		return Job{Cleanup: &cleanup}
	}
	var job Job
	job.Box, _ = Boxes.Get(v, action.Box)
	job.OfAdmin = job.Box.Spec.HasImage() && access.Of(v, job.Box.Owner).IsAdmin()
	switch {
	case action.Kind == ActionExec || action.Kind == ActionCancel:
		job.Exec = new(execNamed(v, action.Subject))
		if name := job.Box.Spec.Environment; name != "" {
			stamp, _ := Stamps.Get(v, name)
			job.Stamp = &stamp
		}
	case action.Kind == ActionMove || action.Kind == ActionCarry:
		m, _ := moves.Get(v, moveKey(action.Node, action.Box))
		job.Move = &m
		for _, id := range m.Snapshots {
			snapshot, _ := Snapshots.Get(v, id)
			job.Saved = append(job.Saved, snapshot.saved())
		}
	case action.Kind == ActionSnapshot:
		job.Snapshot, job.EarlierMark = new(snapshotNamed(v, action.Subject)), latestMark(v, action.Box)
	case (action.Kind == ActionBoot || action.Kind == ActionRemove) && job.Box.Spec.From != "":
		job.Snapshot = new(snapshotNamed(v, job.Box.Spec.From))
		job.TakesFiles = job.Snapshot.IsForOneBoot() && !job.Snapshot.borrowed(v) && !job.Snapshot.isOwnBase(v)
	}
	return job
}

// Settle implements rules.Set.
func (Rules) Settle(v *state.View, action rules.Action, outcome rules.Outcome) []rules.NewEvent {
	if action.Kind == ActionCleanup {
		return settleCleanup(v, action, outcome)
	}
	box, _ := Boxes.Get(v, action.Box)
	switch _, gone := outcome.Result.(*events.BoxGone); {
	case gone:
		return about(box.ID, outcome.Result)
	case action.Kind == ActionCancel:
		return nil
	case action.Kind == ActionMove || action.Kind == ActionCarry:
		return settleMove(v, action, outcome)
	case action.Kind == ActionExec:
		return settleExec(v, box, execNamed(v, action.Subject), outcome)
	case action.Kind == ActionSnapshot && outcome.Err != nil:
		return []rules.NewEvent{snapshotNamed(v, action.Subject).event(&events.SnapshotFailed{Error: *rules.FailureOf(outcome.Err)})}
	case action.Kind == ActionSnapshot:
		return []rules.NewEvent{snapshotNamed(v, action.Subject).event(checkSaved(v, outcome.Result))}
	case outcome.Err != nil:
		return about(box.ID, failedStep(v, box, action.Kind, rules.FailureOf(outcome.Err))...)
	}
	if removed, ok := outcome.Result.(*events.BoxRemoved); ok && removed.RestorePoint != "" {
		return about(box.ID, &events.BoxRemoved{RestorePoint: removed.RestorePoint, KeepMs: retention.Of(v, events.ClassRestorePoints).Milliseconds()})
	}
	return about(box.ID, outcome.Result)
}

func settleCleanup(v *state.View, action rules.Action, outcome rules.Outcome) []rules.NewEvent {
	newEvent := rules.NewEvent{Subject: action.Subject, Box: action.Box, Payload: &events.CleanupDone{}}
	if outcome.Err != nil {
		pending, _ := Cleanups.Get(v, action.Subject)
		newEvent.Payload = &pending.CleanupRequested
	}
	return []rules.NewEvent{newEvent}
}

// leftNothing reports whether a boot that failed so has surely made nothing, and another provider may have better luck.
func leftNothing(v *state.View, box Box, code protocol.Code) bool {
	if code == protocol.CodeNodeSilent {
		step := box.StepAction(v)
		return step.ID != 0 && step.Attempt == 0
	}
	return code == protocol.CodeQuotaExceeded || code == protocol.CodeCapacity
}

func failedStep(v *state.View, box Box, kind string, failure *events.Failure) []events.Payload {
	if kind == ActionSwap {
		return failedSwap(failure)
	}
	if kind == ActionBoot && leftNothing(v, box, protocol.Code(failure.Code)) {
		if way, found := fallBack(v, box, failure); found {
			return way
		}
	}
	return []events.Payload{map[string]events.Payload{
		ActionBoot:   &events.BoxBootFailed{Error: *failure},
		ActionPause:  &events.BoxPauseFailed{Error: *failure},
		ActionSleep:  &events.BoxSleepFailed{Error: *failure},
		ActionResume: &events.BoxResumeFailed{Error: *failure},
		ActionShape:  &events.BoxShapeFailed{Error: *failure},
		ActionRemove: &events.BoxCleanupRequested{}, // it must happen
	}[kind]}
}

func settleExec(v *state.View, box Box, exec Exec, outcome rules.Outcome) []rules.NewEvent {
	// What the worker met says something about the box only if the box has not moved on since.
	var slept []rules.NewEvent
	if box.Step == 0 && box.State != protocol.BoxAsleep && box.Boot == exec.Boot {
		slept = about(box.ID, &events.BoxObserved{State: string(protocol.BoxAsleep)})
	}
	switch result := outcome.Result.(type) {
	case *events.ExecFinished:
		return []rules.NewEvent{aboutExec(exec, result)}
	case *events.ExecDeferred:
		if exec.Cancel != nil {
			return append(slept, aboutExec(exec, &events.ExecFinished{Signal: exec.Cancel.Signal}))
		}
		return append(slept, aboutExec(exec, result))
	case *events.BoxObserved:
		if box.StepAction(v).Kind == ActionSleep {
			return []rules.NewEvent{aboutExec(exec, &events.ExecFinished{Error: interruptedBySleep()})}
		}
		return append(slept, aboutExec(exec, outcomeUnknown("the box's processes ended while it was under way")))
	}
	if !outcome.Retryable {
		return []rules.NewEvent{aboutExec(exec, &events.ExecFinished{Error: rules.FailureOf(outcome.Err)})}
	}
	return []rules.NewEvent{aboutExec(exec, outcomeUnknown(outcome.Err.Message))}
}

// Superseded implements rules.Set. An attempt that outlasted the box's removal may have made something all the same.
func (Rules) Superseded(v *state.View, action rules.Action) []rules.NewEvent {
	if action.Kind == ActionSnapshot {
		if snapshot := snapshotNamed(v, action.Subject); snapshot.Error != nil || snapshot.State == SnapshotDeleting || snapshot.State == SnapshotDeleted {
			return []rules.NewEvent{snapshot.cleanup()}
		}
	}
	box, ok := Boxes.Get(v, action.Box)
	if ok && action.Kind == ActionMove {
		return undoMove(box, action)
	}
	if !ok || action.Kind != ActionBoot && action.Kind != ActionResume && action.Kind != ActionSwap {
		return nil
	}
	switch life, _ := strconv.Atoi(action.Fence); {
	case life < box.Life || box.State.Ended():
		return []rules.NewEvent{box.deleteLife(action.Node, life, events.ReasonBoxEnded)}
	case box.State == protocol.BoxRemoving:
		return about(box.ID, &events.BoxCleanupRequested{})
	}
	return nil
}

// HoldsOnlyCopy reports whether the box began from a snapshot that has since been given up, or from a base of its own
// that ends with it, so that its workspace is to be kept even if it has not changed.
func (j Job) HoldsOnlyCopy() bool {
	s := j.Snapshot
	return s != nil && !j.TakesFiles && (s.State != SnapshotKept || s.Purpose == events.SnapshotBase && s.Box == j.Box.ID)
}
