package workers

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	noderules "github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/workers/e2b"
	"github.com/berthworks/berth/workers/provider"
)

// AddE2B offers E2B's cloud under both its names, unless the Host has other providers of those. It comes before any use
// of the Host. Empty URLs are E2B's own.
func (h *Host) AddE2B(dir, apiURL, sandboxURL string) error {
	for _, id := range []string{e2b.ID, e2b.Alias} {
		p, err := e2b.New(e2b.Config{ID: id, Dir: filepath.Join(dir, id), APIURL: apiURL, SandboxURL: sandboxURL, Key: h.e2bKey, Log: h.config.Logger})
		if err != nil {
			return err
		}
		if h.providers[id] == nil {
			h.providers[id] = p
		}
	}
	return nil
}

func isE2B(providerID string) bool { return providerID == e2b.ID || providerID == e2b.Alias }

// e2bKey asks at each use, so a node keeps no key and a replaced one holds at once.
func (h *Host) e2bKey(ctx context.Context, box string) (e2b.Key, error) {
	return ask(ctx, h.network.leaders, func(ctx context.Context, from leader) (e2b.Key, error) { return from.e2bKey(ctx, box) }, nil)
}

func (l ownLeader) e2bKey(ctx context.Context, id string) (key e2b.Key, _ error) {
	row, err := l.boxes.ledger.Row(ctx, id)
	if err != nil {
		return key, err
	}
	spec, err := l.boxes.bootSpec(row)
	if row.ID == "" || row.State.Ended() && protocol.CodeOf(err) == protocol.CodeContentErased {
		return key, protocol.Errorf(protocol.CodeSecretNotFound, "end its sandbox in E2B's dashboard", "nothing says any more which key box %.64q had", id)
	} else if err != nil {
		return key, err
	}
	name := e2b.KeyName(spec.Config)
	stored, err := l.boxes.secrets.named(ctx, row.Owner, name)
	if err == nil {
		key.Account = row.Owner + "/" + name
		key.Value, err = l.boxes.vault.OpenSecret(stored.Value)
	}
	if protocol.CodeOf(err) == protocol.CodeContentErased { // as it has just been replaced
		err = errors.New("the key for E2B could not be read")
	}
	return key, err
}

func (l *linkedLeader) e2bKey(ctx context.Context, box string) (e2b.Key, error) {
	return callSoon(ctx, readE2BKey, l.link, boxRequest{box})
}

// e2bKey answers for a box that has ended only while the node is asked to remove what a late boot has left of it.
func (r *Remote) e2bKey(ctx context.Context, asked boxRequest) (key e2b.Key, _ error) {
	_, removing := r.boxes.removingLate.Load(r.node + "/" + asked.Box)
	if err := r.hosts(ctx, asked.Box, removing); err != nil {
		return key, err
	}
	row, err := r.boxes.ledger.Row(ctx, asked.Box)
	if err != nil {
		return key, err
	} else if noderules.IsLender(r.node) || !isE2B(row.Spec.Provider) {
		return key, protocol.Errorf(protocol.CodeForbidden, "ask only for the keys of boxes on E2B", "box %s has no key for node %s", row.ID, r.node)
	}
	key, err = r.own().e2bKey(ctx, asked.Box)
	if collector, is := r.boxes.host.providers[row.Spec.Provider].(e2b.Collector); is && err == nil {
		err = collector.NoteAccount(key.Account, row.ID, row.State == protocol.BoxBooting)
	}
	if err != nil {
		return e2b.Key{}, err
	}
	return key, nil
}

// cleanerOf returns the node that does a cleanup, and lets it have the key that it needs until done is called. Orphans on
// E2B are the leader's to remove, whichever server led when they were found.
func (b *Boxes) cleanerOf(litter box.Cleanup) (node string, done func()) {
	if !isE2B(litter.Provider) || litter.Kind != events.LitterBox {
		return litter.Node, func() {}
	} else if litter.Reason == events.ReasonOrphan {
		return b.node, func() {}
	}
	b.removingLate.Store(litter.Node+"/"+litter.ID, true)
	return litter.Node, func() { b.removingLate.Delete(litter.Node + "/" + litter.ID) }
}

// withoutOthers leaves out the live boxes of other nodes, which the leader sees with the same key.
func (b *Boxes) withoutOthers(ctx context.Context, node string, refs []provider.Ref) []provider.Ref {
	return slices.DeleteFunc(refs, func(ref provider.Ref) bool {
		row, err := b.ledger.Row(ctx, ref.Box)
		return err != nil || refOf(row) == ref && row.Spec.Node != node && !row.State.Ended()
	})
}
