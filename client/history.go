package client

import (
	"context"
	"iter"
	"time"

	"github.com/berthworks/berth/events/protocol"
)

// BoxAt describes a box as it stood at a time, or with the zero time as it is. A name means the box that had it then.
func (c *Client) BoxAt(ctx context.Context, box string, at time.Time) (protocol.Box, error) {
	return query[protocol.Box](ctx, c, protocol.OpBoxGet, protocol.ShowRequest{Box: box, At: at})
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

// Retention says for how long each class of content is kept.
func (c *Client) Retention(ctx context.Context) (protocol.Retentions, error) {
	return query[protocol.Retentions](ctx, c, protocol.OpRetentionGet, protocol.Empty{})
}

// SetRetention changes for how long a class of content is kept, and erases what is older.
func (c *Client) SetRetention(ctx context.Context, r protocol.Retention) (protocol.Retentions, error) {
	return command[protocol.Retentions](ctx, c, protocol.OpRetentionSet, r)
}

// Erase destroys sealed content for good.
func (c *Client) Erase(ctx context.Context, r protocol.EraseRequest) (protocol.Erasure, error) {
	return query[protocol.Erasure](ctx, c, protocol.OpRetentionErase, r)
}
