package box

import (
	"cmp"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/state"
)

const (
	timerDeadline = "deadline"
	// deadlineRetry is how long a box that could not be stopped runs on.
	deadlineRetry = time.Minute
)

var rightTo = map[events.Teardown]Right{events.TeardownDestroy: MayRemove, events.TeardownPause: MayPause, events.TeardownSleep: MaySleep}

func checkDeadline(d *events.Deadline, least time.Duration) error {
	switch {
	case d == nil:
	case rightTo[d.Then] == "":
		return invalid("the deadline", "choose destroy, pause or sleep", "cannot end with %.20q", d.Then)
	case d.AfterMs < least.Milliseconds() || d.AfterMs > maxTTL.Milliseconds():
		return invalid("the deadline", "choose a duration in that range", "must be from %v to %d days away, not %d ms", least, maxTTL/day, d.AfterMs)
	}
	return nil
}

// checkWithinLife refuses a deadline that the box would not live to see.
func checkWithinLife(d *events.Deadline, now, expires time.Time) error {
	if d == nil || expires.IsZero() || !now.Add(rules.Millis(d.AfterMs)).After(expires) {
		return nil
	}
	return invalid("the deadline", "ask for less, or for a longer lifetime; a token may cap that", "is %s away, and the box's lifetime ends in %s",
		span(rules.Millis(d.AfterMs)), span(expires.Sub(now)))
}

// usualLifeMs leaves it to a deadline to end a box that has one, as far as its owner may.
func usualLifeMs(owner access.Principal, d *events.Deadline) int64 {
	switch {
	case d == nil:
		return defaultTTL.Milliseconds()
	case owner.IsAdmin() && owner.MaxTTLMs == 0:
		return 0
	}
	return maxTTL.Milliseconds()
}

// SetDeadline moves, gives or lifts a box's deadline. On a box that does not run, it holds for the next waking.
type SetDeadline protocol.DeadlineRequest

// Essential implements rules.Essential, or a full disk would cost people their boxes.
func (SetDeadline) Essential() {}

// Decide implements rules.Command.
func (c SetDeadline) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	box, err := ReachLive(v, call.Actor, c.Box, MayExtend)
	if err != nil {
		return rules.Decision{}, err
	}
	has := cmp.Or(box.Spec.Deadline, &events.Deadline{})
	switch none := box.Spec.Deadline == nil; {
	case none && (c.AfterMs == protocol.NoTTL || c.AtLeast):
		return decided(box.ID)
	case c.AfterMs == protocol.NoTTL:
		return decided(box.ID, &events.BoxDeadlineSet{})
	}
	next := &events.Deadline{AfterMs: c.AfterMs, Then: cmp.Or(c.Then, has.Then, events.TeardownPause)}
	if err := checkDeadline(next, 0); err != nil {
		return rules.Decision{}, err
	}
	otherwise := call.Now.Add(rules.Millis(has.AfterMs))
	if box.Ready() {
		otherwise = box.Due.Time
	}
	sooner := call.Now.Add(rules.Millis(c.AfterMs)).Before(otherwise)
	if c.AtLeast && sooner && box.Ready() {
		return decided(box.ID)
	}
	if sooner || next.Then != has.Then {
		err = box.require(access.Of(v, call.Actor), rightTo[next.Then])
	}
	if err == nil && !c.AtLeast {
		err = checkWithinLife(next, call.Now, box.Spec.ExpiresAt)
	}
	if err != nil {
		return rules.Decision{}, err
	}
	return decided(box.ID, &events.BoxDeadlineSet{Deadline: next})
}

// watchDeadline keeps the timer set for exactly as long as the box runs and can be stopped.
func (e *evolution) watchDeadline(before *Box) {
	box := &e.box
	dueIn := func(d time.Duration) { box.Due = rules.EventRef{Position: e.fact.Position, Time: e.fact.Time.Add(d)} }
	set, moved := e.fact.Payload.(*events.BoxDeadlineSet)
	switch {
	case moved && set.Deadline == nil:
		box.Spec.Deadline, box.Due = nil, rules.EventRef{}
		rules.ClearTimer(e.tx, timerDeadline, box.ID)
	case moved:
		stretch := cmp.Or(box.Spec.Deadline, set.Deadline).AfterMs
		box.Spec.Deadline = &events.Deadline{AfterMs: max(stretch, minTTL.Milliseconds()), Then: set.Deadline.Then}
		dueIn(rules.Millis(set.Deadline.AfterMs))
	}
	deadline := box.Spec.Deadline
	if deadline == nil {
		return
	}
	passed := !box.Due.Time.After(e.fact.Time)
	switch e.fact.Payload.(type) {
	case *events.BoxPauseFailed, *events.BoxSleepFailed:
		if passed {
			dueIn(deadlineRetry)
		}
	default:
		started := box.State == protocol.BoxRunning && before.State != protocol.BoxRunning && (before.State != protocol.BoxUnknown || box.Due.Position == 0)
		if started && (passed || before.Cause != nil && box.Due.Position < before.Cause.Position) {
			dueIn(rules.Millis(deadline.AfterMs))
		}
	}
	if box.Ready() && box.Move == nil && (deadline.Then == events.TeardownDestroy || len(box.Transfers) == 0) {
		e.setTimer(rules.Timer{Kind: timerDeadline, Target: box.ID, Due: box.Due.Time, Cause: box.Due.Position})
	} else {
		rules.ClearTimer(e.tx, timerDeadline, box.ID)
	}
}

func fireDeadline(v *state.View, id string) []rules.NewEvent {
	switch box, _ := Boxes.Get(v, id); box.Spec.Deadline.Then {
	case events.TeardownPause:
		return about(id, &events.BoxPauseRequested{Reason: events.ReasonDeadline})
	case events.TeardownSleep:
		return about(id, &events.BoxSleepRequested{Reason: events.ReasonDeadline})
	}
	return about(id, &events.BoxRemoveRequested{Reason: events.ReasonDeadline})
}

func (x *explainer) deadline() {
	box := x.box
	switch d := box.Spec.Deadline; {
	case d == nil:
	case box.State == protocol.BoxRunning:
		x.say("deadline", box.Due.Position, box.Due.Time, "its deadline is %s, when it is %s, however busy; `berth deadline` moves that", x.when(box.Due.Time), teardownWords[d.Then])
	default:
		x.fact("deadline", box.Created.Position, "once it runs it has %s, unless it is given another deadline, and is then %s", span(rules.Millis(d.AfterMs)), teardownWords[d.Then])
	}
	if box.Spec.StayPaused {
		x.fact("stayPaused", box.Created.Position, "visitors do not wake it")
	}
}
