package engine

import (
	"context"
	"sort"
	"sync"

	"github.com/berthworks/berth/internal/rules"
)

// recentBytes is how much of the log's end stays in memory, so that those who keep up with it read and decode nothing.
const recentBytes = 1 << 20

// recent holds the events of the latest commits that this engine decided, without gaps.
type recent struct {
	mu      sync.RWMutex
	commits []recentCommit
	size    int
}

type recentCommit struct {
	facts []rules.Fact
	size  int
}

func (c recentCommit) last() uint64 { return c.facts[len(c.facts)-1].Position }

func (r *recent) add(facts []rules.Fact, size int) {
	if len(facts) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if n := len(r.commits); n > 0 && r.commits[n-1].last()+1 != facts[0].Position {
		r.commits, r.size = nil, 0
	}
	r.commits, r.size = append(r.commits, recentCommit{facts, size}), r.size+size
	for r.size > recentBytes {
		r.size -= r.commits[0].size
		r.commits[0] = recentCommit{}
		r.commits = r.commits[1:]
	}
}

// page returns false unless it has the event right after filter.After.
func (r *recent) page(filter Filter) (Page, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	from := sort.Search(len(r.commits), func(i int) bool { return r.commits[i].last() > filter.After })
	if from == len(r.commits) || r.commits[from].facts[0].Position > filter.After+1 {
		return Page{}, false
	}
	page := Page{Through: filter.After}
	for _, commit := range r.commits[from:] {
		for _, fact := range commit.facts {
			if page.More = !page.offer(fact.Event, filter); page.More {
				return page, true
			}
		}
	}
	return page, true
}

// Tail waits until the log goes on after filter.After, and then is History. The page may hold no event that matches.
// It takes no turn in the sequencer's queue while its caller keeps up, so any number of followers slow no command.
func (e *Engine) Tail(ctx context.Context, filter Filter) (Page, error) {
	if err := e.AwaitPosition(ctx, filter.After+1); err != nil {
		return Page{}, err
	}
	if page, ok := e.recent.page(filter); ok {
		return page, nil
	}
	return e.History(ctx, filter)
}
