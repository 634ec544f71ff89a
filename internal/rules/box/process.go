package box

import (
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/state"
)

// CheckProcess refuses a request that no state would accept, beyond what CheckExec does.
func CheckProcess(p events.Process) error {
	return checkLabelValue("the tag", p.Tag)
}

// Processes returns the unfinished commands that run as processes, oldest first.
func (b Box) Processes(v *state.View) (running []Exec) {
	for _, id := range b.Execs {
		if exec, _ := Execs.Get(v, id); exec.Request.Process != nil {
			running = append(running, exec)
		}
	}
	return running
}

// UseProcess returns a command and its box, if the actor may follow and steer it.
func UseProcess(v *state.View, actor, id string) (Exec, Box, error) {
	exec, box, err := UseTerminal(v, actor, id)
	if err == nil {
		err = box.requireOwn(access.Of(v, actor), exec.Actor, "command "+id)
	}
	return exec, box, err
}

// Halted refuses a box whose processes are frozen or gone, and so would not answer.
func (b Box) Halted() error {
	switch {
	case b.Leaving():
		return b.EndError()
	case b.State == protocol.BoxPaused || b.State == protocol.BoxAsleep:
		return protocol.Errorf(protocol.CodeUnavailable, "resume it", "box %s is %s", b.label(), b.State)
	}
	return nil
}

// SignalExec records a signal for a command's own process. It is no action, since those may be done twice.
type SignalExec struct {
	Exec   string
	Signal int
}

// Essential implements rules.Essential.
func (SignalExec) Essential() {}

// Decide implements rules.Command.
func (c SignalExec) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	if c.Signal < 1 || c.Signal > maxSignal {
		return rules.Decision{}, invalid("the signal", "give its number on Linux", "must be from 1 to %d, not %d", maxSignal, c.Signal)
	}
	exec, _, err := UseProcess(v, call.Actor, c.Exec)
	if err != nil || exec.Result != nil {
		return rules.Decision{}, err
	}
	return rules.Decision{Events: []rules.NewEvent{aboutExec(exec, &events.ExecSignalled{Signal: c.Signal})}}, nil
}
