package service

import (
	"context"
	"slices"

	"github.com/berthworks/berth/engine"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/workers/provider"
)

// What gc does about an orphan.
const (
	orphanRemoved     = "removed"
	orphanRemoving    = "removing"
	orphanWouldRemove = "wouldRemove"
	orphanReported    = "reported"
)

// Collect implements protocol.OpBoxCollect. A box's id is in the ledger before its provider hears of it, and the ledger
// is read after the list, so no box that is being made can look like an orphan.
func (s *Service) Collect(ctx context.Context, caller Caller, r protocol.CollectRequest) (protocol.Collection, error) {
	report := protocol.Collection{Orphans: []protocol.Orphan{}, Errors: []protocol.Error{}}
	listed, err := s.listOurs(ctx, &report)
	if err != nil {
		return report, err
	}
	var subjects []string // of the orphans' cleanups
	for _, found := range listed {
		orphan, err := s.collect(ctx, caller, found, r)
		if err != nil {
			return report, err
		}
		if orphan.Action != "" {
			report.Orphans, subjects = append(report.Orphans, orphan), append(subjects, box.CleanupSubject(found))
		}
	}
	return report, forAWhile(ctx, func(ctx context.Context) (err error) {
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
}

// listOurs returns the providers' boxes that bear this incarnation's mark or have been adopted, and reports the rest.
func (s *Service) listOurs(ctx context.Context, report *protocol.Collection) (ours []events.CleanupRequested, err error) {
	status, err := s.Engine.Status(ctx)
	if err != nil {
		return nil, err
	}
	for _, id := range s.Boxes.ProviderIDs(s.Node) {
		refs, failure := s.Boxes.List(ctx, s.Node, id)
		if failure != nil {
			report.Errors = append(report.Errors, *failure)
		}
		report.Foreign += len(refs)
		if err := s.Engine.ReadLocal(ctx, func(v *state.View) error {
			refs = slices.DeleteFunc(refs, func(ref provider.Ref) bool {
				return ref.Installation != status.Installation || ref.Incarnation != status.Incarnation && !box.Adopted(v, ref.Box, ref.Incarnation)
			})
			return nil
		}); err != nil {
			return nil, err
		}
		report.Foreign -= len(refs)
		for _, ref := range refs {
			ours = append(ours, events.CleanupRequested{
				Kind: events.LitterBox, ID: ref.Box, Node: s.Node, Provider: id, Reason: events.ReasonOrphan,
				Installation: ref.Installation, Incarnation: ref.Incarnation, Life: ref.Life,
			})
		}
	}
	return ours, nil
}

// collect returns an Orphan with no Action for a box that is none.
func (s *Service) collect(ctx context.Context, caller Caller, found events.CleanupRequested, r protocol.CollectRequest) (protocol.Orphan, error) {
	report, orphaned := protocol.Orphan{Box: found.ID, Provider: found.Provider}, false
	err := s.Engine.Read(ctx, func(v *state.View) error {
		orphaned, report.Known = box.Orphaned(v, found)
		return nil
	})
	switch {
	case err != nil || !orphaned:
	case !report.Known && !r.Force:
		report.Action = orphanReported
	case r.DryRun:
		report.Action = orphanWouldRemove
	default:
		var underWay bool
		if underWay, err = engine.Do[bool](ctx, s.Engine, engine.Request{Actor: caller.Actor, Command: box.Collect{Found: found, Force: r.Force}}); underWay {
			report.Action = orphanRemoving
		}
	}
	return report, err
}

// Reclaim deletes restore points that can be spared, oldest first, for as long as the disk is low.
func (s *Service) Reclaim(ctx context.Context, isLow func() bool) error {
	for isLow() {
		id, err := engine.Do[string](ctx, s.Engine, engine.Request{Actor: events.SystemActor, Command: box.Reclaim{Node: s.Node}})
		if err != nil || id == "" {
			return err
		}
		if err := s.awaitDeleted(ctx, id); err != nil {
			return err
		}
	}
	return nil
}
