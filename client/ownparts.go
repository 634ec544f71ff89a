package client

import (
	"context"
	"io"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/devicelink"
	"github.com/berthworks/berth/internal/ownparts"
	"github.com/berthworks/berth/internal/wsframes"
)

// ownCalls implements ownparts.Calls.
type ownCalls struct{ *Client }

func init() {
	ownparts.CallsOf = func(c any) ownparts.Calls { return ownCalls{c.(*Client)} }
}

func (c ownCalls) EnrolDevice(ctx context.Context, r protocol.EnrolRequest) (protocol.Device, error) {
	return query[protocol.Device](ctx, c.Client, strings.TrimPrefix(protocol.RouteDeviceEnrol, "/v1/"), r)
}

func (c ownCalls) LinkDevice(ctx context.Context) (io.ReadWriteCloser, error) {
	socket, err := c.dialSocket(ctx, protocol.RouteDeviceLink, devicelink.Subprotocol)
	if err != nil {
		return nil, c.explain(err)
	}
	return wsframes.Bytes(socket), nil
}
