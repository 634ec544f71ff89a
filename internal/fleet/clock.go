package fleet

import (
	"sync"
	"time"
)

// reading is a time of day, carried on by the machine's monotonic clock.
type reading struct{ wall, taken time.Time }

func read(wall time.Time) reading { return reading{wall.Round(0), time.Now()} }

func (r reading) now() time.Time { return r.wall.Add(time.Since(r.taken)) }

func (r reading) agreesWith(wall time.Time) bool {
	return !r.taken.IsZero() && wall.Round(0).Sub(r.now()).Abs() <= maxSkew
}

// Clock is a leader's. The log's time never goes back, so one commit after a jump would end boxes early for good. This clock
// goes on as if there had been none, and its leader resigns.
type Clock struct {
	wall func() time.Time

	mu     sync.Mutex
	last   reading
	jumped bool
}

// NewClock starts from the present time.
func NewClock(wall func() time.Time) *Clock { return &Clock{wall: wall, last: read(wall())} }

// Now returns the time.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if wall := c.wall(); !c.jumped && c.last.agreesWith(wall) {
		c.last = read(wall)
		return wall
	}
	c.jumped = true
	return c.last.now()
}

// Jumped reports whether the machine's clock has.
func (c *Clock) Jumped() bool {
	c.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.jumped
}
