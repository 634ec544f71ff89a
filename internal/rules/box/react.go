package box

import (
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// The kinds of this set's timers.
const (
	timerLifetime   = "lifetime"
	timerAttachment = "attachment"
	timerExec       = "exec"
	timerTransfer   = "transfer"
)

func attachmentTarget(box, holder string) string { return box + "/" + holder }

// React implements rules.Set.
func (Rules) React(v *state.View, fact rules.Fact) []rules.Draft {
	switch fact.Payload.(type) {
	case *events.ActionClaimed, *events.ActionCompleted, *events.ActionFailed:
		return nil // what they mean for the box comes as an event of its own, which is the better cause
	}
	if fact.Box == "" {
		return nil
	}
	box, ok := Boxes.Get(v, fact.Box)
	if !ok {
		return nil
	}
	switch e := fact.Payload.(type) {
	case *events.BoxBootFailed:
		return about(box.ID, &events.BoxRemoveRequested{Reason: events.ReasonBootFailed})
	case *events.BoxResumeFailed:
		return endWork(v, box, &e.Error, false)
	case *events.ExecFinished:
		if request := execNamed(v, fact.Subject).Request; request.Detach && !box.Leaving() {
			if leaving := detach(box, request.Holder, events.ReasonRequested, false); leaving != nil {
				return about(box.ID, leaving...)
			}
		}
	case *events.BoxDetached:
		return nil // if it was the last, box.closed follows
	}
	return next(v, box)
}

// next returns the step, if any, that brings a box closer to what is wanted of it.
func next(v *state.View, box Box) []rules.Draft {
	switch {
	case box.Leaving():
		drafts := endWork(v, box, rules.FailureOf(box.EndError()), true)
		for _, attachment := range box.Attachments {
			drafts = append(drafts, about(box.ID, &events.BoxDetached{Holder: attachment.Holder, Reason: events.ReasonBoxEnded})...)
		}
		return drafts
	case box.Closing == events.TeardownDestroy && !box.Busy():
		return about(box.ID, &events.BoxRemoveRequested{Reason: events.ReasonClosed})
	case box.Step != 0:
		return nil
	case box.State != protocol.BoxRunning && (box.Wanted || box.awaited(v)):
		return about(box.ID, &events.BoxResumeRequested{})
	case box.State == protocol.BoxRunning && box.Closing == events.TeardownPause && !box.Busy():
		return about(box.ID, &events.BoxPauseRequested{Reason: events.ReasonClosed})
	}
	return nil
}

// awaited reports whether any work cannot go on until the box runs.
func (b Box) awaited(v *state.View) bool {
	for _, id := range b.Execs {
		if exec, _ := Execs.Get(v, id); exec.Boot == "" || b.State == protocol.BoxPaused {
			return true
		}
	}
	return len(b.Transfers) > 0
}

// endWork fails the box's transfers and waiting commands, and if started is set its running commands too.
func endWork(v *state.View, box Box, why *events.Failure, started bool) (drafts []rules.Draft) {
	for _, id := range box.Execs {
		if exec, _ := Execs.Get(v, id); started || exec.Boot == "" || box.State == protocol.BoxPaused {
			drafts = append(drafts, aboutExec(exec, &events.ExecFinished{Error: why}))
		}
	}
	for _, id := range box.Transfers {
		drafts = append(drafts, aboutTransfer(id, box.ID, &events.TransferFinished{Error: why}))
	}
	return drafts
}

// Fire implements rules.Set.
func (Rules) Fire(v *state.View, timer rules.Timer, _ time.Time) []rules.Draft {
	switch timer.Kind {
	case timerLifetime:
		return about(timer.Target, &events.BoxRemoveRequested{Reason: events.ReasonExpired})
	case timerAttachment:
		id, holder, _ := strings.Cut(timer.Target, "/")
		box, _ := Boxes.Get(v, id)
		return expireAttachment(v, box, holder)
	case timerExec:
		exec, _ := Execs.Get(v, timer.Target)
		return cancelAbandoned(exec)
	case timerTransfer:
		box, _ := transfers.Get(v, timer.Target)
		return []rules.Draft{aboutTransfer(timer.Target, box, transferCutOff())}
	}
	return nil
}

// expireAttachment also ends the holder's commands, which the box's closing would otherwise wait for.
func expireAttachment(v *state.View, box Box, holder string) (drafts []rules.Draft) {
	for _, id := range box.Execs {
		if exec, _ := Execs.Get(v, id); exec.Request.Holder == holder {
			drafts = append(drafts, cancelAbandoned(exec)...)
		}
	}
	return append(drafts, about(box.ID, detach(box, holder, events.ReasonLeaseExpired, false)...)...)
}
