package client

import (
	"context"

	"github.com/berthworks/berth/events/protocol"
)

// Status describes the server.
func (c *Client) Status(ctx context.Context) (protocol.ServerStatus, error) {
	return query[protocol.ServerStatus](ctx, c, protocol.OpServerStatus, protocol.Empty{})
}

// Check says what the server's machine can enforce, and how to fix what it cannot.
func (c *Client) Check(ctx context.Context) (protocol.Checks, error) {
	return query[protocol.Checks](ctx, c, protocol.OpServerCheck, protocol.Empty{})
}

// StopServer asks the server to stop, and does not wait for that. Boxes keep running.
func (c *Client) StopServer(ctx context.Context) error {
	_, err := query[protocol.Empty](ctx, c, protocol.OpServerStop, protocol.Empty{})
	return err
}
