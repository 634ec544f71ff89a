package client

import (
	"context"

	"github.com/berthworks/berth/events/protocol"
)

// StartSync pairs a device's folder with a box's. FlushSync waits for the first files.
func (c *Client) StartSync(ctx context.Context, r protocol.StartSyncRequest) (protocol.Pairing, error) {
	return command[protocol.Pairing](ctx, c, protocol.OpSyncStart, r)
}

func pairings(list protocol.Pairings, err error) ([]protocol.Pairing, error) {
	return list.Pairings, err
}

// Pairings lists pairings, with their holds and conflicts.
func (c *Client) Pairings(ctx context.Context, r protocol.PairingRequest) ([]protocol.Pairing, error) {
	return pairings(query[protocol.Pairings](ctx, c, protocol.OpSyncStatus, r))
}

// FlushSync wakes the box, and returns once all changes so far have been synced or found to conflict.
func (c *Client) FlushSync(ctx context.Context, r protocol.PairingRequest) ([]protocol.Pairing, error) {
	return pairings(query[protocol.Pairings](ctx, c, protocol.OpSyncFlush, r))
}

// PauseSync places the owner's hold.
func (c *Client) PauseSync(ctx context.Context, r protocol.PairingRequest) ([]protocol.Pairing, error) {
	return pairings(command[protocol.Pairings](ctx, c, protocol.OpSyncPause, r))
}

// ResumeSync lifts the owner's hold, and no other.
func (c *Client) ResumeSync(ctx context.Context, r protocol.PairingRequest) ([]protocol.Pairing, error) {
	return pairings(command[protocol.Pairings](ctx, c, protocol.OpSyncResume, r))
}

// ResolveSync decides how a halted sync goes on.
func (c *Client) ResolveSync(ctx context.Context, r protocol.ResolveRequest) ([]protocol.Pairing, error) {
	return pairings(query[protocol.Pairings](ctx, c, protocol.OpSyncResolve, r))
}

// HoldSync places, renews or lifts the hold of a transfer.
func (c *Client) HoldSync(ctx context.Context, r protocol.HoldSyncRequest) ([]protocol.Pairing, error) {
	return pairings(query[protocol.Pairings](ctx, c, protocol.OpSyncHold, r))
}

// StopSync ends pairings, and leaves their folders.
func (c *Client) StopSync(ctx context.Context, r protocol.PairingRequest) ([]protocol.Pairing, error) {
	return pairings(command[protocol.Pairings](ctx, c, protocol.OpSyncStop, r))
}
