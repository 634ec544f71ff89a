package box

import (
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/state"
)

// The kinds of this set's timers.
const (
	timerLifetime   = "lifetime"
	timerIdle       = "idle"
	timerAttachment = "attachment"
	timerExec       = "exec"
	timerConnection = "connection"
	timerTransfer   = "transfer"
	timerSnapshot   = "snapshot"
	timerStray      = "stray"
	timerUpload     = "upload"
)

func attachmentTarget(box, holder string) string { return box + "/" + holder }

// Fire implements rules.Set.
func (Rules) Fire(v *state.View, timer rules.Timer, now time.Time) []rules.NewEvent {
	switch timer.Kind {
	case timerLifetime:
		if box, _ := Boxes.Get(v, timer.Target); box.extendedByHolder(v) {
			until := now.Add(max(rules.Millis(box.TTLMs), minExtension))
			if latest := box.Spec.LatestEnd; !latest.IsZero() && until.After(latest) {
				until = latest
			}
			return about(box.ID, &events.BoxExtended{ExpiresAt: until, Reason: events.ReasonAttached})
		}
		return about(timer.Target, &events.BoxRemoveRequested{Reason: events.ReasonExpired})
	case timerDeadline:
		return fireDeadline(v, timer.Target)
	case timerIdle:
		return about(timer.Target, &events.BoxPauseRequested{Reason: events.ReasonIdle})
	case timerAttachment:
		id, holder, _ := strings.Cut(timer.Target, "/")
		box, _ := Boxes.Get(v, id)
		return expireAttachment(v, box, holder)
	case timerExec:
		exec, _ := Execs.Get(v, timer.Target)
		return cancelAbandoned(exec)
	case timerConnection:
		id, connection, _ := strings.Cut(timer.Target, "/")
		exec, _ := Execs.Get(v, id)
		return []rules.NewEvent{aboutExec(exec, &events.TerminalLeft{Connection: connection, Reason: events.ReasonLeaseExpired})}
	case timerTransfer:
		box, _ := transfers.Get(v, timer.Target)
		return []rules.NewEvent{aboutTransfer(timer.Target, box, transferCutOff())}
	case timerSnapshot:
		snapshot, _ := Snapshots.Get(v, timer.Target)
		return []rules.NewEvent{snapshot.drop(events.ReasonExpired)}
	case timerStray:
		snapshot, _ := Snapshots.Get(v, timer.Target)
		return snapshot.release(v)
	case timerUpload:
		return expireUpload(v, timer.Target)
	}
	return nil
}

// extendedByHolder leaves out a holder whose token has ended, or its terminal would keep the box for ever.
func (b Box) extendedByHolder(v *state.View) bool {
	capped := !b.Spec.LatestEnd.IsZero() && !b.Spec.ExpiresAt.Before(b.Spec.LatestEnd)
	return !capped && slices.ContainsFunc(b.Attachments, func(a Attachment) bool { return a.Extends && access.Of(v, a.Actor).Role != "" })
}

// expireAttachment also ends the holder's commands, which the box's closing would otherwise wait for.
func expireAttachment(v *state.View, box Box, holder string) (newEvents []rules.NewEvent) {
	for _, id := range box.Execs {
		if exec, _ := Execs.Get(v, id); exec.Request.Holder == holder {
			newEvents = append(newEvents, cancelAbandoned(exec)...)
		}
	}
	return append(newEvents, about(box.ID, detach(v, box, holder, events.ReasonLeaseExpired, false)...)...)
}
