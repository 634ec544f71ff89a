// Package ownparts gives the command line and the device agent those calls of a client that only they need. As methods of
// client.Client they would be promised for good.
package ownparts

import (
	"context"
	"io"

	"github.com/berthworks/berth/events/protocol"
)

// CallsOf takes a *client.Client. Package client sets it.
var CallsOf func(client any) Calls

// Calls are made with the client's server, token and patience.
type Calls interface {
	// EnrolDevice is for a client whose token is a join token.
	EnrolDevice(context.Context, protocol.EnrolRequest) (protocol.Device, error)
	// LinkDevice is for a client whose token is a device's key. It tries once.
	LinkDevice(context.Context) (io.ReadWriteCloser, error)
	// RelayMCP sends one JSON-RPC message to the server's MCP tools, and gives receive each that comes back for it. The end of
	// ctx cancels the call. A message that may have arrived is not sent again, since a tool could then act twice.
	RelayMCP(ctx context.Context, options MCPOptions, message []byte, receive func(message []byte) error) error
}

// MCPOptions chooses a server's MCP tools.
type MCPOptions struct {
	// Box asks for the tools of that box alone.
	Box string
	// Boot is what each box gets that the tools boot.
	Boot *protocol.BootRequest
}
