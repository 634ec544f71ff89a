package client

import (
	"context"

	"github.com/berthworks/berth/events/protocol"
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
