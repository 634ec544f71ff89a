package box

import (
	"cmp"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/retention"
	"github.com/berthworks/berth/internal/state"
)

// Linux's numbers, which are those of every box whatever the server runs on.
const (
	sighup  = 1
	sigkill = 9
	sigterm = 15
)

func aboutExec(exec Exec, payload events.Payload) rules.NewEvent {
	return rules.NewEvent{Subject: ExecSubject(exec.ID), Box: exec.Box, Payload: payload}
}

// StartExec asks for a command to be run, and wakes the box. It takes no attachment. Its request has passed CheckExec.
type StartExec struct {
	ID      string
	Box     string
	Request events.ExecRequested // without Node
}

// Decide implements rules.Command.
func (c StartExec) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	box, err := reachPresent(v, call.Actor, c.Box, MayExec)
	if err != nil {
		return rules.Decision{}, err
	}
	if box.Spec.ReadOnly {
		return rules.Decision{}, readOnly(box)
	}
	if most := box.Spec.TimeoutMs; most != 0 && c.Request.TimeoutMs > most {
		return rules.Decision{}, invalid("the time-out", "ask for less, or leave it out", "is longer than the %v that box %s allows a command", rules.Millis(most), box.label())
	}
	if len(box.Execs) >= maxExecs {
		return rules.Decision{}, limitReached(box, "running commands", maxExecs)
	}
	if c.Request.Holder != "" {
		if err := box.requireAttachment(access.Of(v, call.Actor), c.Request.Holder); err != nil {
			return rules.Decision{}, err
		}
	}
	if err := retention.CheckKeys(v, &c.Request.Command, c.Request.Env, c.Request.Input); err != nil {
		return rules.Decision{}, err
	}
	c.Request.Node, c.Request.TimeoutMs = box.Spec.Node, cmp.Or(c.Request.TimeoutMs, box.Spec.TimeoutMs)
	c.Request.User = unlessRoot(cmp.Or(c.Request.User, box.Spec.User))
	return rules.Decision{Events: []rules.NewEvent{aboutExec(Exec{ID: c.ID, Box: box.ID}, &c.Request)}, Answer: answerExec(c.ID)}, nil
}

func unlessRoot(user string) string {
	if user == protocol.RootUser {
		return ""
	}
	return user
}

// CancelExec ends a command and all its descendants. One that has finished is left as it is.
type CancelExec protocol.CancelExecRequest

// Essential implements rules.Essential.
func (CancelExec) Essential() {}

// Decide implements rules.Command.
func (c CancelExec) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	if c.Signal < 0 || c.Signal > maxSignal {
		return rules.Decision{}, invalid("the signal", "leave it out for SIGTERM", "must be from 1 to %d, not %d", maxSignal, c.Signal)
	}
	exec, err := ControlExec(v, call.Actor, c.Exec)
	if err != nil {
		return rules.Decision{}, err
	}
	how := events.ExecCancelRequested{Reason: events.ReasonRequested, Signal: cmp.Or(c.Signal, sigterm), Abandon: c.Abandon}
	return rules.Decision{Events: cancel(exec, how), Answer: answerExec(exec.ID)}, nil
}

func cancel(exec Exec, how events.ExecCancelRequested) []rules.NewEvent {
	if exec.Result != nil {
		return nil
	}
	if exec.Cancel != nil {
		if how.Abandon = how.Abandon || exec.Cancel.Abandon; how == *exec.Cancel {
			return nil
		}
	}
	newEvents := []rules.NewEvent{aboutExec(exec, &how)}
	if exec.Boot == "" { // no guest has heard of it
		newEvents = append(newEvents, aboutExec(exec, &events.ExecFinished{Signal: how.Signal}))
	}
	return newEvents
}

func cancelAbandoned(exec Exec) []rules.NewEvent {
	return cancel(exec, events.ExecCancelRequested{Reason: events.ReasonLeaseExpired, Signal: sigterm, Abandon: true})
}

// ExecHeartbeat says that a client is connected to an exec's stream, which also speaks for the exec's holder.
type ExecHeartbeat struct{ Exec string }

// Essential implements rules.Essential.
func (ExecHeartbeat) Essential() {}

// Decide implements rules.Command.
func (c ExecHeartbeat) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	exec, err := ControlExec(v, call.Actor, c.Exec)
	if err != nil {
		return rules.Decision{}, err
	}
	return rules.Decision{Heartbeats: []string{
		rules.TimerKey(timerExec, exec.ID), rules.TimerKey(timerAttachment, attachmentTarget(exec.Box, exec.Request.Holder)),
	}}, nil
}

func outcomeUnknown(why string) *events.ExecFinished {
	return &events.ExecFinished{Error: rules.FailureOf(protocol.Errorf(protocol.CodeExecOutcomeUnknown,
		"berth never runs a command twice: look in the box to see what it did before you run it again",
		"the command may have run in full, in part or not at all: %s", why))}
}

func interruptedBySleep() *events.Failure {
	return rules.FailureOf(protocol.Errorf(protocol.CodeExecInterrupted, "look in the box to see what it did before you run it again",
		"the box was put to sleep or restarted while the command was under way"))
}

func readOnly(box Box) error {
	return protocol.Errorf(protocol.CodeReadOnly, "files can still be copied out; for more, boot a box without read_only", "box %s takes no commands and no writes", box.label())
}

// AdmitExec decides nothing. It is refused when the disk is low or the actor has no such box.
type AdmitExec protocol.BoxRequest

// Decide implements rules.Command.
func (c AdmitExec) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	_, err := Reach(v, call.Actor, c.Box, MayExec)
	return rules.Decision{}, err
}
