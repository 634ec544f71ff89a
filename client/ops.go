package client

import (
	"context"
	"iter"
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
func (c *Client) Boxes(ctx context.Context, r protocol.ListRequest) ([]protocol.Box, error) {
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

// Attach holds a box, or renews the hold, and returns once the box runs.
func (c *Client) Attach(ctx context.Context, r protocol.AttachRequest) (protocol.Box, error) {
	return command[protocol.Box](ctx, c, protocol.OpBoxAttach, r)
}

// Heartbeat renews a hold without storing an event.
func (c *Client) Heartbeat(ctx context.Context, r protocol.HeartbeatRequest) error {
	_, err := query[protocol.Empty](ctx, c, protocol.OpBoxHeartbeat, r)
	return err
}

// Detach ends a hold. If it was the last, and no command runs, it returns once the box has closed.
func (c *Client) Detach(ctx context.Context, r protocol.DetachRequest) (protocol.Box, error) {
	return command[protocol.Box](ctx, c, protocol.OpBoxDetach, r)
}

// Remove destroys a box. If that takes over 30 seconds, it returns the box as removing, and the server goes on.
func (c *Client) Remove(ctx context.Context, r protocol.RemoveRequest) (protocol.Box, error) {
	return command[protocol.Box](ctx, c, protocol.OpBoxRemove, r)
}

// Run runs a command to its end, and returns the result with the captured output. If ctx ends first, the command goes on.
func (c *Client) Run(ctx context.Context, r protocol.ExecRequest) (protocol.Exec, error) {
	return command[protocol.Exec](ctx, c, protocol.OpExecRun, r)
}

// Start starts a command for Stream, which must follow within 15 seconds or the command is ended.
func (c *Client) Start(ctx context.Context, r protocol.ExecRequest) (protocol.Exec, error) {
	return command[protocol.Exec](ctx, c, protocol.OpExecStart, r)
}

// Exec describes a command, with its captured output once it has finished.
func (c *Client) Exec(ctx context.Context, r protocol.ExecQuery) (protocol.Exec, error) {
	return query[protocol.Exec](ctx, c, protocol.OpExecGet, r)
}

// Cancel asks for a command and all its descendants to be ended, and does not wait for that.
func (c *Client) Cancel(ctx context.Context, r protocol.CancelRequest) (protocol.Exec, error) {
	return command[protocol.Exec](ctx, c, protocol.OpExecCancel, r)
}

// Events yields the events that match, in order, and an error last if there is one. With r.Wait it goes on with new ones
// until ctx ends, missing and repeating none across a restart of the server.
func (c *Client) Events(ctx context.Context, r protocol.EventsRequest) iter.Seq2[protocol.Event, error] {
	return func(yield func(protocol.Event, error) bool) {
		for r := r; ; {
			page, err := query[protocol.EventPage](ctx, c, protocol.OpEventList, r)
			if err != nil {
				yield(protocol.Event{}, err)
				return
			}
			for _, event := range page.Events {
				if !yield(event, nil) {
					return
				}
			}
			if r.Newest {
				r.Before = page.Through
			} else {
				r.After = page.Through
			}
			if r.Box = page.Box; !page.More && !r.Wait {
				return
			}
		}
	}
}

// Replay has the server check its whole log, rebuild its state aside, and compare that with the live one.
func (c *Client) Replay(ctx context.Context) (protocol.Replay, error) {
	return query[protocol.Replay](ctx, c, protocol.OpLogReplay, protocol.Empty{})
}

// Status describes the server.
func (c *Client) Status(ctx context.Context) (protocol.ServerStatus, error) {
	return query[protocol.ServerStatus](ctx, c, protocol.OpServerStatus, protocol.Empty{})
}

// Check says what the server's machine can enforce, and how to fix what it cannot.
func (c *Client) Check(ctx context.Context) (protocol.Checks, error) {
	return query[protocol.Checks](ctx, c, protocol.OpServerCheck, protocol.Empty{})
}

// Stop asks the server to stop, and does not wait for that. Boxes keep running.
func (c *Client) Stop(ctx context.Context) error {
	_, err := query[protocol.Empty](ctx, c, protocol.OpServerStop, protocol.Empty{})
	return err
}
