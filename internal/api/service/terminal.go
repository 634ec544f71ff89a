package service

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/terminal"
)

const (
	// queryWait is how long a box has to say how many viewers a terminal has.
	queryWait = 2 * time.Second
	// recordingWait is how long it has to hand over a recording that is still being made.
	recordingWait = 10 * time.Second
)

// defaultShell is the box's SHELL, or else the better of the two that it may have.
var defaultShell = []string{"sh", "-c", `exec "${SHELL:-$(command -v bash || echo sh)}"`}

func terminalOps() []Op {
	return []Op{
		define(protocol.OpTerminalOpen, Command, Members, (*Service).OpenTerminal, "Find or start a terminal, which is viewed at "+protocol.RouteTerminalStream),
		define(protocol.OpTerminalList, Query, Readers, (*Service).ListTerminals, "List the terminals that run in a box, with their viewers"),
	}
}

// OpenTerminal implements protocol.OpTerminalOpen.
func (s *Service) OpenTerminal(ctx context.Context, caller Caller, r protocol.TerminalRequest) (none protocol.Terminal, err error) {
	exec := protocol.ExecRequest{Box: r.Box, Args: r.Args, Env: r.Env, Cwd: r.Cwd, User: r.User, TimeoutMs: r.TimeoutMs, Holder: r.Holder, Detach: r.Holder != ""}
	if len(r.Args) == 0 {
		exec.Args = defaultShell
	}
	if err := box.CheckTerminal(r); err != nil {
		return none, err
	}
	open := box.OpenTerminal{StartExec: box.StartExec{ID: ident.New(), Box: r.Box}, New: r.New}
	if open.Request, err = s.admitExec(ctx, caller, exec); err != nil {
		return none, err
	}
	open.Request.Terminal = &events.Terminal{Name: r.Name, Cols: r.Cols, Rows: r.Rows, Shell: len(r.Args) == 0, Record: r.Record}
	if r.Name == "" && len(r.Args) > 0 && !r.New {
		// A refusal is for the command to give, which may be a repeat.
		running, _, _ := s.runningTerminals(ctx, caller, r.Box)
		if i := slices.IndexFunc(running, func(t protocol.Terminal) bool { return slices.Equal(t.Args, r.Args) }); i >= 0 {
			open.Alike = running[i].Name
		}
	}
	return submit[protocol.Terminal](ctx, s, caller, change{protocol.OpTerminalOpen, r, true, open})
}

func (s *Service) runningTerminals(ctx context.Context, caller Caller, ref string) (running []protocol.Terminal, paused bool, err error) {
	var lines []*events.Sealed
	err = s.Engine.Read(ctx, func(v *state.View) error {
		row, err := box.Reach(v, caller.Actor, ref, box.MayShow)
		if err != nil {
			return err
		}
		paused = row.State == protocol.BoxPaused
		running, lines = []protocol.Terminal{}, nil
		reader := box.ReaderFor(v, caller.Actor)
		for _, exec := range row.Terminals(v) {
			var line *events.Sealed
			if reader.Unseals(exec.Box, exec.Actor) {
				line = &exec.Request.Command
			}
			running, lines = append(running, exec.DescribeTerminal()), append(lines, line)
		}
		return nil
	})
	// Outside the read, since a key may have to be fetched.
	for i, unsealed := 0, 0; i < len(lines) && unsealed < maxPageUnsealed; i++ {
		var line events.CommandLine
		if lines[i] != nil && s.Vault.UnsealJSON(lines[i], &line) == nil {
			running[i].Args, unsealed = line.Args, unsealed+lines[i].Size
		}
	}
	return running, paused, err
}

// ListTerminals implements protocol.OpTerminalList. It wakes nothing.
func (s *Service) ListTerminals(ctx context.Context, caller Caller, r protocol.BoxRequest) (protocol.Terminals, error) {
	running, paused, err := s.runningTerminals(ctx, caller, r.Box)
	if paused { // and so would not answer
		return protocol.Terminals{Terminals: running}, err
	}
	var asking sync.WaitGroup
	for i := range running {
		asking.Go(func() {
			if audience, err := s.audience(ctx, running[i].Exec); err == nil {
				running[i].Viewers, running[i].RemoteViewers = &audience.Viewers, &audience.Remote
			}
		})
	}
	asking.Wait()
	return protocol.Terminals{Terminals: running}, err
}

func (s *Service) audience(ctx context.Context, exec string) (none terminal.Audience, _ error) {
	ctx, cancel := context.WithTimeout(ctx, queryWait)
	defer cancel()
	guest, err := s.Boxes.Terminal(ctx, exec)
	if err != nil {
		return none, err
	}
	context.AfterFunc(ctx, func() { _ = guest.Close() })
	if err := (terminal.Greeting{Flags: terminal.QueryOnly}).Send(guest); err != nil {
		return none, err
	}
	frame, err := terminal.Read(guest)
	if err != nil || frame.Type != terminal.Status {
		return none, terminal.ErrMalformed
	}
	return terminal.ParseAudience(frame.Payload)
}

// FindTerminal returns the id of a terminal's command, if the caller may view it. It is for a door to call before it
// changes protocol.
func (s *Service) FindTerminal(ctx context.Context, caller Caller, boxRef, ref string) (id string, err error) {
	err = s.Engine.Read(ctx, func(v *state.View) error {
		row, err := box.Reach(v, caller.Actor, boxRef, box.MayExec)
		if err != nil {
			return err
		}
		exec, err := row.FindTerminal(v, ref)
		id = exec.ID
		return err
	})
	return id, err
}

// WriteRecording writes a terminal's recording as asciicast v2: all of it, or while the command runs, what there is so far.
func (s *Service) WriteRecording(ctx context.Context, caller Caller, boxRef, ref string, w io.Writer) error {
	var exec box.Exec
	err := s.Engine.Read(ctx, func(v *state.View) error {
		row, err := box.Reach(v, caller.Actor, boxRef, box.MayShow)
		if err == nil {
			exec, err = row.FindTerminal(v, ref)
		}
		if err == nil && !box.ReaderFor(v, caller.Actor).Unseals(exec.Box, exec.Actor) {
			return protocol.Errorf(protocol.CodeForbidden, "the box's owner can allow that with `berth share --actions logs`",
				"%s may not read the output of %s in that box", caller.Actor, exec.Actor)
		}
		return err
	})
	if err != nil {
		return err
	}
	recording, err := s.recording(ctx, exec)
	if err != nil {
		return err
	}
	return terminal.WriteAsciicast(w, recording, terminal.Size{Cols: exec.Request.Terminal.Cols, Rows: exec.Request.Terminal.Rows}, exec.Requested.Time)
}

func (s *Service) recording(ctx context.Context, exec box.Exec) ([]byte, error) {
	switch asked := exec.Request.Terminal; {
	case !asked.Record:
		return nil, protocol.Errorf(protocol.CodeInvalidRequest, "start the next with --record; `berth logs` has the start of this one's output", "terminal %s was not recorded", asked.Name)
	case exec.Result != nil && exec.Result.Recording == nil:
		return nil, protocol.Errorf(protocol.CodeContentErased, "end a recorded terminal before its box is removed or put to sleep",
			"the recording of terminal %s was not kept, since its command never ran or was cut off", asked.Name)
	case exec.Result != nil:
		return s.Vault.Unseal(*exec.Result.Recording)
	}
	ctx, cancel := context.WithTimeout(ctx, recordingWait)
	defer cancel()
	recording, err := s.Boxes.Recording(ctx, exec.ID)
	if err != nil {
		return nil, protocol.Errorf(protocol.CodeUnavailable, "try again, with the box running", "the box did not hand over the recording: %v", err)
	}
	return recording, nil
}
