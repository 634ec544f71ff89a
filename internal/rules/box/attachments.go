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

func attached(holder string, leaseMs int64, now time.Time) *events.BoxAttached {
	leaseMs = cmp.Or(leaseMs, defaultLease.Milliseconds())
	return &events.BoxAttached{Holder: holder, LeaseMs: leaseMs, ExpiresAt: now.Add(rules.Millis(leaseMs))}
}

func attach(v *state.View, who access.Principal, box Box, holder string, leaseMs int64, now time.Time) (rules.Decision, error) {
	present, renewal := box.attachment(holder)
	if err := box.requireAttachment(who, holder); renewal && err != nil {
		return rules.Decision{}, err
	}
	if absence := box.Absence(v); absence != nil && !renewal { // a holder can keep the box through a silence
		return rules.Decision{}, absence
	}
	if present.Run != "" {
		return decided(box.ID) // since a lease would end it before its run
	}
	if !renewal && len(box.Attachments) >= maxAttachments {
		return rules.Decision{}, limitReached(box, "attachments", maxAttachments)
	}
	if shortage := box.shortageToWake(v); shortage != nil && box.State == protocol.BoxAsleep {
		return rules.Decision{}, rules.ErrorOf(shortage)
	}
	event := attached(holder, cmp.Or(leaseMs, present.LeaseMs), now)
	event.Joined, event.Extends = !renewal || present.Joined, present.Extends
	return decided(box.ID, event)
}

// Attach starts or renews an attachment, and wakes the box.
type Attach protocol.AttachRequest

// Decide implements rules.Command.
func (c Attach) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	if err := checkHolder(c.Holder, c.LeaseMs); err != nil {
		return rules.Decision{}, err
	}
	box, err := ReachLive(v, call.Actor, c.Box, MayAttach)
	if err != nil {
		return rules.Decision{}, err
	}
	return attach(v, access.Of(v, call.Actor), box, c.Holder, c.LeaseMs, call.Now)
}

// Heartbeat renews an attachment without an event.
type Heartbeat protocol.HeartbeatRequest

// Essential implements rules.Essential, or a full disk would cost people their boxes.
func (Heartbeat) Essential() {}

// Decide implements rules.Command.
func (c Heartbeat) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	box, err := ReachLive(v, call.Actor, c.Box, MayShow)
	if err != nil {
		return rules.Decision{}, err
	}
	if err := box.requireAttachment(access.Of(v, call.Actor), c.Holder); err != nil {
		return rules.Decision{}, err
	}
	return rules.Decision{Heartbeats: []string{rules.TimerKey(timerAttachment, attachmentTarget(box.ID, c.Holder))}}, nil
}

// requireAttachment refuses a holder who is not attached, or whose attachment is not for this actor to use.
func (b Box) requireAttachment(who access.Principal, holder string) error {
	attachment, held := b.attachment(holder)
	if !held {
		return protocol.Errorf(protocol.CodeNotAttached, "attach first, with `berth attach`", "%.140q is not attached to box %s", holder, b.label())
	}
	return b.requireOwn(who, attachment.Actor, "the attachment of "+holder)
}

// Detach ends an attachment, if there is one. The end of the last closes the box.
type Detach protocol.DetachRequest

// Essential implements rules.Essential.
func (Detach) Essential() {}

// Decide implements rules.Command.
func (c Detach) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	if err := checkHolder(c.Holder, 0); err != nil {
		return rules.Decision{}, err
	}
	box, err := Reach(v, call.Actor, c.Box, MayShow)
	if err != nil {
		return rules.Decision{}, err
	}
	who := access.Of(v, call.Actor)
	if _, held := box.attachment(c.Holder); held {
		err = box.requireAttachment(who, c.Holder)
	}
	if err == nil && c.Remove {
		err = box.require(who, MayRemove)
	}
	if err != nil {
		return rules.Decision{}, err
	}
	return decided(box.ID, detach(v, box, c.Holder, events.ReasonRequested, c.Remove)...)
}

func detach(v *state.View, box Box, holder string, reason events.Reason, destroy bool) []events.Payload {
	leaving, held := box.attachment(holder)
	if !held {
		return nil
	}
	detached := &events.BoxDetached{Holder: holder, Reason: reason}
	if len(box.Attachments) > 1 {
		return []events.Payload{detached}
	}
	closed := &events.BoxClosed{Holder: holder, Reason: reason, Then: events.TeardownDestroy}
	if !destroy {
		closed.Then = box.teardown(v, leaving.Joined)
	}
	return []events.Payload{detached, closed}
}

// teardown returns what closing does to the box. Someone who only joined it must not take another's box away.
func (b Box) teardown(v *state.View, joined bool) events.Teardown {
	if b.Spec.DestroyOn == "" && (joined || b.Spec.IdleMs != nil) && b.canPause(v) {
		return events.TeardownPause
	}
	return events.TeardownDestroy
}
