package engine

import "time"

const (
	// tickInterval is the longest that the sequencer sleeps, so that it can tell a quiet spell from an outage.
	tickInterval = time.Second
	// outageGap is how far apart two readings of the clock must be to count as a suspend, a stall or a jump.
	outageGap = 5 * time.Second
)

// clock gives the time of commits. It never goes back: while the machine's clock is behind, it runs at half speed until
// the two meet, so that deadlines still come.
type clock struct {
	wall     func() time.Time
	lastWall time.Time
	now      time.Time
}

// read returns the time, which is not before floor, and whether an outage lies between this reading and the last.
func (c *clock) read(floor time.Time) (now time.Time, outage bool) {
	wall := c.wall().UTC().Round(0) // without the monotonic reading, which a suspend does not move
	var elapsed time.Duration
	if !c.lastWall.IsZero() {
		elapsed = max(wall.Sub(c.lastWall), 0)
	}
	c.lastWall = wall
	c.now = latest(wall, c.now.Add(elapsed/2), floor)
	return c.now.Truncate(time.Millisecond), elapsed > outageGap
}

func latest(first time.Time, rest ...time.Time) time.Time {
	for _, t := range rest {
		if t.After(first) {
			first = t
		}
	}
	return first
}
