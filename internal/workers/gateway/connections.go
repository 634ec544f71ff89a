package gateway

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/berthworks/berth/internal/memcap"
	"github.com/berthworks/berth/internal/pump"
)

const (
	// maxConnections is how many a box may have open.
	maxConnections = 512
	// A box can always have assuredConnections. For more, all boxes together have sharedConnections, with ample memory.
	assuredConnections = 32
	sharedConnections  = 8192
	// carriedWeight is as how many of those one counts that a Carrier has, for the memory that TLS and HTTP take.
	carriedWeight = 8
	// maxSplices is how many of a box's transfers may have one of the kernel's pipes, of which a user has few.
	maxSplices = 8
)

// Shared is what the boxes of one server draw on together. The zero value is ready.
type Shared struct {
	connections atomic.Int64
	buffers     pump.Pool
}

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

func take(count *atomic.Int64, n, limit int64) bool {
	taken := count.Add(n) <= limit
	if !taken {
		count.Add(-n)
	}
	return taken
}

func (s *Shared) take(n int64) bool {
	return take(&s.connections, n, int64(memcap.Scale(sharedConnections)))
}

func (c *connections) admit(one *connection) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.all) >= maxConnections || len(c.all) >= assuredConnections && !c.shared.take(1) {
		return false
	}
	if c.all == nil {
		c.all = map[*connection]bool{}
	}
	c.all[one] = false
	return true
}

// weigh has a connection that was admitted count as a Carrier's.
func (c *connections) weigh() (free func(), ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.all) <= assuredConnections {
		return func() {}, true
	}
	return func() { c.shared.connections.Add(1 - carriedWeight) }, c.shared.take(carriedWeight - 1)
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
