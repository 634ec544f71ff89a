package service

import (
	"cmp"
	"context"
	"sync"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

// What gc does about an orphan.
const (
	orphanRemoved     = "removed"
	orphanRemoving    = "removing"
	orphanWouldRemove = "wouldRemove"
	orphanReported    = "reported"
)

// Collect implements protocol.OpBoxCollect, on all the nodes that can be reached.
func (s *Service) Collect(ctx context.Context, caller Caller, r protocol.CollectRequest) (protocol.Collection, error) {
	nodes := s.Boxes.Nodes()
	reports, errs := make([]protocol.Collection, len(nodes)), make([]error, len(nodes))
	var group sync.WaitGroup
	for i, name := range nodes {
		group.Go(func() { reports[i], errs[i] = s.collectOn(ctx, caller, name, r) })
	}
	group.Wait()
	all := protocol.Collection{Orphans: []protocol.Orphan{}, Errors: []protocol.Error{}}
	for _, report := range reports {
		all.Orphans, all.Errors, all.Foreign = append(all.Orphans, report.Orphans...), append(all.Errors, report.Errors...), all.Foreign+report.Foreign
	}
	return all, cmp.Or(errs...)
}

func (s *Service) collectOn(ctx context.Context, caller Caller, node string, r protocol.CollectRequest) (report protocol.Collection, _ error) {
	orphans, err := s.findOrphans(ctx, node, &report)
	if err != nil {
		return report, err
	}
	var subjects []string // of the orphans' cleanups
	for _, found := range orphans {
		action, err := s.collect(ctx, caller, found, r)
		if err != nil {
			return report, err
		}
		if action != "" {
			report.Orphans = append(report.Orphans, protocol.Orphan{Box: found.ID, Provider: found.Provider, Node: node, Known: found.known, Action: action})
			subjects = append(subjects, box.CleanupSubject(found.CleanupRequested))
		}
	}
	err = forAWhile(ctx, func(ctx context.Context) (err error) {
		for i, subject := range subjects {
			if orphan := &report.Orphans[i]; orphan.Action == orphanRemoving {
				err = s.Engine.Await(ctx, subject, func(v *state.View) (bool, error) {
					if _, pending := box.Cleanups.Get(v, subject); !pending {
						orphan.Action = orphanRemoved
					}
					return orphan.Action == orphanRemoved, nil
				})
			}
		}
		return err
	})
	return report, err
}

type orphan struct {
	events.CleanupRequested
	known bool
}

// findOrphans returns those of a node that bear this incarnation's mark or have been adopted, and counts the boxes that do
// neither. A box's id is in the ledger before its provider hears of it, and the ledger is read after the list, so no box
// that is being made can look like an orphan.
func (s *Service) findOrphans(ctx context.Context, node string, report *protocol.Collection) (orphans []orphan, err error) {
	status, err := s.Engine.Status(ctx)
	if err != nil {
		return nil, err
	}
	var listed []events.CleanupRequested
	for _, id := range s.Boxes.ProviderIDs(node) {
		refs, failure := s.Boxes.List(ctx, node, id)
		if failure != nil {
			report.Errors = append(report.Errors, *failure)
		}
		for _, ref := range refs {
			listed = append(listed, events.CleanupRequested{
				Kind: events.LitterBox, ID: ref.Box, Node: node, Provider: id, Reason: events.ReasonOrphan,
				Installation: ref.Installation, Incarnation: ref.Incarnation, Life: ref.Life,
			})
		}
	}
	err = s.Engine.Read(ctx, func(v *state.View) error {
		orphans, report.Foreign = nil, 0
		for _, found := range listed {
			if found.Installation != status.Installation || found.Incarnation != status.Incarnation && !box.Adopted(v, found.ID, found.Incarnation) {
				report.Foreign++
			} else if orphaned, known := box.Orphaned(v, found); orphaned {
				orphans = append(orphans, orphan{found, known})
			}
		}
		return nil
	})
	return orphans, err
}

// collect returns no action for a box that turns out to be no orphan.
func (s *Service) collect(ctx context.Context, caller Caller, found orphan, r protocol.CollectRequest) (action string, _ error) {
	switch {
	case !found.known && !r.Force:
		return orphanReported, nil
	case r.DryRun:
		return orphanWouldRemove, nil
	}
	underWay, err := engine.Do[bool](ctx, s.Engine, engine.Request{Actor: caller.Actor, Command: box.Collect{Found: found.CleanupRequested, Force: r.Force}})
	if underWay {
		action = orphanRemoving
	}
	return action, err
}

// Reclaim deletes restore points that can be spared, oldest first, for as long as a node's disk is low.
func (s *Service) Reclaim(ctx context.Context, node string, isLow func() bool) error {
	for isLow() {
		id, err := engine.Do[string](ctx, s.Engine, engine.Request{Actor: events.SystemActor, Command: box.Reclaim{Node: node}})
		if err != nil || id == "" {
			return err
		}
		if err := s.awaitDeleted(ctx, id); err != nil {
			return err
		}
	}
	return nil
}
