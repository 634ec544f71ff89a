package box

import (
	"cmp"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/retention"
	"github.com/berthworks/berth/internal/state"
)

// evolution is one event being folded into one box.
type evolution struct {
	tx   *state.Tx
	fact rules.Fact
	box  Box
}

// Evolve implements rules.Set.
func (Rules) Evolve(tx *state.Tx, fact rules.Fact) {
	switch kind, id, _ := strings.Cut(fact.Subject, "/"); kind {
	case "box", "exec", "transfer", "snapshot":
		evolveBox(tx, fact, kind, id)
	case "action":
		noteRetry(tx, fact, id)
	case "move":
		evolveMovedFiles(tx, fact)
	case "upload":
		evolveUpload(tx, fact, id)
	case "cleanup":
		evolveCleanup(tx, fact)
	case "published":
		evolvePublished(tx, fact)
	case "retention":
		if set, ok := fact.Payload.(*events.RetentionSet); ok && set.Class == events.ClassRestorePoints {
			retimeRestorePoints(tx, fact, retention.Of(&tx.View, set.Class))
		}
	case "log":
		if restored, ok := fact.Payload.(*events.LogRestored); ok {
			rebirths.Put(tx, "", rebirth{fact.Position, fact.Incarnation, restored.Carried})
			reprieveSnapshots(tx, fact)
		}
	}
}

func evolveBox(tx *state.Tx, fact rules.Fact, kind, id string) {
	requested, creates := fact.Payload.(*events.BoxBootRequested)
	e, exists := evolution{tx: tx, fact: fact}, false
	if !creates {
		e.box, exists = Boxes.Get(&tx.View, fact.Box)
	}
	before := e.box
	switch {
	case creates:
		e.create(requested)
	case kind == "snapshot":
		e.snapshot(id, exists)
	case !exists:
	case kind == "exec":
		e.exec(id)
		e.terminal(id)
	case kind == "transfer":
		e.transfer(id)
	default:
		e.wishes()
		e.sharing()
		e.power()
		e.shape()
		e.ending()
		e.custody()
		e.moving()
		e.swapping()
	}
	if creates || exists {
		e.watchForIdleness()
		e.watchDeadline(&before)
		moveLoad(tx, &before, &e.box)
		rehome(tx, &before, &e.box)
		Boxes.Put(tx, e.box.ID, e.box)
		if kind == "box" || kind == "exec" {
			e.recordMoment()
		}
	}
}

func (e *evolution) cause(reason events.Reason) *Cause {
	return &Cause{EventRef: e.fact.Ref(), Actor: e.fact.Actor, Reason: reason}
}

func (e *evolution) create(spec *events.BoxBootRequested) {
	e.box = Box{ID: e.fact.Box, Spec: *spec, Incarnation: e.fact.Incarnation, Owner: e.fact.Actor, Created: e.fact.Ref()}
	if !spec.ExpiresAt.IsZero() {
		e.box.TTLMs = spec.ExpiresAt.Sub(e.fact.Time).Milliseconds()
	}
	All.Put(e.tx, state.NumberKey(e.fact.Position), e.box.ID)
	e.beginLife()
}

func (e *evolution) beginLife() {
	e.box.State = protocol.BoxBooting
	e.enterLedger()
	changeSnapshot(e.tx, e.box.Spec.From, func(s *Snapshot) { s.Readers = rules.With(s.Readers, e.box.ID) })
	e.begin(ActionBoot, maxLifecycleFailures)
}

func (e *evolution) enterLedger() {
	box := &e.box
	Live.Put(e.tx, state.NumberKey(box.Created.Position), box.ID)
	if box.Spec.Name != "" {
		names.Put(e.tx, box.Spec.Name, box.ID)
		e.recordNaming()
	}
	countOwned(e.tx, box.Owner, +1)
	countUploadUsers(e.tx, box.Spec.Upload, +1)
	e.setLifetime()
}

func (e *evolution) setLifetime() {
	if e.box.Spec.ExpiresAt.IsZero() {
		rules.ClearTimer(e.tx, timerLifetime, e.box.ID)
	} else {
		e.setTimer(rules.Timer{Kind: timerLifetime, Target: e.box.ID, Due: e.box.Spec.ExpiresAt})
	}
}

func (e *evolution) setTimer(timer rules.Timer) {
	timer.Set, timer.Cause = Name, cmp.Or(timer.Cause, e.fact.Position)
	rules.SetTimer(e.tx, timer)
}

func (e *evolution) setLease(kind, target string, leaseMs int64) {
	e.setTimer(rules.Timer{Kind: kind, Target: target, Due: e.fact.Time.Add(rules.Millis(leaseMs)), LeaseMs: leaseMs})
}

func (e *evolution) addAction(action rules.Action) {
	action.Set, action.Box, action.Node = Name, e.box.ID, e.box.Spec.Node
	rules.AddAction(e.tx, action)
}

// watchForIdleness keeps the idle timer set for exactly as long as the box runs with nothing to do.
func (e *evolution) watchForIdleness() {
	box := &e.box
	if box.Spec.IdleMs == nil {
		return
	}
	if box.Ready() && !box.Busy() && box.canPause(&e.tx.View) {
		// It is a lease, so that InUse can put it off without an event.
		window := max(rules.Millis(*box.Spec.IdleMs), minIdle)
		e.setTimer(rules.Timer{Kind: timerIdle, Target: box.ID, Due: box.Active.Time.Add(window), LeaseMs: window.Milliseconds(), Cause: box.Active.Position})
	} else {
		rules.ClearTimer(e.tx, timerIdle, box.ID)
	}
}

func (e *evolution) wishes() {
	switch p := e.fact.Payload.(type) {
	case *events.BoxAttached:
		attachment := Attachment{Joined: p.Joined, Extends: p.Extends, Position: e.fact.Position, Attachment: protocol.Attachment{
			Holder: p.Holder, Actor: e.fact.Actor, Since: e.fact.Time, LeaseMs: p.LeaseMs, ExpiresAt: p.ExpiresAt, Run: p.Run,
		}}
		if earlier, renewed := e.box.attachment(p.Holder); renewed {
			attachment.Since, attachment.Terminal = earlier.Since, earlier.Terminal
		}
		e.box.Attachments, e.box.Closing = append(e.box.attachmentsWithout(p.Holder), attachment), ""
		if !e.box.Ready() && e.box.Want != events.PowerRestarted {
			e.box.Want = events.PowerRunning
		}
		if p.Run != "" {
			rules.ClearTimer(e.tx, timerAttachment, attachmentTarget(e.box.ID, p.Holder))
		} else if attachment.Terminal == "" {
			e.setTimer(rules.Timer{Kind: timerAttachment, Target: attachmentTarget(e.box.ID, p.Holder), Due: p.ExpiresAt, LeaseMs: p.LeaseMs})
		}
	case *events.BoxDetached:
		e.box.Attachments = e.box.attachmentsWithout(p.Holder)
		rules.ClearTimer(e.tx, timerAttachment, attachmentTarget(e.box.ID, p.Holder))
	case *events.BoxClosed:
		e.box.Closing, e.box.Asked = p.Then, e.cause(events.ReasonClosed)
		e.box.Asked.Holder, e.box.Asked.Lapsed = p.Holder, p.Reason == events.ReasonLeaseExpired
		if e.box.Want == events.PowerRunning {
			e.box.Want = ""
		}
		e.dropFulfilledWishes()
	case *events.BoxWanted:
		e.box.Want, e.box.Asked = p.State, e.cause(events.ReasonRequested)
		e.dropFulfilledWishes()
	case *events.EgressAddressAssigned:
		e.box.Address = &p.EgressAddress
	case *events.BoxHeadersSet:
		e.box.Spec.Headers = &p.Headers
	case *events.ContentResealed:
		e.box.reseal(p)
	case *events.BoxExtended:
		if e.box.Spec.ExpiresAt = p.ExpiresAt; p.ExpiresAt.IsZero() {
			e.box.TTLMs = 0
		}
		e.setLifetime()
	}
}

// dropFulfilledWishes also keeps a box that closed while at rest from being paused the moment that something wakes it.
func (e *evolution) dropFulfilledWishes() {
	box := &e.box
	if box.Step != 0 {
		return
	}
	if box.Closing == events.TeardownPause && Fulfils(box.State, events.PowerPaused) {
		box.Closing = ""
	}
	switch {
	case Fulfils(box.State, box.Want):
		box.Want = ""
	case box.Want == events.PowerRestarted && box.State == protocol.BoxAsleep:
		box.Want = events.PowerRunning
	}
}

// ending folds the events that end a box's life, or begin another.
func (e *evolution) ending() {
	box := &e.box
	switch p := e.fact.Payload.(type) {
	case *events.BoxRemoveRequested:
		if box.State != protocol.BoxRemoving {
			e.becauseOf(p.Reason, e.cause(p.Reason))
		}
		box.Purge = p.Purge
		e.leave(protocol.BoxRemoving, p.Reason)
		e.begin(ActionRemove, 0)
	case *events.BoxCleanupRequested:
		e.begin(ActionRemove, 0)
	case *events.BoxRemoved:
		e.keepRestorePoint(p)
		if box.EndReason == events.ReasonBootFailed {
			e.end(protocol.BoxFailed)
		} else {
			e.end(protocol.BoxRemoved)
		}
	case *events.BoxGone:
		box.Cause, box.EndReason = e.cause(""), cmp.Or(p.Reason, box.EndReason)
		e.end(protocol.BoxGone)
	case *events.BoxFound:
		box.State, box.Ended, box.Spec.Name, box.Spec.From = protocol.BoxUnknown, rules.EventRef{}, p.Name, ""
		if _, kept := uploads.Get(&e.tx.View, box.Spec.Upload); !kept {
			box.Spec.Upload = ""
		}
		e.enterLedger()
	case *events.BoxUndeleteRequested:
		*box = Box{
			ID: box.ID, Spec: box.Spec, Incarnation: e.fact.Incarnation, Owner: box.Owner, Shares: box.Shares, Created: box.Created, TTLMs: box.TTLMs,
			Life: max(box.Life, box.LastLife) + 1, RestorePoint: box.RestorePoint, Applied: box.Applied,
			Undeleted: e.fact.Position, Adopted: box.Adopted, Reborn: box.Reborn || box.Incarnation != e.fact.Incarnation,
		}
		box.Spec.Name, box.Spec.From, box.Spec.Fallbacks = p.Name, p.From, nil
		box.Spec.ExpiresAt, box.Spec.LatestEnd = p.ExpiresAt, p.LatestEnd
		e.beginLife()
	case *events.BoxWorkspaceRead:
		// While it has processes, one of them may write behind the reader's back.
		if box.Read = 0; box.Step == 0 && (box.State == protocol.BoxAsleep || box.State.Ended()) {
			box.Read = e.fact.Position
		}
	case *events.BoxMergeStarted, *events.BoxMerged:
		box.Active, box.Applied = e.fact.Ref(), false
	case *events.BoxWorkApplied:
		box.Applied = box.Read > box.Active.Position
		if box.State.Ended() {
			changeSnapshot(e.tx, box.RestorePoint, func(s *Snapshot) { s.Applied = box.Applied })
		}
	}
}

// becauseOf blames the wish or the closing that was behind a step, if one was, and otherwise the event given.
func (e *evolution) becauseOf(reason events.Reason, otherwise *Cause) {
	e.box.Cause = otherwise
	if asked := e.box.Asked; asked != nil && asked.Reason == reason && e.fact.Actor == events.SystemActor {
		e.box.Cause = asked
	}
}

func (e *evolution) leave(at protocol.BoxState, reason events.Reason) {
	box := &e.box
	box.State, box.EndReason, box.Want, box.Closing, box.Asked = at, reason, "", "", nil
	box.NextShape, box.WantShape, box.Growing, box.Swap = nil, nil, nil, nil
	rules.ClearTimer(e.tx, timerLifetime, box.ID)
}

func (e *evolution) end(at protocol.BoxState) {
	if !e.box.State.Ended() {
		countOwned(e.tx, e.box.Owner, -1)
		e.recordEnd()
	}
	e.leave(at, e.box.EndReason)
	e.endStep()
	e.box.Ended = e.fact.Ref()
	Live.Delete(e.tx, state.NumberKey(e.box.Created.Position))
	e.stopReading()
	countUploadUsers(e.tx, e.box.Spec.Upload, -1)
}
