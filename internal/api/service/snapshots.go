package service

import (
	"context"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/projections"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

// Snapshot implements protocol.OpSnapshotTake.
func (s *Service) Snapshot(ctx context.Context, caller Caller, r protocol.SnapshotRequest) (protocol.Snapshot, error) {
	return s.takeSnapshot(ctx, caller, change{op: protocol.OpSnapshotTake, request: r, command: box.TakeSnapshot{ID: ident.New(), Request: r}})
}

func (s *Service) takeSnapshot(ctx context.Context, caller Caller, take change) (protocol.Snapshot, error) {
	answer, err := submit[protocol.Snapshot](ctx, s, caller, take)
	if err != nil {
		return answer, err
	}
	return answer, s.awaitSaved(ctx, answer.ID)
}

func (s *Service) awaitSnapshot(ctx context.Context, id string, done func(box.Snapshot) bool) (row box.Snapshot, err error) {
	err = s.Engine.Read(ctx, func(v *state.View) error {
		row, _ = box.Snapshots.Get(v, id)
		return nil
	})
	if err != nil {
		return row, err
	}
	// Its cleanup has another subject, but concerns the same box.
	err = s.Engine.Await(ctx, engine.BoxScope(row.Box), func(v *state.View) (bool, error) {
		row, _ = box.Snapshots.Get(v, id)
		return done(row), nil
	})
	return row, err
}

// ListSnapshots implements protocol.OpSnapshotList.
func (s *Service) ListSnapshots(ctx context.Context, caller Caller, r protocol.SnapshotListRequest) (page protocol.SnapshotPage, err error) {
	err = s.Engine.Read(ctx, func(v *state.View) error {
		page = projections.Snapshots(v, caller.Actor, r.After)
		return nil
	})
	return page, err
}

// DropSnapshot implements protocol.OpSnapshotDrop.
func (s *Service) DropSnapshot(ctx context.Context, caller Caller, r protocol.DropSnapshotRequest) (protocol.Snapshot, error) {
	answer, err := submit[protocol.Snapshot](ctx, s, caller, change{op: protocol.OpSnapshotDrop, request: r, command: box.DropSnapshot(r)})
	if err != nil {
		return answer, err
	}
	return answer, s.awaitDeleted(ctx, answer.ID)
}

func (s *Service) awaitDeleted(ctx context.Context, snapshot string) error {
	return forAWhile(ctx, func(ctx context.Context) error {
		_, err := s.awaitSnapshot(ctx, snapshot, func(row box.Snapshot) bool {
			return row.State == box.SnapshotDeleted || !s.Boxes.Reaches(row.Spec.Node)
		})
		return err
	})
}

func (s *Service) awaitSaved(ctx context.Context, id string) error {
	row, err := s.awaitSnapshot(ctx, id, func(row box.Snapshot) bool { return row.State != box.SnapshotSaving })
	if err == nil && row.Error != nil {
		return rules.ErrorOf(row.Error)
	}
	return err
}

func (s *Service) dropUnpinned(ctx context.Context, id string) {
	_, _ = engine.Do[any](context.WithoutCancel(ctx), s.Engine, engine.Request{Actor: events.SystemActor, Command: box.DropUnpinned{Snapshot: id}}) // or it expires
}
