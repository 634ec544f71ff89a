package service

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/device"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
)

// ListProviders implements protocol.OpProviderList.
func (s *Service) ListProviders(ctx context.Context, caller Caller, _ protocol.Empty) (protocol.Providers, error) {
	var all []protocol.Provider
	err := s.Engine.Read(ctx, func(v *state.View) error {
		all = []protocol.Provider{}
		oversees := access.Of(v, caller.Actor).ReadsAll()
		for name, n := range node.Nodes.Scan(v, "", "") {
			if n.Removed || !oversees && device.CheckHost(v, caller.Actor, name) != nil {
				continue
			}
			seen := box.NodeAsSeen(v, n, s.Node, false)
			for id, room := range seen.Providers {
				all = append(all, protocol.Provider{ID: id, Node: name, State: seen.State, Room: room, Version: seen.Version})
			}
		}
		return nil
	})
	var asking sync.WaitGroup
	for i, p := range all {
		if all[i].Abilities = s.Boxes.Abilities(p.Node, p.ID); !s.Boxes.Reaches(p.Node) {
			all[i].State = protocol.NodeSilent // which the ledger is told after a grace
			continue
		}
		asking.Go(func() {
			if err := s.Boxes.Problem(ctx, p.Node, p.ID); err != nil {
				all[i].State, all[i].Problem = protocol.ProviderUnavailable, said(err.Error())
			}
		})
	}
	asking.Wait()
	slices.SortFunc(all, func(a, b protocol.Provider) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Node, b.Node)) })
	return protocol.Providers{Providers: all}, err
}
