package service

import (
	"context"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

// Exec implements protocol.OpExecGet.
func (s *Service) Exec(ctx context.Context, caller Caller, r protocol.ExecQuery) (protocol.Exec, error) {
	var row box.Exec
	var unseals bool
	err := s.Engine.Read(ctx, func(v *state.View) (err error) {
		row, _, err = box.ReachExec(v, caller.Actor, r.Exec)
		unseals = box.ReaderFor(v, caller.Actor).Unseals(row.Box, row.Actor)
		return err
	})
	if err == nil && r.Wait {
		row, err = s.awaitExec(ctx, row.ID)
	}
	if err != nil {
		return protocol.Exec{}, err
	}
	if !unseals {
		return withheld(row), nil
	}
	exec, err := s.withOutput(row)
	s.addCommandLine(&exec, row)
	return exec, err
}

// withheld describes a command to someone who may know how it ended, but not what it was or wrote.
func withheld(row box.Exec) protocol.Exec {
	exec := row.Describe()
	exec.Stdout.Truncated, exec.Stderr.Truncated = exec.Stdout.Size > 0, exec.Stderr.Size > 0
	return exec
}

func (s *Service) addCommandLine(exec *protocol.Exec, row box.Exec) {
	var line events.CommandLine
	err := s.Vault.UnsealJSON(&row.Request.Command, &line)
	exec.Erased = err != nil && protocol.CodeOf(err) != protocol.CodeUnavailable
	exec.Args, exec.Cwd = line.Args, line.Cwd
}

// ListExecs implements protocol.OpExecList.
func (s *Service) ListExecs(ctx context.Context, caller Caller, r protocol.ExecListRequest) (page protocol.ExecPage, err error) {
	row, err := s.reach(ctx, caller, r.Box, box.MayShow)
	if err != nil {
		return page, err
	}
	requests, err := s.Engine.History(ctx, engine.Filter{After: r.After, Box: row.ID, Type: new(events.ExecRequested).EventType(), Limit: maxPageEvents})
	if err != nil {
		return page, err
	}
	err = s.Engine.ReadLocal(ctx, func(v *state.View) error {
		page = protocol.ExecPage{Execs: []protocol.Exec{}, Box: row.ID}
		if requests.More {
			page.Next = requests.Through
		}
		reader, size := box.ReaderFor(v, caller.Actor), 0
		for _, request := range requests.Events {
			if size > maxPageUnsealed {
				page.Next = request.Position - 1
				break
			}
			found, known := box.Execs.Get(v, strings.TrimPrefix(request.Subject, box.ExecSubject("")))
			if !known {
				continue // its box was lost in a repair
			}
			exec := found.Describe()
			if reader.Unseals(found.Box, found.Actor) {
				s.addCommandLine(&exec, found)
				size += found.Request.Command.Size
			}
			page.Execs = append(page.Execs, exec)
		}
		return nil
	})
	return page, err
}
