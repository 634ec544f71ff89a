package natsapi

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// crewRest is how long a goroutine waits for more messages.
const crewRest = 5 * time.Second

// crew handles messages side by side on a bounded number of goroutines. It keeps them for a while, since a new one spends
// more on growing its stack than on its message.
type crew struct {
	ctx    context.Context
	work   *sync.WaitGroup
	handle func(*nats.Msg)
	next   chan *nats.Msg
	places chan struct{}
}

func newCrew(ctx context.Context, work *sync.WaitGroup, size int, handle func(*nats.Msg)) crew {
	return crew{ctx: ctx, work: work, handle: handle, next: make(chan *nats.Msg), places: make(chan struct{}, size)}
}

// give waits until a goroutine has taken the message.
func (c *crew) give(msg *nats.Msg) {
	select {
	case c.next <- msg:
		return
	default:
	}
	select {
	case c.next <- msg:
	case c.places <- struct{}{}:
		c.work.Go(func() { c.serve(msg) })
	}
}

func (c *crew) serve(first *nats.Msg) {
	defer func() { <-c.places }()
	c.handle(first)
	check := time.NewTicker(crewRest)
	defer check.Stop()
	for used := false; ; {
		select {
		case msg := <-c.next:
			c.handle(msg)
			used = true
		case <-check.C:
			if !used {
				return
			}
			used = false
		case <-c.ctx.Done():
			return
		}
	}
}
