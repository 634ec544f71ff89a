package client

import (
	"context"
	"time"

	"github.com/berthworks/berth/events/protocol"
)

// Boot creates a box, and returns once it takes commands.
func (c *Client) Boot(ctx context.Context, r protocol.BootRequest) (protocol.Box, error) {
	return command[protocol.Box](ctx, c, protocol.OpBoxBoot, r)
}

// Box describes the box with that name, id, or start of an id.
func (c *Client) Box(ctx context.Context, box string) (protocol.Box, error) {
	return c.BoxAt(ctx, box, time.Time{})
}

// Boxes lists boxes, oldest first, through all the pages.
func (c *Client) Boxes(ctx context.Context, r protocol.BoxListRequest) ([]protocol.Box, error) {
	boxes := []protocol.Box{}
	for {
		page, err := query[protocol.BoxPage](ctx, c, protocol.OpBoxList, r)
		if err != nil {
			return nil, err
		}
		if boxes, r.After = append(boxes, page.Boxes...), page.Next; page.Next == 0 {
			return boxes, nil
		}
	}
}

// Attach starts or renews an attachment, and returns once the box runs.
func (c *Client) Attach(ctx context.Context, r protocol.AttachRequest) (protocol.Box, error) {
	return command[protocol.Box](ctx, c, protocol.OpBoxAttach, r)
}

// Heartbeat renews an attachment without storing an event.
func (c *Client) Heartbeat(ctx context.Context, r protocol.HeartbeatRequest) error {
	_, err := query[protocol.Empty](ctx, c, protocol.OpBoxHeartbeat, r)
	return err
}

// Detach ends an attachment. If it was the last, and no command runs, it returns once the box has closed.
func (c *Client) Detach(ctx context.Context, r protocol.DetachRequest) (protocol.Box, error) {
	return command[protocol.Box](ctx, c, protocol.OpBoxDetach, r)
}

// Remove destroys a box. If that takes over 30 seconds, it returns the box as removing, and the server goes on.
func (c *Client) Remove(ctx context.Context, r protocol.RemoveRequest) (protocol.Box, error) {
	return command[protocol.Box](ctx, c, protocol.OpBoxRemove, r)
}

// BoxAt describes a box as it stood at a time, or with the zero time as it is. A name means the box that had it then.
func (c *Client) BoxAt(ctx context.Context, box string, at time.Time) (protocol.Box, error) {
	return query[protocol.Box](ctx, c, protocol.OpBoxGet, protocol.BoxQuery{Box: box, At: at})
}
