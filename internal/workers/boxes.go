package workers

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/mirror"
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
	// Node is the name of the Host's node.
	Node  string
	Host  *Host
	Vault *vault.Vault
	// Uploads is the folder for the archives that boxes start from.
	Uploads string
	// Registries are those that any member's pull is trusted with.
	Registries []string
	// Patience is how long a first attempt at a removal may take. All other bounds on attempts follow from it.
	Patience time.Duration
	Logger   *slog.Logger
}

// Boxes is the Performer of the box rules' actions, and the doors' way to the boxes of every node. It lasts for as long as
// its node leads.
type Boxes struct {
	node     string
	host     *Host
	vault    *vault.Vault
	uploads  string
	mirror   *mirror.Leader
	patience time.Duration
	logger   *slog.Logger
	started  startedExecs
	ledger   Ledger
	secrets  secrets

	registries []string
	pulls      sync.Map // of pulling, by box
	// removingLate has "NODE/BOX" while that node removes a sandbox on E2B whose box has ended.
	removingLate sync.Map

	links atomic.Uint64 // how many there have been
	mu    sync.Mutex
	sites map[string]*site // by node; nil once closed
}

// NewBoxes returns a Boxes.
func NewBoxes(config BoxesConfig) *Boxes {
	return &Boxes{
		node: config.Node, host: config.Host, vault: config.Vault, uploads: config.Uploads, patience: config.Patience, logger: config.Logger,
		registries: config.Registries,
		sites:      map[string]*site{config.Node: {providers: config.Host.providers, ways: config.Host.network}},
	}
}

// Close lets go of all nodes, and leaves the Host open.
func (b *Boxes) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sites = nil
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

// Check says what each provider can enforce on this node.
func (b *Boxes) Check(ctx context.Context) []protocol.Check { return b.host.Check(ctx) }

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
		at, err := b.siteOf(row.Spec.Node)
		if err != nil {
			return nil, err
		}
		leave := at.ways.current(row.ID) // before, so that it is not that of a waking since
		status, err := p.Probe(ctx, refOf(row))
		if status.State == provider.Running {
			b.rejoin(ctx, p, row)
		} else if status.State == provider.Asleep || errors.Is(err, provider.ErrNoBox) {
			leave()
		}
		return asFinding(&events.BoxObserved{State: string(status.State), Boot: status.Boot}, err)
	})
	if silent, _ := errors.AsType[*protocol.Error](err); protocol.CodeOf(err) == protocol.CodeNodeSilent {
		return &events.BoxObserved{State: string(protocol.BoxUnknown), Error: rules.FailureOf(silent)}
	} else if err != nil {
		return &events.BoxObserved{State: string(protocol.BoxUnknown), Error: rules.FailureOf(providerFailed(row.Spec.Provider, "the probe of box "+row.ID, err))}
	}
	return finding
}

// List returns the boxes that one provider of a node has, of whatever installation.
// Only the leader lists E2B, since that needs the keys of boxes that have ended.
func (b *Boxes) List(ctx context.Context, node, providerID string) ([]provider.Ref, *protocol.Error) {
	if isE2B(providerID) && node != b.node {
		return nil, nil
	}
	p, err := b.providerOn(node, providerID)
	if refusal, refused := errors.AsType[*protocol.Error](err); refused {
		return nil, refusal
	}
	refs, err := within(ctx, listTimeout, p.List)
	if isE2B(providerID) { // where one owner's key may fail, and the others' not
		refs = b.withoutOthers(ctx, node, refs)
	} else if err != nil {
		refs = nil
	}
	if err != nil {
		return refs, providerFailed(providerID, "the list", err)
	}
	return refs, nil
}

// Connect reaches a box.
func (b *Boxes) Connect(ctx context.Context, row box.Box) (provider.Box, error) {
	p, err := b.providerOf(row)
	if err != nil {
		return nil, err
	}
	return p.Connect(ctx, refOf(row))
}
