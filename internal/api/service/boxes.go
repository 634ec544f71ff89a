package service

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/berthworks/berth/engine"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/vault"
	"github.com/berthworks/berth/projections"
)

const (
	defaultProvider = "local"
	// teardownWait is how long a caller is kept waiting for a box to pause or go. Berth goes on trying after that.
	teardownWait = 30 * time.Second
)

// Boot implements protocol.OpBoxBoot.
func (s *Service) Boot(ctx context.Context, caller Caller, r protocol.BootRequest) (protocol.Box, error) {
	r.Provider = cmp.Or(r.Provider, defaultProvider)
	if err := cmp.Or(box.CheckBoot(r), s.Boxes.Admit(r.Provider)); err != nil {
		return protocol.Box{}, err
	}
	command := box.Boot{Request: r, ID: ident.New(), Node: s.Node}
	command.Request.Env = nil
	var err error
	if command.Env, err = s.sealEnv(caller, r.Env); err != nil {
		return protocol.Box{}, err
	}
	answer, err := submit[protocol.Box](ctx, s, caller, change{protocol.OpBoxBoot, r, len(r.Env) > 0, command})
	if r.NoWait {
		return answer, err
	}
	if err != nil || answer.State != protocol.BoxBooting {
		return s.onceAwake(ctx, answer, err)
	}
	if r.Holder != "" { // who cannot send heartbeats before it knows the box
		defer s.keepAlive(ctx, caller, box.Heartbeat{Box: answer.ID, Holder: r.Holder})()
	}
	row, err := s.awaitBox(ctx, answer.ID, func(b box.Box) bool { return b.State != protocol.BoxBooting })
	if err != nil || row.Boot != "" {
		return row.Describe(), err
	}
	if row.EndReason != events.ReasonBootFailed {
		return protocol.Box{}, row.EndError()
	}
	_, err = s.awaitTeardown(ctx, row.ID)
	return protocol.Box{}, cmp.Or(err, error(rules.ErrorOf(row.Error)))
}

func (s *Service) sealEnv(caller Caller, env []string) (*events.Sealed, error) {
	if len(env) == 0 {
		return nil, nil
	}
	sealed, err := s.Vault.SealJSON(caller.Actor, vault.Commands, env)
	return &sealed, err
}

// Attach implements protocol.OpBoxAttach.
func (s *Service) Attach(ctx context.Context, caller Caller, r protocol.AttachRequest) (protocol.Box, error) {
	answer, err := submit[protocol.Box](ctx, s, caller, change{op: protocol.OpBoxAttach, request: r, command: box.Attach(r)})
	return s.onceAwake(ctx, answer, err)
}

// onceAwake holds back the answer to a command that wakes a box until it has.
func (s *Service) onceAwake(ctx context.Context, answer protocol.Box, err error) (protocol.Box, error) {
	if err != nil || answer.State == protocol.BoxRunning {
		return answer, err
	}
	row, err := s.awaitAwake(ctx, answer.ID)
	return row.Describe(), err
}

func (s *Service) awaitAwake(ctx context.Context, id string) (box.Box, error) {
	row, err := s.awaitBox(ctx, id, func(b box.Box) bool { return b.Leaving() || b.Step == 0 })
	switch {
	case err != nil:
		return row, err
	case row.Leaving():
		return row, row.EndError()
	case !row.Ready() && row.Error != nil:
		return row, rules.ErrorOf(row.Error)
	}
	return row, nil
}

func (s *Service) awaitBox(ctx context.Context, id string, done func(box.Box) bool) (row box.Box, err error) {
	err = s.Engine.Await(ctx, engine.BoxScope(id), func(v *state.View) (bool, error) {
		row, _ = box.Boxes.Get(v, id)
		return done(row), nil
	})
	return row, err
}

// awaitTeardown returns the box once no action is changing it, or as it is after teardownWait.
func (s *Service) awaitTeardown(ctx context.Context, id string) (protocol.Box, error) {
	waitCtx, cancel := context.WithTimeout(ctx, teardownWait)
	defer cancel()
	row, err := s.awaitBox(waitCtx, id, func(b box.Box) bool { return b.Step == 0 || b.State.Ended() })
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		err = nil
	}
	return row.Describe(), err
}

// Heartbeat implements protocol.OpBoxHeartbeat.
func (s *Service) Heartbeat(ctx context.Context, caller Caller, r protocol.HeartbeatRequest) (protocol.Empty, error) {
	return engine.Do[protocol.Empty](ctx, s.Engine, engine.Request{Actor: caller.Actor, Command: box.Heartbeat(r)})
}

// Detach implements protocol.OpBoxDetach. It waits for the box to close, unless running commands put that off.
func (s *Service) Detach(ctx context.Context, caller Caller, r protocol.DetachRequest) (protocol.Box, error) {
	answer, err := submit[protocol.Box](ctx, s, caller, change{op: protocol.OpBoxDetach, request: r, command: box.Detach(r)})
	if err != nil || len(answer.Attachments)+len(answer.Execs) > 0 {
		return answer, err
	}
	return s.awaitTeardown(ctx, answer.ID)
}

// Remove implements protocol.OpBoxRemove.
func (s *Service) Remove(ctx context.Context, caller Caller, r protocol.RemoveRequest) (protocol.Box, error) {
	answer, err := submit[protocol.Box](ctx, s, caller, change{op: protocol.OpBoxRemove, request: r, command: box.Remove(r)})
	if err != nil {
		return answer, err
	}
	return s.awaitTeardown(ctx, answer.ID)
}

// Box implements protocol.OpBoxGet.
func (s *Service) Box(ctx context.Context, _ Caller, r protocol.BoxRequest) (protocol.Box, error) {
	row, err := s.resolve(ctx, r.Box)
	return row.Describe(), err
}

func (s *Service) resolve(ctx context.Context, ref string) (row box.Box, err error) {
	err = s.Engine.Read(ctx, func(v *state.View) (err error) {
		row, err = box.Resolve(v, ref)
		return err
	})
	return row, err
}

// ListBoxes implements protocol.OpBoxList.
func (s *Service) ListBoxes(ctx context.Context, _ Caller, r protocol.ListRequest) (page protocol.BoxPage, err error) {
	err = s.Engine.Read(ctx, func(v *state.View) error {
		page = projections.Boxes(v, r)
		return nil
	})
	return page, err
}
