// Package mirror keeps the files beside the log on every server: keys, blobs, uploads, and the single files ca.key,
// audit.key and admin.token.
//
//	mirror.Follow(config, routes) // on a server that does not lead, for each link
//
//	m := mirror.Lead(config) // on the leader, for one term
//	detach := m.Attach(node, link)
//	err := m.Recover(ctx)
//	err = m.Share(mirror.KeyPath(name)) // before a commit names it
//
// Keys, blobs and uploads never change, and no name is used twice. So two servers are level when each has all that either
// had, less what the ledger has given up. That one of them lacks a file is never a reason to delete it.
//
// The leader makes all the calls. A nil *Leader is that of a server which is alone.
package mirror

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/nodelink"
)

// defaultPatience is how long a call may go without progress, and how long a write waits for servers to link.
const defaultPatience = 5 * time.Second

// LeadConfig wires a Leader.
type LeadConfig struct {
	Home   home.Dir
	Logger *slog.Logger
	// Quorum says how many other servers must have a file, and how many there are. Every write calls it.
	Quorum func() (needed, others int)
	// GivenUp is the ledger's word on the path of a key or an upload. A yes deletes every copy, so it must fail or wait
	// until no earlier leader can commit any more.
	GivenUp func(ctx context.Context, path string) (bool, error)

	patience, wait time.Duration
}

// Leader keeps the other servers' files level with this one's, for one term.
type Leader struct {
	config LeadConfig
	store  *store
	term   context.Context
	end    context.CancelFunc

	work    sync.WaitGroup
	fetches singleflight.Group
	swept   atomic.Bool
	singles agreement

	mu         sync.Mutex
	peers      map[string]*peer
	sharedKeys map[string]int // how many other servers each is known to have reached
}

// Lead begins a term. It touches no file and starts nothing.
func Lead(config LeadConfig) *Leader {
	config.patience, config.wait = cmp.Or(config.patience, defaultPatience), cmp.Or(config.wait, defaultPatience)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	m := &Leader{config: config, store: &store{home: config.Home}, peers: map[string]*peer{}, sharedKeys: map[string]int{}}
	m.singles = agreement{busy: make(gate, 1), inUse: map[string][]byte{}}
	m.term, m.end = context.WithCancel(context.Background())
	return m
}

// Attach counts a server in, in the place of its earlier link, and brings both ends level in the background.
func (m *Leader) Attach(node string, link *nodelink.Link) (detach func()) {
	p := &peer{node: node, link: link, patience: m.config.patience, behind: make(chan struct{}, 1), levelling: make(gate, 1)}
	p.attached, p.detach = context.WithCancel(m.term)
	m.mu.Lock()
	if earlier := m.peers[node]; earlier != nil {
		earlier.detach()
	}
	m.peers[node] = p
	m.mu.Unlock()
	detach = func() {
		p.detach()
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.peers[node] == p {
			delete(m.peers, node)
		}
	}
	m.spawn(func() { m.keepLevel(p, m.level) })
	m.spawn(func() {
		select {
		case <-link.Done():
		case <-p.attached.Done():
		}
		detach()
	})
	return detach
}

// Close ends the term and its transfers. The links stay open, and a write that is stuck on one ends with it.
func (m *Leader) Close() error {
	if m != nil {
		m.mu.Lock()
		m.end()
		m.mu.Unlock()
		m.work.Wait()
	}
	return nil
}

// KeyChanges grows whenever the mirror adds or deletes a key here, or finds one damaged.
func (m *Leader) KeyChanges() uint64 {
	if m == nil {
		return 0
	}
	return m.store.keyChanges.Load()
}

func (m *Leader) alone() bool {
	if m == nil {
		return true
	}
	needed, others := m.config.Quorum()
	m.mu.Lock()
	defer m.mu.Unlock()
	return needed+others+len(m.peers) == 0
}

func (m *Leader) attached() []*peer {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.peers))
}

// spawn does nothing once the term has ended.
func (m *Leader) spawn(work func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.term.Err() == nil {
		m.work.Go(work)
	}
}

// gate is a lock that a context can stop waiting for.
type gate chan struct{}

func (g gate) enter(ctx context.Context) error {
	select {
	case g <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g gate) leave() { <-g }

// within returns a context that ends with either.
func within(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(other, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
