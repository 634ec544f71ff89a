package workers

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/berthworks/berth/internal/workers/gateway"
	"github.com/berthworks/berth/workers/provider"
)

// partingLimit is how long the last decisions can hold up a change of leader, or the stop of a node.
const partingLimit = time.Second

// network is the ways out of the boxes on this machine.
type network struct {
	config    HostConfig
	providers map[string]provider.Provider
	public    []netip.Addr
	shared    gateway.Shared
	leaders   *leaders

	mu    sync.Mutex
	exits map[string]*exit // by box; nil once the Host is closed
}

// exit is the way out of one run of a box's processes.
type exit struct {
	run

	opened  chan struct{} // closed once one of the next two is set
	gateway *gateway.Gateway
	err     error
	closing sync.Once
}

func newNetwork(config HostConfig, providers map[string]provider.Provider) *network {
	n := &network{config: config, providers: providers, leaders: newLeaders(), exits: map[string]*exit{}}
	for slot := range config.Sources {
		if public, err := netip.ParseAddr(slot.PublicIP); err == nil {
			n.public = append(n.public, public)
		}
	}
	return n
}

// follow has the gateways ask a leader, until resign is called.
func (n *network) follow(l leader) (resign func()) {
	ctx, cancel := context.WithCancel(context.Background())
	unseat := n.leaders.seat(l)
	var sweeping sync.WaitGroup
	if exits := n.all(); len(exits) > 0 {
		sweeping.Go(func() { n.sweep(ctx, exits) })
	}
	return func() {
		unseat()
		cancel()
		sweeping.Wait()
	}
}

// sweep lets go of the boxes that an earlier leader ended without getting to say so.
func (n *network) sweep(ctx context.Context, exits []*exit) {
	for _, e := range exits {
		limited, cancel := context.WithTimeout(ctx, probeTimeout)
		status, err := n.providers[e.Provider].Probe(limited, e.Ref)
		if cancel(); status.State == provider.Asleep || errors.Is(err, provider.ErrNoBox) {
			n.shut(e)
		}
	}
}

func (n *network) open(ctx context.Context, r run, how opening) error {
	e, err := n.exitOf(r, how.IsLatest)
	if !how.MustWork {
		return nil
	} else if err != nil {
		return err
	}
	if <-e.opened; e.err != nil {
		return e.err
	}
	return e.gateway.Listen(ctx)
}

func (n *network) exitOf(r run, isLatest bool) (*exit, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	networker, can := n.providers[r.Provider].(provider.Networker)
	earlier := n.exits[r.Ref.Box]
	switch {
	case !can || n.exits == nil:
		return nil, errors.New("the node carries no network for the box")
	case earlier != nil && (earlier.Boot == r.Boot || !isLatest):
		return earlier, nil
	}
	e := &exit{run: r, opened: make(chan struct{})}
	n.exits[r.Ref.Box] = e
	go func() {
		defer close(e.opened)
		n.shut(earlier)
		if e.gateway, e.err = n.openGateway(networker, r); e.err != nil {
			n.forget(e) // so that the next command or probe tries again
		}
	}()
	return e, nil
}

func (n *network) openGateway(p provider.Networker, r run) (*gateway.Gateway, error) {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	way, err := p.OpenNetwork(ctx, r.Ref)
	if err != nil {
		return nil, err
	}
	dialer := gateway.Dialer{Aliases: n.config.Aliases, Public: n.public}
	if r.Address != nil {
		dialer.Source = n.config.Sources[*r.Address]
	}
	dialer.NoSource = r.OwnSource && !dialer.Source.IsValid()
	ledger := &boxLedger{leaders: n.leaders, run: r}
	return gateway.Open(gateway.Config{
		Box: r.Ref.Box, Network: way, Ledger: ledger, Dialer: dialer, Shared: &n.shared, Logger: n.config.Logger, Intercept: ledger.intercept,
	})
}

func (n *network) find(id string) *exit {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.exits[id]
}

func (n *network) all() []*exit {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Values(n.exits))
}

func (n *network) forget(e *exit) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.exits[e.Ref.Box] == e {
		delete(n.exits, e.Ref.Box)
	}
}

func (n *network) current(id string) (leave func()) {
	e := n.find(id)
	return func() { n.shut(e) }
}

func (n *network) leave(ref provider.Ref) {
	if e := n.find(ref.Box); e != nil && e.Ref == ref {
		n.shut(e)
	}
}

func (n *network) leaveAll() { n.shutAll(n.all()) }

func (n *network) close() {
	n.mu.Lock()
	exits := slices.Collect(maps.Values(n.exits))
	n.exits = nil
	n.mu.Unlock()
	n.shutAll(exits)
}

func (n *network) shutAll(exits []*exit) {
	var closing sync.WaitGroup
	for _, e := range exits {
		closing.Go(func() { n.shut(e) })
	}
	closing.Wait()
}

func (n *network) shut(e *exit) {
	if e == nil {
		return
	}
	<-e.opened
	e.closing.Do(func() {
		if e.err != nil {
			return
		}
		if err := e.gateway.Close(); err != nil {
			n.config.Logger.Warn("a box's last network decisions could not be stored", "box", e.Ref.Box, "error", err)
		}
	})
	n.forget(e)
}

func (n *network) record(id string) {
	if id != "" {
		n.find(id).record()
		return
	}
	var recording sync.WaitGroup
	for _, e := range n.all() {
		recording.Go(e.record)
	}
	recording.Wait()
}

// recordSoon is for a leader that is about to go, and may be unable to store anything. The next one gets the rest.
func (n *network) recordSoon() {
	recorded := make(chan struct{})
	go func() {
		defer close(recorded)
		n.record("")
	}()
	select {
	case <-recorded:
	case <-time.After(partingLimit):
	}
}

func (e *exit) record() {
	if e == nil {
		return
	}
	if <-e.opened; e.err == nil {
		_ = e.gateway.Record() // which keeps what it cannot store
	}
}
