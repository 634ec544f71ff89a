package client

import (
	"context"

	"github.com/berthworks/berth/events/protocol"
)

// AddSpec registers a manifest under its id.
func (c *Client) AddSpec(ctx context.Context, r protocol.AddSpecRequest) (protocol.Spec, error) {
	return command[protocol.Spec](ctx, c, protocol.OpSpecAdd, r)
}

// Spec returns a registered manifest, or protocol.CodeRefUnresolvable.
func (c *Client) Spec(ctx context.Context, id string) (protocol.Spec, error) {
	return query[protocol.Spec](ctx, c, protocol.OpSpecGet, protocol.SpecRequest{ID: id})
}
