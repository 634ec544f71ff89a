package box

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/state"
)

const (
	defaultCols, defaultRows = 80, 24
	// maxConnections leaves room beside a terminal's viewers for those that a crash has left to their leases.
	maxConnections = 128
)

// lastTerminals has the exec of the latest terminal to bear each name in a box, and under no name the box's latest.
var lastTerminals = state.NewTable[string]("terminal-name")

func terminalKey(box, name string) string { return box + "/" + name }

// Connection is someone's way into a terminal.
type Connection struct {
	ID      string `json:"id"`
	Actor   string `json:"actor"`
	Control bool   `json:"control,omitzero"`
}

// CheckTerminal refuses a request that no state would accept, beyond what CheckExec does.
func CheckTerminal(r protocol.TerminalRequest) error {
	if min(r.Cols, r.Rows) < 0 || max(r.Cols, r.Rows) > math.MaxInt16 {
		return invalid("the size", "leave it out for 80 by 24", "must have 1 to %d columns and rows, not %d and %d", math.MaxInt16, r.Cols, r.Rows)
	}
	if r.Holder != "" && !r.New {
		return invalid("the holder", "ask for a new one", "cannot be tied to a terminal that may be running already")
	}
	return CheckName(r.Name)
}

// Terminals returns the commands that run in terminals, oldest first.
func (b Box) Terminals(v *state.View) (running []Exec) {
	for _, id := range b.Execs {
		if exec, _ := Execs.Get(v, id); exec.Request.Terminal != nil {
			running = append(running, exec)
		}
	}
	return running
}

func terminalNamed(terminals []Exec, name string) (Exec, bool) {
	i := slices.IndexFunc(terminals, func(exec Exec) bool { return exec.Request.Terminal.Name == name })
	if i < 0 {
		return Exec{}, false
	}
	return terminals[i], true
}

func (b Box) onlyTerminal(running []Exec) (Exec, error) {
	if len(running) == 1 {
		return running[0], nil
	}
	names := make([]string, len(running))
	for i, exec := range running {
		names[i] = exec.Request.Terminal.Name
	}
	return Exec{}, invalid("box "+b.label(), "name one; `berth terminals "+b.label()+"` shows what each runs", "has %d terminals: %.300s", len(running), strings.Join(names, ", "))
}

// FindTerminal takes the id of a terminal's command, or a name, which means the latest to bear it. No name means the only
// one that runs, or else the box's latest.
func (b Box) FindTerminal(v *state.View, ref string) (Exec, error) {
	if running := b.Terminals(v); ref == "" && len(running) > 0 {
		return b.onlyTerminal(running)
	}
	latest, _ := lastTerminals.Get(v, terminalKey(b.ID, ref))
	for _, id := range []string{ref, latest} {
		if exec, _ := Execs.Get(v, id); exec.Box == b.ID && exec.Request.Terminal != nil {
			return exec, nil
		}
	}
	missing := "no terminal"
	if ref != "" {
		missing += " named " + strconv.Quote(ref[:min(len(ref), maxNameLength)])
	}
	return Exec{}, protocol.Errorf(protocol.CodeExecNotFound, "`berth terminals "+b.label()+"` lists those that run, and `berth term` starts one", "box %s has had %s", b.label(), missing)
}

// OpenTerminal answers with a terminal that runs, or else starts one. Its request has passed CheckTerminal.
type OpenTerminal struct {
	StartExec
	New bool
	// Alike names a terminal that is known to run the same command.
	Alike string
}

// Decide implements rules.Command.
func (c OpenTerminal) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	box, err := reachPresent(v, call.Actor, c.Box, MayExec)
	if err != nil {
		return rules.Decision{}, err
	}
	wanted, running := *c.Request.Terminal, box.Terminals(v)
	found, exists := terminalNamed(running, cmp.Or(wanted.Name, c.Alike))
	if wanted.Name == "" && wanted.Shell && !c.New && len(running) > 0 {
		if found, err = box.onlyTerminal(running); err != nil {
			return rules.Decision{}, err
		}
		exists = true
	}
	switch {
	case exists && c.New:
		return rules.Decision{}, protocol.Errorf(protocol.CodeNameInUse, "choose another name, or none", "box %s already has a terminal named %s", box.label(), wanted.Name)
	case exists && wanted.Record && !found.Request.Terminal.Record:
		return rules.Decision{}, invalid("terminal "+found.Request.Terminal.Name, "join it without --record, or start one with another name", "is running, and was not started with a recording")
	case exists:
		return rules.Decision{Answer: answerTerminal(found.ID)}, nil
	}
	for n := 1; wanted.Name == ""; n++ {
		if _, taken := terminalNamed(running, strconv.Itoa(n)); !taken {
			wanted.Name = strconv.Itoa(n)
		}
	}
	wanted.Cols, wanted.Rows = cmp.Or(wanted.Cols, defaultCols), cmp.Or(wanted.Rows, defaultRows)
	c.Request.Terminal = &wanted
	decision, err := c.StartExec.Decide(v, call)
	decision.Answer = answerTerminal(c.ID)
	return decision, err
}

// DescribeTerminal returns what the ledger knows of a command's terminal.
func (e Exec) DescribeTerminal() protocol.Terminal {
	asked := e.Request.Terminal
	return protocol.Terminal{
		Name: asked.Name, Exec: e.ID, Box: e.Box, Actor: e.Actor, Shell: asked.Shell, Recorded: asked.Record, RequestedAt: e.Requested.Time, Watchers: e.watchers(),
	}
}

func (e Exec) watchers() []string {
	actors := []string{}
	for _, connection := range e.Connections {
		if !connection.Control {
			actors = append(actors, connection.Actor)
		}
	}
	return actors
}

func answerTerminal(id string) func(*state.View) any {
	return func(v *state.View) any {
		exec, _ := Execs.Get(v, id)
		return exec.DescribeTerminal()
	}
}

// UseTerminal returns a terminal and its box, if the actor may view it and type into it.
func UseTerminal(v *state.View, actor, id string) (Exec, Box, error) {
	exec, box, err := ReachExec(v, actor, id)
	if err == nil {
		err = box.require(access.Of(v, actor), MayExec)
	}
	return exec, box, err
}

// wakeFor wakes a box that has frozen a terminal's command.
func wakeFor(exec Exec, box Box) []rules.NewEvent {
	if exec.Result != nil || box.Ready() || box.State == protocol.BoxBooting || box.Want != "" {
		return nil
	}
	return about(box.ID, &events.BoxWanted{State: events.PowerRunning})
}

// JoinTerminal records a connection to a terminal, and wakes the box. It answers with the Exec as it was before.
type JoinTerminal struct {
	Exec, Connection string
	Control          bool
}

// Essential implements rules.Essential, since a terminal is a way to free a full disk.
func (JoinTerminal) Essential() {}

// Decide implements rules.Command.
func (c JoinTerminal) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	exec, box, err := UseTerminal(v, call.Actor, c.Exec)
	decision := rules.Decision{Answer: func(*state.View) any { return exec }}
	switch {
	case err != nil || exec.Result != nil:
		return decision, err
	case len(exec.Connections) >= maxConnections:
		return decision, limitReached(box, "connections to that terminal", maxConnections)
	}
	joined := &events.TerminalJoined{Connection: c.Connection, Control: c.Control, LeaseMs: StreamLease.Milliseconds()}
	decision.Events = append([]rules.NewEvent{aboutExec(exec, joined)}, wakeFor(exec, box)...)
	return decision, nil
}

// TouchTerminal wakes the box for someone who types into a terminal, or with Restart asks for its command to start again.
type TouchTerminal struct {
	Exec    string
	Restart bool
}

// Essential implements rules.Essential.
func (TouchTerminal) Essential() {}

// Decide implements rules.Command.
func (c TouchTerminal) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	exec, box, err := UseTerminal(v, call.Actor, c.Exec)
	if err != nil {
		return rules.Decision{}, err
	}
	newEvents := wakeFor(exec, box)
	if c.Restart && exec.Result == nil {
		newEvents = append(newEvents, aboutExec(exec, &events.TerminalRestarted{}))
	}
	return rules.Decision{Events: newEvents}, nil
}

// LeaveTerminal records the end of a connection, unless its lease has.
type LeaveTerminal struct {
	Exec string
	Left events.TerminalLeft
}

// Essential implements rules.Essential.
func (LeaveTerminal) Essential() {}

// Decide implements rules.Command.
func (c LeaveTerminal) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	if exec, _ := Execs.Get(v, c.Exec); exec.Connected(c.Left.Connection) {
		return rules.Decision{Events: []rules.NewEvent{aboutExec(exec, &c.Left)}}, nil
	}
	return rules.Decision{}, nil
}

// Connected reports whether the ledger has that connection to the command's terminal.
func (e Exec) Connected(id string) bool {
	return slices.ContainsFunc(e.Connections, func(connection Connection) bool { return connection.ID == id })
}

// TerminalHeartbeat says that a connection to a terminal has been heard from.
type TerminalHeartbeat struct{ Exec, Connection string }

// Essential implements rules.Essential.
func (TerminalHeartbeat) Essential() {}

// Decide implements rules.Command.
func (c TerminalHeartbeat) Decide(*state.View, rules.Call) (rules.Decision, error) {
	return rules.Decision{Heartbeats: []string{rules.TimerKey(timerConnection, connectionTarget(c.Exec, c.Connection))}}, nil
}

func connectionTarget(exec, connection string) string { return exec + "/" + connection }

// hangUpShells ends those that are all that is left in a box which is to be destroyed, so that their output is kept.
func hangUpShells(v *state.View, box Box) (newEvents []rules.NewEvent) {
	if box.Closing != events.TeardownDestroy || box.Busy() {
		return nil
	}
	for _, id := range box.Resting {
		exec, _ := Execs.Get(v, id)
		newEvents = append(newEvents, cancel(exec, events.ExecCancelRequested{Reason: events.ReasonClosed, Signal: sighup})...)
	}
	return newEvents
}
