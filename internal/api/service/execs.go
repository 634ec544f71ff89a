package service

import (
	"context"
	"fmt"
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/scrub"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/vault"
)

// RunExec implements protocol.OpExecRun. The command goes on if the caller leaves, and a repeat waits for the same one.
func (s *Service) RunExec(ctx context.Context, caller Caller, r protocol.ExecRequest) (protocol.Exec, error) {
	if r.StreamedInput {
		return protocol.Exec{}, protocol.Errorf(protocol.CodeInvalidRequest, "give input in the request, or use "+protocol.OpExecStart,
			"%s has no stream to take input from", protocol.OpExecRun)
	}
	started, err := s.requestExec(ctx, caller, protocol.OpExecRun, r, 0)
	if err != nil {
		return started, err
	}
	row, err := s.awaitExec(ctx, started.ID)
	if err != nil {
		return started, err
	}
	return s.withOutput(row)
}

// StartExec implements protocol.OpExecStart.
func (s *Service) StartExec(ctx context.Context, caller Caller, r protocol.ExecRequest) (protocol.Exec, error) {
	return s.requestExec(ctx, caller, protocol.OpExecStart, r, box.StreamLease.Milliseconds())
}

func (s *Service) requestExec(ctx context.Context, caller Caller, op string, r protocol.ExecRequest, leaseMs int64) (protocol.Exec, error) {
	requested, err := s.admitExec(ctx, caller, r)
	if err != nil {
		return protocol.Exec{}, err
	}
	requested.LeaseMs = leaseMs
	return submit[protocol.Exec](ctx, s, caller, change{op, r, true, box.StartExec{ID: ident.New(), Box: r.Box, Request: requested}})
}

// admitExec checks a request and seals it.
func (s *Service) admitExec(ctx context.Context, caller Caller, r protocol.ExecRequest) (events.ExecRequested, error) {
	if err := box.CheckExec(r); err != nil {
		return events.ExecRequested{}, err
	}
	if err := s.admitBlobs(ctx, caller, r); err != nil {
		return events.ExecRequested{}, err
	}
	return s.sealExec(caller, r)
}

// admitBlobs refuses early a request that is large enough to be sealed into blobs, which a refusal would leave behind.
func (s *Service) admitBlobs(ctx context.Context, caller Caller, r protocol.ExecRequest) error {
	size := len(r.Input)
	for _, text := range slices.Concat(r.Args, r.Env) {
		size += len(text)
	}
	if size <= vault.InlineLimit {
		return nil
	}
	_, err := engine.Do[any](ctx, s.Engine, engine.Request{Actor: caller.Actor, Command: box.AdmitExec{Box: r.Box}})
	return err
}

func (s *Service) sealExec(caller Caller, r protocol.ExecRequest) (requested events.ExecRequested, err error) {
	requested = events.ExecRequested{User: r.User, TimeoutMs: r.TimeoutMs, StreamedInput: r.StreamedInput, Holder: r.Holder, Detach: r.Detach}
	if requested.Command, err = s.Vault.SealJSON(caller.Actor, vault.Commands, events.CommandLine{Args: r.Args, Cwd: r.Cwd}); err != nil {
		return requested, err
	}
	if requested.Env, err = s.sealEnv(caller, r.Env); err != nil || len(r.Input) == 0 {
		return requested, err
	}
	input, err := s.Vault.Seal(caller.Actor, vault.Commands, r.Input)
	requested.Input = &input
	return requested, err
}

// CancelExec implements protocol.OpExecCancel.
func (s *Service) CancelExec(ctx context.Context, caller Caller, r protocol.CancelExecRequest) (protocol.Exec, error) {
	return submit[protocol.Exec](ctx, s, caller, change{op: protocol.OpExecCancel, request: r, command: box.CancelExec(r)})
}

func (s *Service) awaitExec(ctx context.Context, id string) (row box.Exec, err error) {
	err = s.Engine.AwaitGlance(ctx, box.ExecSubject(id), engine.AnyType, func(v *state.View) (bool, error) {
		row, _ = box.Execs.Get(v, id)
		return row.Result != nil, nil
	})
	return row, err
}

// describeExec adds what the stored error must not hold: the program that could not be started.
func (s *Service) describeExec(row box.Exec) protocol.Exec {
	exec := row.Describe()
	if exec.Error == nil || exec.Error.Code != protocol.CodeCommandNotFound && exec.Error.Code != protocol.CodeCommandNotRunnable {
		return exec
	}
	var line events.CommandLine
	if s.Vault.UnsealJSON(&row.Request.Command, &line) != nil || len(line.Args) == 0 {
		return exec
	}
	what := fmt.Sprintf("%q", scrub.Shorten(line.Args[0], scrub.MaxCommand))
	if line.Cwd != "" {
		what += fmt.Sprintf(" in %q", scrub.Shorten(line.Cwd, scrub.MaxCommand))
	}
	exec.Error.Message = fmt.Sprintf("cannot start %s: %s", what, exec.Error.Message)
	return exec
}

func (s *Service) withOutput(row box.Exec) (exec protocol.Exec, err error) {
	if exec = s.describeExec(row); row.Result == nil {
		return exec, nil
	}
	if exec.Stdout, err = s.captured(row.Result.Stdout); err != nil {
		return exec, err
	}
	exec.Stderr, err = s.captured(row.Result.Stderr)
	return exec, err
}

func (s *Service) captured(summary events.StreamSummary) (protocol.Output, error) {
	output, err := s.Vault.Captured(summary)
	if protocol.CodeOf(err) == protocol.CodeContentErased {
		output.Erased = true
		return output, nil // how the command ended can still be told
	}
	return output, err
}
