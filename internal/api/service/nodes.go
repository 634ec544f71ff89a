package service

import (
	"cmp"
	"context"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
)

// drainPoll is how often a caller's drain is looked at. Waking it for each event would plan all its moves as often.
const drainPoll = 100 * time.Millisecond

func nodeOps() []Op {
	return []Op{
		define(protocol.OpNodeInvite, Command, Admins, (*Service).InviteNode, "Make a URL with which one node can join, which is given only once"),
		define(protocol.OpNodeList, Query, Readers, (*Service).ListNodes, "List the nodes of the fleet"),
		define(protocol.OpProviderList, Query, Readers, (*Service).ListProviders, "List the providers, with their abilities and state"),
		define(protocol.OpNodeDrain, Command, Admins, (*Service).DrainNode, "Move a node's boxes to others, and answer once that is done or after 30 seconds"),
		define(protocol.OpNodeRemove, Command, Admins, (*Service).RemoveNode, "Take a node out of the fleet for good"),
	}
}

// Via returns the node through which a request came.
func (s *Service) Via(ctx context.Context) string { return s.Server.Via(ctx) }

// ListNodes implements protocol.OpNodeList.
func (s *Service) ListNodes(ctx context.Context, caller Caller, _ protocol.Empty) (list protocol.Nodes, err error) {
	err = s.Engine.Read(ctx, func(v *state.View) error {
		list.Nodes = []protocol.Node{}
		oversees := access.Of(v, caller.Actor).ReadsAll()
		for _, name := range node.Names(v) {
			n, _ := node.Nodes.Get(v, name)
			list.Nodes = append(list.Nodes, box.NodeAsSeen(v, n, s.Node, oversees))
		}
		return nil
	})
	return list, err
}

func (s *Service) describeNode(ctx context.Context, name string) (seen protocol.Node, err error) {
	err = s.Engine.ReadLocal(ctx, func(v *state.View) error {
		n, _ := node.Nodes.Get(v, name)
		seen = box.NodeAsSeen(v, n, s.Node, true)
		return nil
	})
	return seen, err
}

// DrainNode implements protocol.OpNodeDrain. The drain goes on if the caller leaves.
func (s *Service) DrainNode(ctx context.Context, caller Caller, r protocol.DrainNodeRequest) (protocol.Node, error) {
	if _, err := submit[protocol.Empty](ctx, s, caller, change{op: protocol.OpNodeDrain, request: r, command: node.Drain(r)}); err != nil {
		return protocol.Node{}, err
	}
	return awaitDrained(ctx, r.Node, s.describeNode, s.review)
}

func awaitDrained(ctx context.Context, name string, describe func(context.Context, string) (protocol.Node, error),
	review func(context.Context, string) error,
) (protocol.Node, error) {
	for began := time.Now(); ; {
		seen, err := describe(ctx, name)
		if err != nil || seen.State != protocol.NodeDraining || seen.Drain.Pending == 0 || time.Since(began)+drainPoll > teardownWait {
			return seen, err
		}
		select {
		case <-time.After(drainPoll):
		case <-ctx.Done():
			return seen, ctx.Err()
		}
		if err := review(ctx, name); err != nil {
			return seen, err
		}
	}
}

// RemoveNode implements protocol.OpNodeRemove. What a crash leaves undone, ProbeAll finishes.
func (s *Service) RemoveNode(ctx context.Context, caller Caller, r protocol.RemoveNodeRequest) (protocol.Node, error) {
	_, err := submit[protocol.Empty](ctx, s, caller, change{op: protocol.OpNodeRemove, request: r, command: box.RemoveNode{RemoveNodeRequest: r, Leader: s.Node}})
	if err == nil {
		err = s.review(ctx, r.Node)
	}
	if err != nil {
		return protocol.Node{}, err
	}
	return s.describeNode(ctx, r.Node)
}

// NodeChanged follows a node.Describe or a node.Miss. It fails what waits for a silent node. One that can be reached has
// its boxes probed, and those removed that the ledger has ended, which may take a minute.
func (s *Service) NodeChanged(ctx context.Context, name string) error {
	if err := s.review(ctx, name); err != nil || !s.Boxes.Reaches(name) {
		return err
	}
	probeErr := s.probeNode(ctx, name, nil)
	report, err := s.collectOn(ctx, System, name, protocol.CollectRequest{})
	if err == nil && len(report.Errors) > 0 {
		err = &report.Errors[0]
	}
	return cmp.Or(probeErr, err)
}

func (s *Service) review(ctx context.Context, name string) error {
	for {
		more, err := engine.Do[bool](ctx, s.Engine, engine.Request{Actor: events.SystemActor, Command: box.Review{Node: name}})
		if err != nil || !more {
			return err
		}
	}
}
