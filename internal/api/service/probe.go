package service

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/rules/pairing"
	"github.com/berthworks/berth/internal/state"
)

const (
	// concurrentProbes is how many boxes of one node are asked about at once.
	concurrentProbes = 16
	// probeRound is for how long new probes of a node begin, so that a slow one does not put off the others' next round.
	probeRound = 20 * time.Second
	probePage  = 1000
)

// ProbeAll asks the nodes about their live boxes and the lost ones that a pairing waits for, and records what is not as the
// ledger has it. It also does what a crash has left undone about nodes that are silent, draining or removed. While all is
// as expected it stores nothing.
func (s *Service) ProbeAll(ctx context.Context) error {
	lost := map[string][]box.Box{}
	err := s.Engine.Read(ctx, func(v *state.View) error {
		for _, row := range pairing.Missing(v) {
			lost[row.Spec.Node] = append(lost[row.Spec.Node], row)
		}
		return nil
	})
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.Go(func() error { return s.ReviewNodes(ctx) })
	for _, name := range s.Boxes.Nodes() {
		group.Go(func() error { return s.probeNode(ctx, name, lost[name]) })
	}
	return group.Wait()
}

// ReviewNodes does what has become due about nodes, such as moving a box for which there is now room. It waits for no node.
func (s *Service) ReviewNodes(ctx context.Context) error {
	var unusual []string
	err := s.Engine.Read(ctx, func(v *state.View) error {
		for name, n := range node.Nodes.Scan(v, "", "") {
			if box.NeedsReview(v, n) {
				unusual = append(unusual, name)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	var group errgroup.Group
	for _, name := range unusual {
		group.Go(func() error { return s.review(ctx, name) })
	}
	return group.Wait()
}

func (s *Service) probeNode(ctx context.Context, name string, lost []box.Box) (err error) {
	var group errgroup.Group
	group.SetLimit(concurrentProbes)
	for _, row := range lost {
		group.Go(func() error { return s.probe(ctx, row) })
	}
	stopped, _ := s.probedUpTo.LoadAndDelete(name)
	from, _ := stopped.(string)
	for began, more := time.Now(), true; more && err == nil; {
		var rows []box.Box
		rows, err = s.liveOn(ctx, name, from)
		for _, row := range rows {
			if time.Since(began) > probeRound {
				s.probedUpTo.Store(name, row.ID)
				return group.Wait()
			}
			if from = row.ID + "\x00"; row.Settled() {
				group.Go(func() error { return s.probe(ctx, row) })
			}
		}
		more = len(rows) == probePage
	}
	return cmp.Or(err, group.Wait())
}

func (s *Service) liveOn(ctx context.Context, name, from string) (rows []box.Box, err error) {
	err = s.Engine.ReadLocal(ctx, func(v *state.View) error {
		rows = nil
		for row := range box.LiveOn(v, name, from) {
			if rows = append(rows, row); len(rows) == probePage {
				break
			}
		}
		return nil
	})
	return rows, err
}

func (s *Service) probe(ctx context.Context, row box.Box) error {
	finding := s.Boxes.Probe(ctx, row)
	if _, lacks := finding.(*events.BoxGone); !row.DiffersFrom(finding) || lacks && row.State == protocol.BoxGone {
		return nil
	}
	if !s.Boxes.Reaches(row.Spec.Node) {
		return nil // which is for the node's row to say, should it last
	}
	observe := box.Observe{Box: row.ID, Changed: row.Changed, Finding: finding}
	_, err := engine.Do[any](ctx, s.Engine, engine.Request{Actor: events.SystemActor, Command: observe})
	return err
}
