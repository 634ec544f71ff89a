package client

import (
	"context"

	"github.com/berthworks/berth/events/protocol"
)

// ProposeBlock offers a block for a box's environment.
func (c *Client) ProposeBlock(ctx context.Context, r protocol.ProposeRequest) (protocol.Environment, error) {
	return command[protocol.Environment](ctx, c, protocol.OpEnvPropose, r)
}

// ApproveBlock approves a proposal, if it is still the text with that hash.
func (c *Client) ApproveBlock(ctx context.Context, r protocol.ApproveRequest) (protocol.Environment, error) {
	return command[protocol.Environment](ctx, c, protocol.OpEnvApprove, r)
}

// RemoveBlock removes a block, or turns a proposal down.
func (c *Client) RemoveBlock(ctx context.Context, r protocol.RemoveBlockRequest) (protocol.Environment, error) {
	return command[protocol.Environment](ctx, c, protocol.OpEnvRemove, r)
}

// Environment lists a box's blocks and proposals with their texts, and says which of them the box has.
func (c *Client) Environment(ctx context.Context, box string) (protocol.Environment, error) {
	return query[protocol.Environment](ctx, c, protocol.OpEnvStatus, protocol.BoxRequest{Box: box})
}

// ComposeEnvironment returns the Dockerfile of a box's approved blocks.
func (c *Client) ComposeEnvironment(ctx context.Context, box string) (protocol.Composition, error) {
	return query[protocol.Composition](ctx, c, protocol.OpEnvCompose, protocol.BoxRequest{Box: box})
}

// PrepareEnvironment builds a box's approved blocks without touching the box. The build outlasts the call.
func (c *Client) PrepareEnvironment(ctx context.Context, r protocol.PrepareRequest) (protocol.Environment, error) {
	return command[protocol.Environment](ctx, c, protocol.OpEnvPrepare, r)
}

// Rebuild restarts a box on its approved blocks, which it builds if need be. The workspace and the homes are kept.
func (c *Client) Rebuild(ctx context.Context, box string) (protocol.Environment, error) {
	return command[protocol.Environment](ctx, c, protocol.OpEnvRebuild, protocol.BoxRequest{Box: box})
}

// Rollback restarts a box on the system that it had before its latest rebuild.
func (c *Client) Rollback(ctx context.Context, box string) (protocol.Environment, error) {
	return command[protocol.Environment](ctx, c, protocol.OpEnvRollback, protocol.BoxRequest{Box: box})
}

// PinEnvironment leaves a box out of unattended preparation, or takes that back.
func (c *Client) PinEnvironment(ctx context.Context, r protocol.PinRequest) (protocol.Environment, error) {
	return command[protocol.Environment](ctx, c, protocol.OpEnvPin, r)
}
