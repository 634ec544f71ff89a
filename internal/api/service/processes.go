package service

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/workers/provider"
)

const (
	// listWait is how long a box has to name its processes.
	listWait = 30 * time.Second
	sigkill  = 9
)

// Process is a command that runs whether or not anybody follows it.
type Process struct {
	events.Process
	Exec string
	PID  int

	box  box.Box
	exec box.Exec
}

// RunProcess starts a command and follows it from its first byte. It goes on if the caller leaves.
func (s *Service) RunProcess(ctx context.Context, caller Caller, r protocol.ExecRequest, how events.Process, to Follower) (protocol.Exec, error) {
	if err := box.CheckProcess(how); err != nil {
		return protocol.Exec{}, err
	}
	requested, err := s.admitExec(ctx, caller, r)
	if err != nil {
		return protocol.Exec{}, err
	}
	requested.Process = &how
	started, err := submit[protocol.Exec](ctx, s, caller, change{protocol.OpExecStart, r, true, box.StartExec{ID: ident.New(), Box: r.Box, Request: requested}})
	if err != nil {
		return started, err
	}
	return s.follow(ctx, caller, started.Box, Process{Process: how, Exec: started.ID}, true, to)
}

// FollowProcess passes on what a process writes from now on, and returns its result once that is in the log.
func (s *Service) FollowProcess(ctx context.Context, caller Caller, p Process, to Follower) (protocol.Exec, error) {
	return s.follow(ctx, caller, p.box.ID, p, false, to)
}

// Processes lists those in a running box that the caller may follow and steer, oldest first.
func (s *Service) Processes(ctx context.Context, caller Caller, ref string) (running []Process, err error) {
	var row box.Box
	err = s.Engine.Read(ctx, func(v *state.View) (err error) {
		if row, err = box.Reach(v, caller.Actor, ref, box.MayExec); err != nil {
			return err
		}
		running = nil
		for _, exec := range row.Processes(v) {
			if _, _, err := box.UseProcess(v, caller.Actor, exec.ID); err == nil {
				running = append(running, Process{Process: *exec.Request.Process, Exec: exec.ID, box: row, exec: exec})
			}
		}
		return row.Halted()
	})
	if err != nil || len(running) == 0 {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, listWait)
	defer cancel()
	err = s.withProcesses(ctx, row, func(ctx context.Context, guest provider.Processes) error {
		pids, err := guest.PIDs(ctx)
		for i := range running {
			running[i].PID = pids[running[i].Exec]
		}
		return err
	})
	return slices.DeleteFunc(running, func(p Process) bool { return p.PID == 0 }), err
}

// CommandOf returns what a process was started with, as far as that has not been erased. Only its actor gets its variables.
func (s *Service) CommandOf(caller Caller, p Process) (line events.CommandLine, env []string) {
	_ = s.Vault.UnsealJSON(&p.exec.Request.Command, &line)
	if caller.Actor == p.exec.Actor {
		_ = s.Vault.UnsealJSON(p.exec.Request.Env, &env)
	}
	return line, env
}

// SteerProcess sends input, its end or a size to a process from the caller's own list. Like a stream's input, these flow
// beside the log.
func (s *Service) SteerProcess(ctx context.Context, p Process, how provider.Steering) error {
	return s.withProcesses(ctx, p.box, func(ctx context.Context, guest provider.Processes) error {
		for rest := how.Input; ; {
			n := min(len(rest), protocol.MaxFrameData)
			how.Input, rest = rest[:n], rest[n:]
			if err := guest.Steer(ctx, p.Exec, how); err != nil || len(rest) == 0 {
				return err
			}
		}
	})
}

// SignalProcess signals a command's own process. SIGKILL instead ends all its descendants too, and waits for that.
func (s *Service) SignalProcess(ctx context.Context, caller Caller, p Process, signal int) error {
	if signal != sigkill {
		if _, err := engine.Do[any](ctx, s.Engine, engine.Request{Actor: caller.Actor, Command: box.SignalExec{Exec: p.Exec, Signal: signal}}); err != nil {
			return err
		}
		return s.SteerProcess(ctx, p, provider.Steering{Signal: signal})
	}
	if _, err := s.CancelExec(ctx, caller, protocol.CancelExecRequest{Exec: p.Exec, Signal: signal}); err != nil {
		return err
	}
	return forAWhile(ctx, func(ctx context.Context) error {
		_, err := s.awaitExec(ctx, p.Exec)
		return err
	})
}

// withProcesses gives up when the box is paused meanwhile.
func (s *Service) withProcesses(ctx context.Context, row box.Box, use func(context.Context, provider.Processes) error) error {
	answers := func(v *state.View) error {
		now, _ := box.Boxes.Get(v, row.ID)
		return now.Halted()
	}
	err := s.watching(ctx, engine.BoxScope(row.ID), answers, func(ctx context.Context) error {
		return s.Boxes.WithProcesses(ctx, row, func(guest provider.Processes) error { return use(ctx, guest) })
	})
	switch {
	case errors.Is(err, provider.ErrNoExec):
		return protocol.Errorf(protocol.CodeExecNotFound, "start it again", "the process has ended")
	case err != nil && protocol.CodeOf(err) == "" && ctx.Err() == nil:
		return protocol.Errorf(protocol.CodeUnavailable, "see whether the box still runs, and try again", "the box does not answer: %v", err)
	}
	return err
}
