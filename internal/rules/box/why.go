package box

import (
	"fmt"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// Why explains a box, and decides nothing. It is a command so that it reads the very deadlines that the sequencer acts on.
type Why protocol.BoxRequest

// Essential implements rules.Essential.
func (Why) Essential() {}

// Decide implements rules.Command.
func (c Why) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	box, err := Reach(v, call.Actor, c.Box, MayShow)
	if err != nil {
		return rules.Decision{}, err
	}
	x := explainer{v: v, call: call, box: box}
	switch {
	case box.Leaving():
		x.end()
		x.node()
		x.step()
		x.restorePoint()
	case box.Disowned:
		x.fact("restored", box.Cause.Position, "this server was restored from a backup %s, and the box belongs to the original: "+
			"nothing here probes, pauses, expires or destroys it", x.when(box.Cause.Time))
		x.fact("adoption", box.Cause.Position, "if the original is gone for good, `berth adopt` takes it over; `berth rm` only ends it in this ledger")
	default:
		x.state()
		x.node()
		x.step()
		x.holders()
		x.work()
		x.deadline()
		x.rest()
	}
	why := protocol.Why{Box: box.ID, Name: box.Spec.Name, State: box.Describe(v).State, Reasons: x.reasons}
	return rules.Decision{Answer: func(*state.View) any { return why }}, nil
}

type explainer struct {
	v       *state.View
	call    rules.Call
	box     Box
	reasons []protocol.Reason
}

func (x *explainer) say(kind string, position uint64, due time.Time, format string, args ...any) {
	x.reasons = append(x.reasons, protocol.Reason{Kind: kind, Position: position, Due: due, Text: fmt.Sprintf(format, args...)})
}

func (x *explainer) fact(kind string, position uint64, format string, args ...any) {
	x.say(kind, position, time.Time{}, format, args...)
}

func (x *explainer) timer(kind, target string) (due time.Time, cause uint64, set bool) {
	key := rules.TimerKey(kind, target)
	timer, set := rules.Timers.Get(x.v, key)
	if !set {
		return time.Time{}, 0, false
	}
	return x.call.Due(key, timer), timer.Cause, true
}

func stamp(t time.Time) string { return t.Format(time.RFC3339) }

// span gives the two largest units of a duration.
func span(d time.Duration) string {
	var parts []string
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}} {
		if n := d / unit.size; n > 0 {
			parts = append(parts, fmt.Sprintf("%d%s", n, unit.name))
		} else if len(parts) > 0 {
			break
		}
		d %= unit.size
	}
	if len(parts) == 0 {
		return "0s"
	}
	return strings.Join(parts[:min(len(parts), 2)], " ")
}

func (x *explainer) when(t time.Time) string {
	ahead := t.Sub(x.call.Now)
	if ahead > 0 {
		return fmt.Sprintf("in %s (%s)", span(ahead.Round(time.Second)), stamp(t))
	}
	return fmt.Sprintf("%s ago (%s)", span(-ahead), stamp(t))
}

func (x *explainer) state() {
	box, cause := x.box, x.box.Cause
	switch {
	case box.State == protocol.BoxBooting || box.State == protocol.BoxRunning || cause == nil || box.Absence(x.v) != nil:
		x.fact("state", box.Created.Position, "%s created it %s, on provider %s", box.Owner, x.when(box.Created.Time), box.Spec.Provider)
	case box.State == protocol.BoxUnknown:
		x.fact("state", cause.Position, "its provider stopped answering %s; berth goes on asking", x.when(cause.Time))
	case cause.Reason == "":
		x.fact("state", cause.Position, "its provider found it %s %s, as after a restart of the host; it wakes on use", box.State, x.when(cause.Time))
	default:
		x.fact("state", cause.Position, "it is %s because %s %s; it wakes on use", box.State, x.reasonFor(cause), x.when(cause.Time))
	}
	if box.Error != nil {
		x.fact("error", box.Changed, "its last change failed: %s; %s", box.Error.Message, box.Error.Remedy)
	}
}

func (x *explainer) reasonFor(cause *Cause) string {
	switch cause.Reason {
	case events.ReasonIdle:
		return "it had been idle for " + span(max(rules.Millis(*x.box.Spec.IdleMs), minIdle)) + ","
	case events.ReasonClosed:
		if cause.Lapsed {
			return fmt.Sprintf("the lease of its last holder, %s, ran out", cause.Holder)
		}
		return fmt.Sprintf("its last holder, %s, left", cause.Holder)
	case events.ReasonMove:
		return "its node began to drain it"
	case events.ReasonBuildEnded:
		return "the build that it ran ended"
	case events.ReasonDeadline:
		return "its deadline came"
	case events.ReasonExpired:
		return "its lifetime ended"
	case events.ReasonEvent:
		return "the event " + x.box.Spec.DestroyOn + " was published"
	}
	return cause.Actor + " asked for that"
}

func (x *explainer) end() {
	box, cause := x.box, x.box.Cause
	switch {
	case cause == nil: // a repair lost the event
		x.fact("end", box.Changed, "it is %s", box.State)
	case box.EndReason == events.ReasonNodeRemoved && box.node(x.v).Role == events.NodeDevice:
		x.fact("end", cause.Position, "it was given up %s, as %s had been revoked or removed", x.when(cause.Time), box.Spec.Node)
	case box.EndReason == events.ReasonNodeRemoved:
		x.fact("end", cause.Position, "it was given up %s, as node %s had been removed", x.when(cause.Time), box.Spec.Node)
	case box.State == protocol.BoxGone:
		x.fact("end", cause.Position, "provider %s said %s that it has no such box", box.Spec.Provider, x.when(cause.Time))
	case box.EndReason == events.ReasonForgotten:
		x.fact("end", cause.Position, "%s ended it in this ledger %s; the original server may still have it", cause.Actor, x.when(cause.Time))
	case box.EndReason == events.ReasonBootFailed && box.Error != nil:
		x.fact("end", cause.Position, "it failed to boot %s, so what there was of it is destroyed: %s", x.when(cause.Time), box.Error.Message)
	case box.State == protocol.BoxRemoving:
		x.fact("end", cause.Position, "it is being removed because %s %s", x.reasonFor(cause), x.when(cause.Time))
	default:
		x.fact("end", cause.Position, "it was removed because %s %s", x.reasonFor(cause), x.when(cause.Time))
	}
}

func (x *explainer) restorePoint() {
	if !x.box.State.Ended() {
		return
	}
	point, kept := x.box.restorePoint(x.v)
	switch {
	case kept && point.ExpiresAt.IsZero():
		x.fact("restorePoint", point.Created.Position, "its workspace is kept for `berth undelete`, `diff` and `apply`, until someone deletes it")
	case kept:
		x.say("restorePoint", point.Created.Position, point.ExpiresAt,
			"its workspace is kept for `berth undelete`, `diff` and `apply`, and is deleted %s", x.when(point.ExpiresAt))
	case point.Dropped != nil:
		x.fact("restorePoint", point.Dropped.Position, "it has no restore point: %s", x.box.whyNoRestorePoint(point))
	default:
		x.fact("restorePoint", x.box.Ended.Position, "it has no restore point: %s", x.box.whyNoRestorePoint(point))
	}
}

func (x *explainer) step() {
	switch step := x.box.StepAction(x.v); {
	case step.ID == 0:
	case x.box.Absence(x.v) != nil:
		x.fact("step", step.ID, "it waits for its node to %s it", step.Kind)
	case step.LastError != nil && step.Worker == "":
		x.say("step", step.Claim, step.Due, "attempt %d to %s it failed: %s; the next is %s; %s",
			step.Attempt, step.Kind, step.LastError.Message, x.when(step.Due), step.LastError.Remedy)
	case step.Worker == "":
		x.fact("step", step.ID, "it waits for a worker that is free to %s it", step.Kind)
	default:
		x.fact("step", step.Claim, "attempt %d to %s it is under way", step.Attempt, step.Kind)
	}
}

var teardownWords = map[events.Teardown]string{events.TeardownDestroy: "destroyed", events.TeardownPause: "paused", events.TeardownSleep: "put to sleep"}

func (x *explainer) holders() {
	box := x.box
	for _, a := range box.Attachments {
		due, _, _ := x.timer(timerAttachment, attachmentTarget(box.ID, a.Holder))
		then := ""
		if len(box.Attachments) == 1 {
			then = "; when this last holder leaves, the box is " + teardownWords[box.teardown(x.v, a.Joined)]
		}
		if a.Terminal != "" {
			x.tiedHolder(a, then)
			continue
		}
		if a.Run != "" {
			x.fact("run", a.Position, "workflow run %s of %s is attached until that ends; `berth workflow show %[1]s` says how it stands%[3]s", a.Run, a.Actor, then)
			continue
		}
		x.say("holder", a.Position, due, "%s is attached (by %s), with a lease that ends %s unless renewed%s", a.Holder, a.Actor, x.when(due), then)
	}
	switch {
	case box.Closing != "" && box.Asked != nil:
		x.fact("closing", box.Asked.Position, "its last holder has left, and it is %s once its work has ended", teardownWords[box.Closing])
	case len(box.Attachments) == 0 && box.Spec.Deadline == nil:
		x.fact("unattached", box.Created.Position, "nobody is attached, so it stays until it is removed or its lifetime ends")
	}
}

func (x *explainer) work() {
	box := x.box
	for _, id := range box.Execs {
		exec, _ := Execs.Get(x.v, id)
		doing := "is running"
		switch {
		case exec.Boot == "":
			doing = "waits for the box"
		case exec.Cancel != nil:
			doing = "is being ended"
		case box.State == protocol.BoxPaused:
			doing = "is frozen"
		}
		if exec.Request.Terminal != nil {
			x.terminal(exec, doing)
			continue
		}
		x.fact("command", exec.Requested.Position, "command %s, which %s started %s, %s", id, exec.Actor, x.when(exec.Requested.Time), doing)
	}
	for _, id := range box.Transfers {
		_, started, _ := x.timer(timerTransfer, id)
		x.fact("transfer", started, "files are being copied")
	}
	for _, id := range box.Snapshots {
		snapshot, _ := Snapshots.Get(x.v, id)
		x.fact("snapshot", snapshot.Created.Position, "snapshot %s is being taken", id)
	}
	if !box.Busy() && box.Active.Position != 0 {
		x.fact("activity", box.Active.Position, "it was last active %s", x.when(box.Active.Time))
	}
}

// rest tells what will pause, change or end the box.
func (x *explainer) rest() {
	box := x.box
	if due, cause, set := x.timer(timerIdle, box.ID); set {
		x.say("idle", cause, due, "unless it is used, it pauses %s", x.when(due))
	} else if box.Spec.IdleMs != nil && !box.canPause(x.v) {
		x.fact("idle", box.Created.Position, "it does not pause when idle, since provider %s cannot", box.Spec.Provider)
	}
	if box.NextShape != nil {
		x.fact("shape", box.NextShape.Position, "it gets new limits when its processes next start")
	}
	if box.Spec.DestroyOn != "" {
		x.fact("destroyOn", box.Created.Position, "it is destroyed when the event %s is published for it", box.Spec.DestroyOn)
	}
	switch due, cause, set := x.timer(timerLifetime, box.ID); {
	case !set:
		x.fact("lifetime", box.Created.Position, "its lifetime has no end")
	case box.extendedByHolder(x.v):
		x.say("lifetime", cause, due, "its lifetime ends %s, and is extended then if its run goes on", x.when(due))
	default:
		x.say("lifetime", cause, due, "its lifetime ends %s, when it is destroyed, whoever is attached; `berth extend` moves that", x.when(due))
	}
}
