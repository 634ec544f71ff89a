package service

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/berthworks/berth/engine"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/pairing"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/projections"
)

// concurrentProbes is how many boxes are asked about at once.
const concurrentProbes = 16

// ProbeAll asks the providers about this node's live boxes and the lost ones that a pairing waits for, and records what is
// not as the ledger has it. While all is as expected it stores nothing.
func (s *Service) ProbeAll(ctx context.Context) error {
	for after, more := uint64(0), true; more; more = after != 0 {
		var rows []box.Box
		from := after
		err := s.Engine.Read(ctx, func(v *state.View) error {
			if rows, after = projections.BoxRows(v, false, from); from == 0 {
				rows = append(rows, pairing.Missing(v)...)
			}
			return nil
		})
		if err != nil {
			return err
		}
		var group errgroup.Group
		group.SetLimit(concurrentProbes)
		for _, row := range rows {
			if row.Spec.Node == s.Node && (row.Settled() || row.State == protocol.BoxGone) {
				group.Go(func() error { return s.probe(ctx, row) })
			}
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) probe(ctx context.Context, row box.Box) error {
	finding := s.Boxes.Probe(ctx, row)
	if _, lacks := finding.(*events.BoxGone); !row.DiffersFrom(finding) || lacks && row.State == protocol.BoxGone {
		return nil
	}
	observe := box.Observe{Box: row.ID, Changed: row.Changed, Finding: finding}
	_, err := engine.Do[any](ctx, s.Engine, engine.Request{Actor: events.SystemActor, Command: observe})
	return err
}
