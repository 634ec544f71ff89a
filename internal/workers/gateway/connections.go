package gateway

import (
	"context"
	"sync"
	"sync/atomic"
)

const (
	// maxConnections is how many a box may have open.
	maxConnections = 512
	// A box can always have assuredConnections. For more, all boxes together have sharedConnections.
	assuredConnections = 32
	sharedConnections  = 8192
	// maxSplices is how many of a box's transfers may have one of the kernel's pipes, of which a user has few.
	maxSplices = 8
)

// Shared is what the boxes of one server draw on together. The zero value is ready.
type Shared struct{ connections atomic.Int64 }

type connection struct {
	host string
	port uint16
	cut  context.CancelFunc
}

// connections is those that one box has open.
type connections struct {
	shared  *Shared
	splices atomic.Int64

	mu  sync.Mutex
	all map[*connection]bool // whether each has been cut
}

func takeOne(count *atomic.Int64, limit int64) bool {
	taken := count.Add(1) <= limit
	if !taken {
		count.Add(-1)
	}
	return taken
}

func (c *connections) admit(one *connection) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.all) >= maxConnections || len(c.all) >= assuredConnections && !takeOne(&c.shared.connections, sharedConnections) {
		return false
	}
	if c.all == nil {
		c.all = map[*connection]bool{}
	}
	c.all[one] = false
	return true
}

func (c *connections) release(one *connection) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if delete(c.all, one); len(c.all) >= assuredConnections {
		c.shared.connections.Add(-1)
	}
}

func (c *connections) cut(chosen func(host string, port uint16) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for one, wasCut := range c.all {
		if !wasCut && chosen(one.host, one.port) {
			c.all[one] = true
			one.cut()
		}
	}
}
