package client

import (
	"context"

	"github.com/berthworks/berth/events/protocol"
)

// ConsoleTicket returns a URL that signs one browser in to the web console, as this client's actor.
func (c *Client) ConsoleTicket(ctx context.Context) (protocol.ConsoleTicket, error) {
	return query[protocol.ConsoleTicket](ctx, c, protocol.OpConsoleTicket, protocol.Empty{})
}
