package workers

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/vault"
	"github.com/berthworks/berth/workers/provider"
)

const (
	probeTimeout = 5 * time.Second
	listTimeout  = 30 * time.Second
)

// BoxesConfig wires Boxes.
type BoxesConfig struct {
	// Providers are closed with the Boxes. Of two with one id, the later counts.
	Providers []provider.Provider
	Vault     *vault.Vault
	// Uploads is the folder for the archives that boxes start from.
	Uploads string
	// Patience is how long a first attempt at a removal may take. All other bounds on attempts follow from it.
	Patience time.Duration
	Logger   *slog.Logger
}

// Boxes is the Performer of the box rules' actions, and the doors' way to the boxes of this node.
type Boxes struct {
	providers map[string]provider.Provider
	vault     *vault.Vault
	uploads   string
	patience  time.Duration
	logger    *slog.Logger
	started   startedExecs
	network   network
	secrets   secrets
}

// NewBoxes returns a Boxes.
func NewBoxes(config BoxesConfig) *Boxes {
	b := &Boxes{
		providers: map[string]provider.Provider{}, vault: config.Vault, uploads: config.Uploads,
		patience: config.Patience, logger: config.Logger,
	}
	for _, p := range config.Providers {
		b.providers[p.ID()] = p
	}
	return b
}

// Close closes the providers. Their boxes go on running.
func (b *Boxes) Close() (err error) {
	for _, p := range b.providers {
		err = errors.Join(err, p.Close())
	}
	return err
}

// ProviderIDs lists this node's providers.
func (b *Boxes) ProviderIDs() []string { return slices.Sorted(maps.Keys(b.providers)) }

func (b *Boxes) provider(id string) (provider.Provider, error) {
	if p, ok := b.providers[id]; ok {
		return p, nil
	}
	return nil, protocol.Errorf(protocol.CodeProviderUnknown, "choose one of: "+strings.Join(b.ProviderIDs(), ", "), "this server has no provider %.70q", id)
}

// providerOf is the only way from a box to its provider, so that no slip in the rules can reach another incarnation's.
func (b *Boxes) providerOf(row box.Box) (provider.Provider, error) {
	if row.Disowned {
		return nil, row.NotAdopted()
	}
	return b.provider(row.Spec.Provider)
}

// Admit refuses a boot that names a provider which this node lacks. What a provider cannot enforce, its Boot refuses.
func (b *Boxes) Admit(providerIDs ...string) error {
	for _, id := range providerIDs {
		if _, err := b.provider(id); err != nil {
			return err
		}
	}
	return nil
}

// AdmitShape refuses limits that a box's provider could not hold, so that none is saved that would keep it from waking.
func (b *Boxes) AdmitShape(row box.Box, shape events.Shape) error {
	p, err := b.providerOf(row)
	if err != nil {
		return err
	}
	if can := p.Abilities(); shape.MemoryMB > 0 && !can.MemoryLimit || shape.CPUs > 0 && !can.CPULimit {
		return cannot(p, "hold such a limit here", "`berth doctor` says what it lacks")
	}
	return nil
}

// AdmitPorts refuses a box whose ports its provider could not reach.
func (b *Boxes) AdmitPorts(row box.Box) error {
	p, err := b.providerOf(row)
	if err == nil && !p.Abilities().Ports {
		return cannot(p, "reach a box's ports", "use a box of another provider")
	}
	return err
}

func cannot(p provider.Provider, what, remedy string) error {
	return protocol.Errorf(protocol.CodeCannotEnforce, remedy, "provider %s cannot %s", p.ID(), what)
}

// Offers returns what the rules need to know of the providers. What is set in bounds takes the place of their own.
func (b *Boxes) Offers(bounds events.Capacity) map[string]events.Offer {
	offers := map[string]events.Offer{}
	for id, p := range b.providers {
		can := p.Abilities()
		offers[id] = events.Offer{Pause: can.Pause, Capacity: events.Capacity{
			Boxes: cmp.Or(bounds.Boxes, can.Capacity.Boxes), MemoryMB: cmp.Or(bounds.MemoryMB, can.Capacity.MemoryMB), CPUs: cmp.Or(bounds.CPUs, can.Capacity.CPUs),
		}}
	}
	return offers
}

// Check says what each provider can enforce here.
func (b *Boxes) Check(ctx context.Context) (checks []protocol.Check) {
	for _, id := range b.ProviderIDs() {
		checks = append(checks, b.providers[id].Check(ctx)...)
	}
	return checks
}

func refOf(row box.Box) provider.Ref {
	return provider.Ref{Box: row.ID, Installation: row.Spec.Installation, Incarnation: row.Incarnation, Life: row.Life}
}

// Probe asks a box's provider about it, and returns a finding for box.Observe.
func (b *Boxes) Probe(ctx context.Context, row box.Box) events.Payload {
	finding, err := within(ctx, probeTimeout, func(ctx context.Context) (events.Payload, error) {
		p, err := b.providerOf(row)
		if err != nil {
			return nil, err
		}
		linked := b.network.find(row.ID) // before, so that it is not that of a waking since
		status, err := p.Probe(ctx, refOf(row))
		if status.State == provider.Running {
			b.rejoin(p, row)
		} else if status.State == provider.Asleep || errors.Is(err, provider.ErrNoBox) {
			b.unlink(linked)
		}
		return asFinding(&events.BoxObserved{State: string(status.State), Boot: status.Boot}, err)
	})
	if err != nil {
		return &events.BoxObserved{State: string(protocol.BoxUnknown), Error: rules.FailureOf(providerFailed(row.Spec.Provider, "the probe of box "+row.ID, err))}
	}
	return finding
}

// List returns the boxes that one provider has, of whatever installation.
func (b *Boxes) List(ctx context.Context, providerID string) ([]provider.Ref, *protocol.Error) {
	refs, err := within(ctx, listTimeout, b.providers[providerID].List)
	if err != nil {
		return nil, providerFailed(providerID, "the list", err)
	}
	return refs, nil
}

// Connect reaches a box of this node.
func (b *Boxes) Connect(ctx context.Context, row box.Box) (provider.Box, error) {
	p, err := b.providerOf(row)
	if err != nil {
		return nil, err
	}
	return p.Connect(ctx, refOf(row))
}
