package service

import (
	"context"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/rules/node"
)

// InviteNode implements protocol.OpNodeInvite.
func (s *Service) InviteNode(ctx context.Context, caller Caller, r protocol.InviteNodeRequest) (protocol.NodeInvitation, error) {
	if err := node.CheckInvite(r); err != nil {
		return protocol.NodeInvitation{}, err
	}
	secret := newSecret()
	url, err := s.Server.OpenFleet(ctx, r.Role, secret)
	if err != nil {
		return protocol.NodeInvitation{}, err
	}
	invite := node.Invite{Request: r, ID: ident.New(), Hash: hashOf(secret)}
	invited, err := submit[events.NodeInvited](ctx, s, caller, change{op: protocol.OpNodeInvite, request: r, command: invite})
	if err != nil {
		return protocol.NodeInvitation{}, err
	} else if invited.Hash != invite.Hash {
		return protocol.NodeInvitation{}, protocol.Errorf(protocol.CodeAlreadyIssued, "make another; one that nobody has will expire",
			"the invitation was made by an earlier request with this key, and is given only once")
	}
	return protocol.NodeInvitation{JoinURL: url, Role: invited.Role, ExpiresAt: invited.ExpiresAt}, nil
}

// JoinNode uses up the invitation that has that secret, and returns the new node's name.
func (s *Service) JoinNode(ctx context.Context, secret string, join node.Join) (string, error) {
	join.Hash = hashOf(secret)
	return engine.Do[string](ctx, s.Engine, engine.Request{Actor: events.SystemActor, Command: join})
}
