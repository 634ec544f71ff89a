package client

import (
	"context"

	"github.com/berthworks/berth/events/protocol"
)

// Nodes lists the nodes of the fleet by name. A server that is in none lists itself.
func (c *Client) Nodes(ctx context.Context) ([]protocol.Node, error) {
	list, err := query[protocol.Nodes](ctx, c, protocol.OpNodeList, protocol.Empty{})
	return list.Nodes, err
}

// InviteNode returns a URL with which one node can join, which is never given again.
func (c *Client) InviteNode(ctx context.Context, r protocol.InviteNodeRequest) (protocol.NodeInvitation, error) {
	return command[protocol.NodeInvitation](ctx, c, protocol.OpNodeInvite, r)
}

// DrainNode has a node's boxes moved to others, and waits for up to 30 seconds. After that, Nodes says how far it has come.
func (c *Client) DrainNode(ctx context.Context, r protocol.DrainNodeRequest) (protocol.Node, error) {
	return command[protocol.Node](ctx, c, protocol.OpNodeDrain, r)
}

// RemoveNode takes a node out of the fleet for good.
func (c *Client) RemoveNode(ctx context.Context, r protocol.RemoveNodeRequest) (protocol.Node, error) {
	return command[protocol.Node](ctx, c, protocol.OpNodeRemove, r)
}

// Providers lists those of all nodes, plug-ins and devices, by id and node.
func (c *Client) Providers(ctx context.Context) ([]protocol.Provider, error) {
	list, err := query[protocol.Providers](ctx, c, protocol.OpProviderList, protocol.Empty{})
	return list.Providers, err
}
