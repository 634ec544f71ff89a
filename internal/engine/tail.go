package engine

import (
	"context"
	"sort"
	"sync"

	"github.com/berthworks/berth/internal/rules"
)

// tailBytes is how much of the log's end stays in memory, so that those who keep up with it read and decode nothing.
const tailBytes = 1 << 20

// tail holds the events of the latest commits that this engine decided, without gaps.
type tail struct {
	mu      sync.RWMutex
	commits []tailCommit
	size    int
}

type tailCommit struct {
	facts []rules.Fact
	size  int
}

func (c tailCommit) last() uint64 { return c.facts[len(c.facts)-1].Position }

func (t *tail) add(facts []rules.Fact, size int) {
	if len(facts) == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := len(t.commits); n > 0 && t.commits[n-1].last()+1 != facts[0].Position {
		t.commits, t.size = nil, 0
	}
	t.commits, t.size = append(t.commits, tailCommit{facts, size}), t.size+size
	for t.size > tailBytes {
		t.size -= t.commits[0].size
		t.commits[0] = tailCommit{}
		t.commits = t.commits[1:]
	}
}

// page returns false unless it has the event right after filter.After.
func (t *tail) page(filter Filter) (Page, bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	from := sort.Search(len(t.commits), func(i int) bool { return t.commits[i].last() > filter.After })
	if from == len(t.commits) || t.commits[from].facts[0].Position > filter.After+1 {
		return Page{}, false
	}
	page := Page{Through: filter.After}
	for _, commit := range t.commits[from:] {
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
	if page, ok := e.tail.page(filter); ok {
		return page, nil
	}
	return e.History(ctx, filter)
}
