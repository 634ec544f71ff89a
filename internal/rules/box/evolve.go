package box

import (
	"cmp"
	"slices"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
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
	kind, id, _ := strings.Cut(fact.Subject, "/")
	if kind != "box" && kind != "exec" && kind != "transfer" {
		return
	}
	requested, creates := fact.Payload.(*events.BoxBootRequested)
	e, exists := evolution{tx: tx, fact: fact}, false
	if !creates {
		e.box, exists = Boxes.Get(&tx.View, fact.Box)
	}
	switch {
	case creates:
		e.create(requested)
	case !exists:
		return
	case kind == "exec":
		e.exec(id)
	case kind == "transfer":
		e.transfer(id)
	default:
		e.holders()
		e.lifecycle()
	}
	Boxes.Put(tx, e.box.ID, e.box)
}

func (e *evolution) mark() Mark { return Mark{Position: e.fact.Position, Time: e.fact.Time} }

func (e *evolution) create(spec *events.BoxBootRequested) {
	id := e.fact.Box
	e.box = Box{ID: id, Spec: *spec, Incarnation: e.fact.Incarnation, Owner: e.fact.Actor, Created: e.mark(), State: protocol.BoxBooting}
	All.Put(e.tx, state.NumberKey(e.fact.Position), id)
	Live.Put(e.tx, state.NumberKey(e.fact.Position), id)
	if spec.Name != "" {
		names.Put(e.tx, spec.Name, id)
	}
	if !spec.ExpiresAt.IsZero() {
		e.setTimer(rules.Timer{Kind: timerLifetime, Target: id, Due: spec.ExpiresAt})
	}
	e.begin(ActionBoot, maxLifecycleFailures)
}

func (e *evolution) setTimer(timer rules.Timer) {
	timer.Set, timer.Cause = Name, e.fact.Position
	rules.SetTimer(e.tx, timer)
}

func (e *evolution) setLease(kind, target string, leaseMs int64) {
	e.setTimer(rules.Timer{Kind: kind, Target: target, Due: e.fact.Time.Add(rules.Millis(leaseMs)), LeaseMs: leaseMs})
}

func (e *evolution) addAction(action rules.Action) {
	action.Set, action.Box, action.Node = Name, e.box.ID, e.box.Spec.Node
	rules.AddAction(e.tx, action)
}

func (e *evolution) holders() {
	without := func(holder string) []Attachment {
		return slices.DeleteFunc(slices.Clone(e.box.Attachments), func(a Attachment) bool { return a.Holder == holder })
	}
	switch p := e.fact.Payload.(type) {
	case *events.BoxAttached:
		attachment := Attachment{Joined: p.Joined, Position: e.fact.Position, Attachment: protocol.Attachment{
			Holder: p.Holder, Actor: e.fact.Actor, Since: e.fact.Time, LeaseMs: p.LeaseMs, ExpiresAt: p.ExpiresAt,
		}}
		if earlier, renewed := e.box.attachment(p.Holder); renewed {
			attachment.Since = earlier.Since
		}
		e.box.Attachments, e.box.Closing, e.box.Wanted = append(without(p.Holder), attachment), "", !e.box.Ready()
		e.setTimer(rules.Timer{Kind: timerAttachment, Target: attachmentTarget(e.box.ID, p.Holder), Due: p.ExpiresAt, LeaseMs: p.LeaseMs})
	case *events.BoxDetached:
		e.box.Attachments = without(p.Holder)
		rules.ClearTimer(e.tx, timerAttachment, attachmentTarget(e.box.ID, p.Holder))
	case *events.BoxClosed:
		e.box.Closing, e.box.Wanted = p.Then, false
		e.dropPointlessPause()
	case *events.BoxWanted:
		e.box.Wanted = true
	}
}

// dropPointlessPause keeps a box that closed while at rest from being paused the moment that something wakes it.
func (e *evolution) dropPointlessPause() {
	atRest := e.box.Step == 0 && (e.box.State == protocol.BoxPaused || e.box.State == protocol.BoxAsleep)
	if atRest && e.box.Closing == events.TeardownPause {
		e.box.Closing = ""
	}
}

func (e *evolution) lifecycle() {
	switch p := e.fact.Payload.(type) {
	case *events.BoxBooted:
		e.box.Boot, e.box.Notes = p.Boot, p.Notes
		e.arrive(protocol.BoxRunning, nil)
	case *events.BoxBootFailed:
		e.arrive(protocol.BoxBooting, &p.Error)
	case *events.BoxPauseRequested:
		e.begin(ActionPause, maxLifecycleFailures)
	case *events.BoxPaused:
		e.arrive(protocol.BoxPaused, nil)
	case *events.BoxPauseFailed:
		if e.box.Closing == events.TeardownPause {
			e.box.Closing = ""
		}
		e.arrive(protocol.BoxRunning, &p.Error)
	case *events.BoxResumeRequested:
		e.begin(ActionResume, maxLifecycleFailures)
	case *events.BoxResumed:
		e.box.Boot = p.Boot
		e.arrive(protocol.BoxRunning, nil)
	case *events.BoxResumeFailed:
		e.box.Wanted = false
		e.arrive(e.box.State, &p.Error)
	case *events.BoxObserved:
		e.box.Boot = cmp.Or(p.Boot, e.box.Boot)
		e.arrive(protocol.BoxState(p.State), p.Error)
	case *events.BoxRemoveRequested:
		e.leave(protocol.BoxRemoving, p.Reason)
		e.begin(ActionRemove, 0)
	case *events.BoxCleanupRequested:
		e.begin(ActionRemove, 0)
	case *events.BoxCleanedUp:
		e.endStep()
	case *events.BoxRemoved:
		if e.box.EndReason == events.ReasonBootFailed {
			e.end(protocol.BoxFailed)
		} else {
			e.end(protocol.BoxRemoved)
		}
	case *events.BoxGone:
		e.end(protocol.BoxGone)
	}
}

// begin makes this event's action the box's step, in place of any other.
func (e *evolution) begin(kind string, maxFailures int) {
	e.endStep()
	e.box.Step = e.fact.Position
	e.addAction(rules.Action{ID: e.fact.Position, Kind: kind, Subject: e.fact.Subject, MaxFailures: maxFailures})
}

func (e *evolution) endStep() {
	if e.box.Step != 0 {
		rules.DropAction(e.tx, e.box.Step)
	}
	e.box.Step, e.box.Changed = 0, e.fact.Position
}

func (e *evolution) arrive(at protocol.BoxState, failure *events.Failure) {
	e.endStep()
	e.box.State, e.box.Error = at, failure
	e.dropPointlessPause()
	if !e.box.Ready() {
		return
	}
	e.box.Wanted = false
	for _, id := range e.box.Execs {
		if exec, _ := Execs.Get(&e.tx.View, id); exec.Boot == "" {
			Execs.Put(e.tx, id, e.dispatch(exec))
		}
	}
}

func (e *evolution) leave(at protocol.BoxState, reason events.Reason) {
	e.box.State, e.box.EndReason, e.box.Wanted, e.box.Closing = at, reason, false, ""
	rules.ClearTimer(e.tx, timerLifetime, e.box.ID)
}

func (e *evolution) end(at protocol.BoxState) {
	e.leave(at, e.box.EndReason)
	e.endStep()
	e.box.Ended = e.mark()
	Live.Delete(e.tx, state.NumberKey(e.box.Created.Position))
}
