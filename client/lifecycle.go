package client

import (
	"context"

	"github.com/berthworks/berth/events/protocol"
)

// Why explains a box's state, and what happens next.
func (c *Client) Why(ctx context.Context, box string) (protocol.Why, error) {
	return query[protocol.Why](ctx, c, protocol.OpBoxWhy, protocol.BoxRequest{Box: box})
}

// Pause freezes a box's processes until it is next used.
func (c *Client) Pause(ctx context.Context, box string) (protocol.Box, error) {
	return command[protocol.Box](ctx, c, protocol.OpBoxPause, protocol.BoxRequest{Box: box})
}

// Resume wakes a box that is paused or asleep.
func (c *Client) Resume(ctx context.Context, box string) (protocol.Box, error) {
	return command[protocol.Box](ctx, c, protocol.OpBoxResume, protocol.BoxRequest{Box: box})
}

// Sleep ends a box's processes and keeps its files.
func (c *Client) Sleep(ctx context.Context, box string) (protocol.Box, error) {
	return command[protocol.Box](ctx, c, protocol.OpBoxSleep, protocol.BoxRequest{Box: box})
}

// Restart is Sleep and Resume.
func (c *Client) Restart(ctx context.Context, box string) (protocol.Box, error) {
	return command[protocol.Box](ctx, c, protocol.OpBoxRestart, protocol.BoxRequest{Box: box})
}

// Extend moves the end of a box's lifetime.
func (c *Client) Extend(ctx context.Context, r protocol.ExtendRequest) (protocol.Box, error) {
	return command[protocol.Box](ctx, c, protocol.OpBoxExtend, r)
}

// Shape changes a box's limits, now or from its next restart.
func (c *Client) Shape(ctx context.Context, r protocol.ShapeRequest) (protocol.Box, error) {
	return command[protocol.Box](ctx, c, protocol.OpBoxShape, r)
}

// Collect removes boxes that providers have and the ledger does not hold.
func (c *Client) Collect(ctx context.Context, r protocol.CollectRequest) (protocol.Collection, error) {
	return query[protocol.Collection](ctx, c, protocol.OpBoxCollect, r)
}

// SetDeadline sets when a box stops running.
func (c *Client) SetDeadline(ctx context.Context, r protocol.DeadlineRequest) (protocol.Box, error) {
	return command[protocol.Box](ctx, c, protocol.OpBoxDeadline, r)
}

// Usage measures a box, without waking it.
func (c *Client) Usage(ctx context.Context, box string) (protocol.Usage, error) {
	return query[protocol.Usage](ctx, c, protocol.OpBoxUsage, protocol.BoxRequest{Box: box})
}
