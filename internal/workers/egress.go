package workers

import (
	"context"
	"sync"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/workers/gateway"
	"github.com/berthworks/berth/internal/workers/local"
	"github.com/berthworks/berth/internal/workers/remote"
	"github.com/berthworks/berth/workers/provider"
)

// Ledger is what the boxes' way out needs of the log.
type Ledger interface {
	gateway.Ledger
	// Row returns the zero value for a box that there is not.
	Row(ctx context.Context, id string) (box.Box, error)
}

// ways are the ways out of one node's boxes, as the leader opens and closes them.
type ways interface {
	// open gives a run of a box its way out, unless it has one. Only a caller who knows that the run is the latest
	// may replace another's. Unless it must be known to work nothing waits, since what the box sends meanwhile is kept.
	open(ctx context.Context, run run, how opening) error
	// current returns what closes the way that a box has now, and no later one.
	current(id string) (leave func())
	// leave lets go of a box whose processes have ended, and whose namespace would otherwise stay.
	leave(ref provider.Ref)
	// record stores the decisions that are still being counted, for one box or with "" for all.
	record(id string)
}

// run is what a node needs to know of one run of a box's processes, to carry its network.
type run struct {
	Ref      provider.Ref          `json:"ref"`
	Provider string                `json:"provider"`
	Boot     string                `json:"boot"`
	Address  *events.EgressAddress `json:"address,omitzero"`
	// OwnSource says that the box may have no source address but that of its slot.
	OwnSource  bool `json:"ownSource,omitzero"`
	HasSecrets bool `json:"hasSecrets,omitzero"`
}

type opening struct {
	IsLatest bool `json:"isLatest,omitzero"`
	MustWork bool `json:"mustWork,omitzero"`
}

func runOf(row box.Box, boot string) run {
	return run{
		Ref: refOf(row), Provider: row.Spec.Provider, Boot: boot, Address: row.Address, OwnSource: row.Spec.EgressIP != "", HasSecrets: len(row.Spec.Secrets) > 0 || row.Spec.Headers != nil,
	}
}

// UseNetwork comes after UseSecrets, and before the first action and the first Expect. The function that it returns
// needs the ledger still. It cuts a single node's boxes off, and leaves those of a fleet to the next leader.
func (b *Boxes) UseNetwork(ledger Ledger) (stop func() error) {
	b.ledger = ledger
	n := b.host.network
	resign := n.follow(ownLeader{ledger, b})
	return func() error {
		if n.leaders.inFleet.Load() {
			n.recordSoon()
		} else {
			n.leaveAll()
		}
		resign()
		return nil
	}
}

func cannotFilter(p provider.Provider) error {
	return cannot(p, "hold a box to network rules, or choose its source address", "leave those out, or use the provider local")
}

func filters(p provider.Provider) bool { return remote.Is[provider.Networker](p) }

func keepsList(p provider.Provider) bool { return !filters(p) && p.Abilities().AllowList }

// allowList returns the hosts of a box whose provider holds it to them by itself.
func (b *Boxes) allowList(ctx context.Context, p provider.Provider, row box.Box) ([]string, error) {
	if !keepsList(p) {
		return nil, nil
	}
	bound, err := ownLeader{b.ledger, b}.bindings(ctx, row.ID)
	if err != nil {
		return nil, err
	} else if len(bound) > 0 {
		return nil, cannot(p, "put secrets or headers into a box's requests", "store the secret without --host, or use the provider local")
	}
	policy, err := b.ledger.Policy(ctx, row.ID)
	hosts, can := policy.AsList()
	if err == nil && !can {
		err = cannot(p, "hold a box to denials, or to rules that expire", "boot a new box with --allow alone")
	}
	return hosts, err
}

// wantsNetwork reports whether a box that is to boot would be less than was asked for without a way out.
func (b *Boxes) wantsNetwork(ctx context.Context, p provider.Provider, row box.Box) (bool, error) {
	if keepsList(p) && row.Spec.EgressIP == "" {
		return false, nil
	}
	wants := len(row.Spec.Allow) > 0 || row.Spec.EgressIP != ""
	if !wants && row.Spec.From != "" { // a fork or an undelete may have rules that were set later
		policy, err := b.ledger.Policy(ctx, row.ID)
		if err != nil {
			return false, err
		}
		wants = policy.AllowsAny()
	}
	if wants && !filters(p) {
		return false, cannotFilter(p)
	}
	return wants, nil
}

// AdmitRuleRemoval refuses for a box whose provider would go on letting it through.
func (b *Boxes) AdmitRuleRemoval(row box.Box) error {
	if row.Spec.Provider == local.ID {
		return nil // also while its node is silent
	}
	p, err := b.providerOf(row)
	if err == nil && keepsList(p) {
		return cannotChangeRules(p)
	}
	return err
}

func cannotChangeRules(p provider.Provider) error {
	return cannot(p, "change a box's network rules", "boot a new box, and give it all its hosts with --allow")
}

// AdmitEgress refuses rules for a box that could not be held to them.
func (b *Boxes) AdmitEgress(ctx context.Context, row box.Box) error {
	p, err := b.providerOf(row)
	switch {
	case protocol.CodeOf(err) == protocol.CodeNodeSilent && row.Spec.Provider == local.ID:
		return nil // so that a denial is in place when the node returns
	case err != nil:
		return err
	case keepsList(p):
		return cannotChangeRules(p)
	case !filters(p):
		return cannotFilter(p)
	case !row.Ready():
		return nil
	}
	// Any other failure passes, or means that the box has just stopped running.
	if err := b.giveWay(ctx, p, row, row.Boot, opening{MustWork: true}); protocol.CodeOf(err) != "" {
		return err
	}
	return nil
}

func (b *Boxes) giveWay(ctx context.Context, p provider.Provider, row box.Box, boot string, how opening) error {
	at, err := b.siteOf(row.Spec.Node)
	if err != nil || !filters(p) {
		return err
	}
	return at.ways.open(ctx, runOf(row, boot), how)
}

// join gives a box that has just got processes its way out.
func (b *Boxes) join(ctx context.Context, p provider.Provider, row box.Box, boot string, mustWork bool) error {
	return b.giveWay(ctx, p, row, boot, opening{IsLatest: true, MustWork: mustWork})
}

// rejoin takes up a box that another process has booted. If that fails, the next command or probe tries again.
func (b *Boxes) rejoin(ctx context.Context, p provider.Provider, row box.Box) {
	_ = b.giveWay(ctx, p, row, row.Boot, opening{})
}

// leave does nothing for a silent node, which looks after its ways when it next has a leader.
func (b *Boxes) leave(node string, ref provider.Ref) {
	if at, err := b.siteOf(node); err == nil {
		at.ways.leave(ref)
	}
}

// RecordEgress stores the decisions that are still being counted, for one box or with "" for all. Those that cannot be
// stored now are kept for later.
func (b *Boxes) RecordEgress(ctx context.Context, id string) {
	nodes := b.Nodes()
	if id != "" && len(nodes) > 1 {
		row, _ := b.ledger.Row(ctx, id) // without which no node is asked
		nodes = []string{row.Spec.Node}
	}
	var asking sync.WaitGroup
	for _, node := range nodes {
		if at, err := b.siteOf(node); err == nil {
			asking.Go(func() { at.ways.record(id) })
		}
	}
	asking.Wait()
}
