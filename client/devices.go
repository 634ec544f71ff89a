package client

import (
	"context"
	"io"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/devicelink"
	"github.com/berthworks/berth/internal/wsframes"
)

// PairDevice invites one machine. The join URL is never given again.
func (c *Client) PairDevice(ctx context.Context, r protocol.PairRequest) (protocol.DeviceInvitation, error) {
	return command[protocol.DeviceInvitation](ctx, c, protocol.OpDevicePair, r)
}

// Devices lists the caller's devices, or for an admin or auditor everyone's.
func (c *Client) Devices(ctx context.Context) ([]protocol.Device, error) {
	list, err := query[protocol.Devices](ctx, c, protocol.OpDeviceList, protocol.Empty{})
	return list.Devices, err
}

// RevokeDevice ends a device's key and its pairings.
func (c *Client) RevokeDevice(ctx context.Context, device string) (protocol.Device, error) {
	return command[protocol.Device](ctx, c, protocol.OpDeviceRevoke, protocol.DeviceRequest{Device: device})
}

// CommandDevice gives a device one of the closed set of commands. A refusal or a failure on the device is a reply, and no error.
func (c *Client) CommandDevice(ctx context.Context, r protocol.DeviceCommandRequest) (protocol.DeviceReply, error) {
	return command[protocol.DeviceReply](ctx, c, protocol.OpDeviceCommand, r)
}

// EnrolDevice is for a device agent whose Options.Token is a join token.
func (c *Client) EnrolDevice(ctx context.Context, r protocol.EnrolRequest) (protocol.Device, error) {
	return query[protocol.Device](ctx, c, strings.TrimPrefix(protocol.RouteDeviceEnrol, "/v1/"), r)
}

// LinkDevice is for a device agent whose Options.Token is its key. It tries once.
func (c *Client) LinkDevice(ctx context.Context) (io.ReadWriteCloser, error) {
	socket, err := c.dialSocket(ctx, protocol.RouteDeviceLink, devicelink.Subprotocol)
	if err != nil {
		return nil, c.explain(err)
	}
	return wsframes.Bytes(socket), nil
}
