package mcpapi

import (
	"context"
	"slices"
	"sync"

	"github.com/berthworks/berth/events/protocol"
)

// One token may have so many calls of tools under way, and so many bytes in their messages, of which the SDK keeps copies.
const maxCalls, maxCallBytes = 128, 16 << 20

var errCancelled = protocol.Errorf(protocol.CodeExecInterrupted, "call again if it is still wanted", "the call was cancelled")

// calls are those under way. A cancellation comes in a request of its own, and the SDK has no session to find them by.
type calls struct {
	mu       sync.Mutex
	byBearer map[string][]*call
}

type call struct {
	client, id string
	size       int
	cancel     context.CancelCauseFunc
}

func (c *calls) begin(ctx context.Context, bearer, client, id string, size int) (_ context.Context, done func(), _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	held := size
	for _, each := range c.byBearer[bearer] {
		held += each.size
	}
	switch {
	case len(c.byBearer[bearer]) >= maxCalls:
		return nil, nil, protocol.Errorf(protocol.CodeOverloaded, "wait for some answers, then try again", "the token already has %d calls under way", maxCalls)
	case held > maxCallBytes:
		return nil, nil, protocol.Errorf(protocol.CodeOverloaded, "wait for some answers, then try again", "the token's calls under way may have %d MiB together", maxCallBytes>>20)
	case c.byBearer == nil:
		c.byBearer = map[string][]*call{}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	begun := &call{client, id, size, cancel}
	c.byBearer[bearer] = append(c.byBearer[bearer], begun)
	return ctx, func() {
		cancel(nil)
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.byBearer[bearer] = slices.DeleteFunc(c.byBearer[bearer], func(other *call) bool { return other == begun }); len(c.byBearer[bearer]) == 0 {
			delete(c.byBearer, bearer)
		}
	}, nil
}

// cancel ignores a client that has no name, since it cannot be told from others that count their requests alike.
func (c *calls) cancel(bearer, client, id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, each := range c.byBearer[bearer] {
		if client != "" && each.client == client && each.id == id {
			each.cancel(errCancelled)
		}
	}
}
