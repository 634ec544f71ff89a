package engine

import (
	"time"

	"github.com/berthworks/berth/events"
)

const (
	// contendedShare is how many of one actor's requests a commit takes while there are others about.
	contendedShare = 32
	// contentionLasts is for how long after an actor's request the next one is expected.
	contentionLasts = time.Second
)

// turns keeps a flood from one actor out of the way of the rest. An actor who is alone fills whole commits.
type turns struct {
	last      string
	lastAt    time.Time
	contended time.Time // when two actors were last seen close together
	taken     map[string]int
	later     []*waiter
}

// areContended notes whose the waiters are, and reports whether several actors are about.
func (t *turns) areContended(batch []*waiter, now time.Time) bool {
	for _, w := range batch {
		if actor := w.request.Actor; actor != "" && actor != events.SystemActor {
			if actor != t.last && now.Sub(t.lastAt) < contentionLasts {
				t.contended = now
			}
			t.last, t.lastAt = actor, now
		}
	}
	return now.Sub(t.contended) < contentionLasts
}

// take moves the waiters whose turn it is to the front of the batch, and returns those. Each actor's keep their order.
func (t *turns) take(batch []*waiter, now time.Time) []*waiter {
	if !t.areContended(batch, now) || len(batch) <= contendedShare {
		return batch
	}
	if t.taken == nil {
		t.taken = map[string]int{}
	}
	first := batch[:0]
	for _, w := range batch {
		actor := w.request.Actor
		if t.taken[actor]++; t.taken[actor] > contendedShare && actor != "" && actor != events.SystemActor {
			t.later = append(t.later, w)
		} else {
			first = append(first, w)
		}
	}
	copy(batch[len(first):], t.later)
	clear(t.taken)
	clear(t.later)
	t.later = t.later[:0]
	return first
}
