package service

import (
	"context"
	"errors"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/projections"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

// teardownWait is how long a caller is kept waiting for something to pause or go. Berth goes on trying after that.
const teardownWait = 30 * time.Second

// seenBox is a row of the ledger, and how callers were to see it at that moment.
type seenBox struct {
	box.Box
	described protocol.Box
	// absence is set while its node is silent, and once that has been removed.
	absence *protocol.Error
}

// Attach implements protocol.OpBoxAttach.
func (s *Service) Attach(ctx context.Context, caller Caller, r protocol.AttachRequest) (protocol.Box, error) {
	answer, err := submit[protocol.Box](ctx, s, caller, change{op: protocol.OpBoxAttach, request: r, command: box.Attach(r)})
	return s.onceAwake(ctx, answer, err)
}

// onceAwake holds back the answer to a command that wakes a box until it has. On a silent node that can only be a renewal.
func (s *Service) onceAwake(ctx context.Context, answer protocol.Box, err error) (protocol.Box, error) {
	if err != nil || answer.State == protocol.BoxRunning || answer.Error != nil && answer.Error.Code == protocol.CodeNodeSilent {
		return answer, err
	}
	row, err := s.awaitAwake(ctx, answer.ID)
	return row.described, err
}

func (s *Service) awaitAwake(ctx context.Context, id string) (seenBox, error) {
	row, err := s.awaitSettled(ctx, id, func(seenBox) bool { return true })
	if err == nil && !row.Ready() && row.Error != nil {
		err = rules.ErrorOf(row.Error)
	}
	return row, err
}

func (s *Service) awaitBox(ctx context.Context, id string, done func(seenBox) bool) (row seenBox, err error) {
	err = s.Engine.AwaitGlance(ctx, engine.BoxScope(id), engine.AnyType, func(v *state.View) (bool, error) {
		row.Box, _ = box.Boxes.Get(v, id)
		row.described, row.absence = row.Describe(v), row.Absence(v)
		return done(row), nil
	})
	return row, err
}

// forAWhile takes the end of teardownWait for a success.
func forAWhile(ctx context.Context, wait func(context.Context) error) error {
	waitCtx, cancel := context.WithTimeout(ctx, teardownWait)
	defer cancel()
	if err := wait(waitCtx); !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
		return err
	}
	return nil
}

// awaitTeardown returns the box once no action is changing it, or its restore point or its node stops its removal.
func (s *Service) awaitTeardown(ctx context.Context, id string) (protocol.Box, error) {
	var row seenBox
	err := forAWhile(ctx, func(ctx context.Context) (err error) {
		row, err = s.awaitBox(ctx, id, func(b seenBox) bool {
			return b.Step == 0 || b.absence != nil || b.described.Error != nil && b.described.Error.Code == protocol.CodeRestorePointFailed
		})
		return err
	})
	return row.described, err
}

// letRemovalEnd waits for a box that is on its way out, so that its restore point can be used.
func (s *Service) letRemovalEnd(ctx context.Context, caller Caller, ref string, right box.Right) error {
	row, err := s.reach(ctx, caller, ref, right)
	if err == nil && row.State == protocol.BoxRemoving {
		_, err = s.awaitTeardown(ctx, row.ID)
	}
	return err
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
	if answer, err = s.awaitTeardown(ctx, answer.ID); err != nil || !r.Purge {
		return answer, err
	}
	row, err := s.reach(ctx, caller, answer.ID, box.MayShow)
	if err == nil && row.RestorePoint != "" {
		err = s.awaitDeleted(ctx, row.RestorePoint)
	}
	return answer, err
}

// Box implements protocol.OpBoxGet.
func (s *Service) Box(ctx context.Context, caller Caller, r protocol.BoxQuery) (then protocol.Box, err error) {
	if !r.At.IsZero() {
		err = s.Engine.Read(ctx, func(v *state.View) (err error) {
			then, err = box.ShowAt(v, caller.Actor, r.Box, r.At)
			return err
		})
		return then, err
	}
	row, err := s.reach(ctx, caller, r.Box, box.MayShow)
	if err == nil && row.Spec.Manifest != nil {
		row.described.Manifest, _ = s.Vault.Unseal(*row.Spec.Manifest) // unless it has been erased
	}
	return row.described, err
}

func (s *Service) reach(ctx context.Context, caller Caller, ref string, right box.Right) (row seenBox, err error) {
	err = s.Engine.Read(ctx, func(v *state.View) (err error) {
		row.Box, err = box.Reach(v, caller.Actor, ref, right)
		row.described = row.Describe(v)
		return err
	})
	return row, err
}

// ListBoxes implements protocol.OpBoxList.
func (s *Service) ListBoxes(ctx context.Context, caller Caller, r protocol.BoxListRequest) (page protocol.BoxPage, err error) {
	if !r.All && r.At.IsZero() {
		return engine.Do[protocol.BoxPage](ctx, s.Engine, engine.Request{Actor: caller.Actor, Command: liveList(r)})
	}
	err = s.Engine.Read(ctx, func(v *state.View) error {
		page = projections.Boxes(v, caller.Actor, r)
		return nil
	})
	return page, err
}

// liveList is a query that the sequencer answers, since it has the live boxes in memory however many have ended.
type liveList protocol.BoxListRequest

func (liveList) Essential() {}

func (l liveList) Decide(_ *state.View, call rules.Call) (rules.Decision, error) {
	return rules.Decision{Answer: func(v *state.View) any { return projections.Boxes(v, call.Actor, protocol.BoxListRequest(l)) }}, nil
}
