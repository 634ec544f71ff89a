package workers

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"sync"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/workers/internal/gateway"
	"github.com/berthworks/berth/workers/provider"
)

// NetworkConfig says how boxes reach the network.
type NetworkConfig struct {
	Ledger gateway.Ledger
	// Aliases gives host names the addresses that they lead to. With port 0 a box chooses the port.
	Aliases map[string]netip.AddrPort
	// Sources has the local address of each slot of the pool.
	Sources map[events.EgressAddress]netip.Addr
}

type network struct {
	NetworkConfig
	public []netip.Addr
	shared gateway.Shared

	mu    sync.Mutex
	links map[string]*link // by box; nil unless the network is in use
}

// link is the way out of one run of a box's processes.
type link struct {
	ref  provider.Ref
	boot string

	opened  chan struct{} // closed once one of the next two is set
	gateway *gateway.Gateway
	err     error
	closing sync.Once
}

// UseNetwork comes before the first action. The function that it returns cuts every box off, and needs the Ledger still.
func (b *Boxes) UseNetwork(config NetworkConfig) (stop func() error) {
	n := &b.network
	n.NetworkConfig, n.links = config, map[string]*link{}
	for slot := range config.Sources {
		if public, err := netip.ParseAddr(slot.PublicIP); err == nil {
			n.public = append(n.public, public)
		}
	}
	return func() error {
		n.mu.Lock()
		links := maps.Clone(n.links)
		n.links = nil
		n.mu.Unlock()
		var closing sync.WaitGroup
		for _, l := range links {
			closing.Go(func() { b.unlink(l) })
		}
		closing.Wait()
		return nil
	}
}

func cannotFilter(p provider.Provider) error {
	return cannot(p, "hold a box to network rules, or choose its source address", "leave those out, or use the provider local")
}

// wantsNetwork reports whether a box that is to boot would be less than was asked for without a way out.
func (b *Boxes) wantsNetwork(ctx context.Context, p provider.Provider, row box.Box) (bool, error) {
	wants := len(row.Spec.Allow) > 0 || row.Spec.EgressIP != ""
	if !wants && row.Spec.From != "" { // a fork or an undelete may have rules that were set later
		policy, err := b.network.Ledger.Policy(ctx, row.ID)
		if err != nil {
			return false, err
		}
		wants = policy.AllowsAny()
	}
	if _, can := p.(provider.Networker); wants && !can {
		return false, cannotFilter(p)
	}
	return wants, nil
}

// AdmitEgress refuses rules for a box that could not be held to them.
func (b *Boxes) AdmitEgress(ctx context.Context, row box.Box) error {
	p, err := b.providerOf(row)
	if err != nil {
		return err
	}
	if _, can := p.(provider.Networker); !can {
		return cannotFilter(p)
	}
	if !row.Ready() {
		return nil
	}
	// Any other failure passes, or means that the box has just stopped running.
	if err := b.link(p, row, row.Boot, false).listen(ctx); protocol.CodeOf(err) != "" {
		return err
	}
	return nil
}

// join gives a box that has just got processes its way out. Unless it must be known to work nothing waits for that,
// since what the box sends meanwhile is kept.
func (b *Boxes) join(ctx context.Context, p provider.Provider, row box.Box, boot string, mustWork bool) error {
	if l := b.link(p, row, boot, true); mustWork {
		return l.listen(ctx)
	}
	return nil
}

// rejoin takes up a box that another server process has booted.
func (b *Boxes) rejoin(p provider.Provider, row box.Box) { b.link(p, row, row.Boot, false) }

// link returns nil for a box that can have none. Only a caller who knows that boot is the latest may replace one.
func (b *Boxes) link(p provider.Provider, row box.Box, boot string, isLatest bool) *link {
	n := &b.network
	n.mu.Lock()
	defer n.mu.Unlock()
	networker, can := p.(provider.Networker)
	earlier := n.links[row.ID]
	switch {
	case !can || n.links == nil:
		return nil
	case earlier != nil && (earlier.boot == boot || !isLatest):
		return earlier
	}
	l := &link{ref: refOf(row), boot: boot, opened: make(chan struct{})}
	n.links[row.ID] = l
	go func() {
		defer close(l.opened)
		b.unlink(earlier)
		if l.gateway, l.err = b.openGateway(networker, row); l.err != nil {
			n.forget(l) // so that the next command or probe tries again
		}
	}()
	return l
}

func (b *Boxes) openGateway(p provider.Networker, row box.Box) (*gateway.Gateway, error) {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	way, err := p.OpenNetwork(ctx, refOf(row))
	if err != nil {
		return nil, err
	}
	n := &b.network
	dialer := gateway.Dialer{Aliases: n.Aliases, Public: n.public}
	if row.Address != nil {
		dialer.Source = n.Sources[*row.Address]
	}
	dialer.NoSource = row.Spec.EgressIP != "" && !dialer.Source.IsValid()
	return gateway.Open(gateway.Config{
		Box: row.ID, Network: way, Ledger: n.Ledger, Dialer: dialer, Shared: &n.shared, Logger: b.logger,
		Intercept: func(ctx context.Context, host string, port uint16) gateway.Carrier {
			return b.interceptor(ctx, row.ID, host, port)
		},
	})
}

func (l *link) listen(ctx context.Context) error {
	if l == nil {
		return errors.New("the server is stopping")
	}
	if <-l.opened; l.err != nil {
		return l.err
	}
	return l.gateway.Listen(ctx)
}

func (n *network) find(id string) *link {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.links[id]
}

func (n *network) forget(l *link) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.links[l.ref.Box] == l {
		delete(n.links, l.ref.Box)
	}
}

// leave lets go of a box whose processes have ended, and whose namespace would otherwise stay.
func (b *Boxes) leave(ref provider.Ref) {
	if l := b.network.find(ref.Box); l != nil && l.ref == ref {
		b.unlink(l)
	}
}

func (b *Boxes) unlink(l *link) {
	if l == nil {
		return
	}
	<-l.opened
	l.closing.Do(func() {
		if l.err != nil {
			return
		}
		if err := l.gateway.Close(); err != nil {
			b.logger.Warn("a box's last network decisions could not be stored", "box", l.ref.Box, "error", err)
		}
	})
	b.network.forget(l)
}

// RecordEgress stores the decisions that are still being counted, for one box or with "" for all. Those that cannot be
// stored now are kept for later.
func (b *Boxes) RecordEgress(id string) {
	links := map[string]*link{id: b.network.find(id)}
	if id == "" {
		b.network.mu.Lock()
		links = maps.Clone(b.network.links)
		b.network.mu.Unlock()
	}
	for _, l := range links {
		if l == nil {
			continue
		}
		if <-l.opened; l.err == nil {
			_ = l.gateway.Record()
		}
	}
}
