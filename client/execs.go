package client

import (
	"context"
	"iter"

	"github.com/berthworks/berth/events/protocol"
)

// Run runs a command to its end, and returns the result with the captured output. If ctx ends first, the command goes on.
func (c *Client) Run(ctx context.Context, r protocol.ExecRequest) (protocol.Exec, error) {
	return command[protocol.Exec](ctx, c, protocol.OpExecRun, r)
}

// StartExec starts a command for StreamExec, which must follow within 15 seconds or the command is ended.
func (c *Client) StartExec(ctx context.Context, r protocol.ExecRequest) (protocol.Exec, error) {
	return command[protocol.Exec](ctx, c, protocol.OpExecStart, r)
}

// Exec describes a command, with its captured output once it has finished.
func (c *Client) Exec(ctx context.Context, r protocol.ExecQuery) (protocol.Exec, error) {
	return query[protocol.Exec](ctx, c, protocol.OpExecGet, r)
}

// CancelExec asks for a command and all its descendants to be ended, and does not wait for that.
func (c *Client) CancelExec(ctx context.Context, r protocol.CancelExecRequest) (protocol.Exec, error) {
	return command[protocol.Exec](ctx, c, protocol.OpExecCancel, r)
}

// Execs yields the commands that a box was given, oldest first and without their output, and an error last if there is one.
func (c *Client) Execs(ctx context.Context, box string) iter.Seq2[protocol.Exec, error] {
	return func(yield func(protocol.Exec, error) bool) {
		for r := (protocol.ExecListRequest{Box: box}); ; {
			page, err := query[protocol.ExecPage](ctx, c, protocol.OpExecList, r)
			if err != nil {
				yield(protocol.Exec{}, err)
				return
			}
			for _, exec := range page.Execs {
				if !yield(exec, nil) {
					return
				}
			}
			if r.Box, r.After = page.Box, page.Next; page.Next == 0 {
				return
			}
		}
	}
}
