package client

import (
	"context"

	"github.com/berthworks/berth/events/protocol"
)

// Retention says for how long each class of content is kept.
func (c *Client) Retention(ctx context.Context) (protocol.Retentions, error) {
	return query[protocol.Retentions](ctx, c, protocol.OpRetentionGet, protocol.Empty{})
}

// SetRetention changes for how long a class of content is kept, and erases what is older.
func (c *Client) SetRetention(ctx context.Context, r protocol.Retention) (protocol.Retentions, error) {
	return command[protocol.Retentions](ctx, c, protocol.OpRetentionSet, r)
}

// Erase destroys sealed content for good.
func (c *Client) Erase(ctx context.Context, r protocol.EraseRequest) (protocol.Erasure, error) {
	return query[protocol.Erasure](ctx, c, protocol.OpRetentionErase, r)
}
