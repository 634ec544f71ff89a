package workers

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/workers/provider"
)

// HostConfig wires a Host.
type HostConfig struct {
	// Providers are closed with the Host. Of two with one id, the later counts.
	Providers []provider.Provider
	// LentAs, if set, is the id that the only provider goes by in place of its own, as a device's does.
	LentAs string
	// PublicPulls keeps a leader's pulls from this machine's registry credentials and from private addresses.
	PublicPulls bool
	// Capacity, where it is set, takes the place of each provider's own.
	Capacity events.Capacity
	// Aliases gives host names the addresses that they lead to. With port 0 a box chooses the port.
	Aliases map[string]netip.AddrPort
	// Sources has the local address of each slot of the pool.
	Sources map[events.EgressAddress]netip.Addr
	// Scratch is a folder of the Host's own, for the archives that a leader sends. The first Lend empties it.
	Scratch string
	Logger  *slog.Logger
}

// Host is a node's providers and its boxes' way out. It outlasts leaders, and has one user at a time: a Boxes or a Lend.
type Host struct {
	config    HostConfig
	providers map[string]provider.Provider
	network   *network
	tidied    sync.Once
}

// NewHost returns a Host.
func NewHost(config HostConfig) *Host {
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	h := &Host{config: config, providers: map[string]provider.Provider{}}
	for _, p := range config.Providers {
		h.providers[cmp.Or(config.LentAs, p.ID())] = p
	}
	h.network = newNetwork(config, h.providers)
	return h
}

// Close cuts the boxes off and closes the providers. The boxes go on running.
func (h *Host) Close() (err error) {
	h.network.close()
	for _, p := range h.providers {
		err = errors.Join(err, p.Close())
	}
	return err
}

// Offers returns what the rules need to know of the providers.
func (h *Host) Offers() map[string]events.Offer {
	offers, bounds := map[string]events.Offer{}, h.config.Capacity
	for id, p := range h.providers {
		can := p.Abilities()
		_, moves := p.(mover)
		offers[id] = events.Offer{Pause: can.Pause, Move: moves, Capacity: events.Capacity{
			Boxes: cmp.Or(bounds.Boxes, can.Capacity.Boxes), MemoryMB: cmp.Or(bounds.MemoryMB, can.Capacity.MemoryMB), CPUs: cmp.Or(bounds.CPUs, can.Capacity.CPUs),
		}}
	}
	return offers
}

// Check says what each provider can enforce here.
func (h *Host) Check(ctx context.Context) (checks []protocol.Check) {
	for _, id := range slices.Sorted(maps.Keys(h.providers)) {
		checks = append(checks, h.providers[id].Check(ctx)...)
	}
	return checks
}
