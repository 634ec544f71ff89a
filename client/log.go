package client

import (
	"context"
	"iter"

	"github.com/berthworks/berth/events/protocol"
)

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

// Publish adds an event from outside.
func (c *Client) Publish(ctx context.Context, r protocol.PublishRequest) (protocol.Published, error) {
	return command[protocol.Published](ctx, c, protocol.OpEventPublish, r)
}

// Replay has the server check its whole log, rebuild its state aside, and compare that with the live one.
func (c *Client) Replay(ctx context.Context) (protocol.Replay, error) {
	return query[protocol.Replay](ctx, c, protocol.OpLogReplay, protocol.Empty{})
}
