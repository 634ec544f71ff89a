package workers

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	noderules "github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/workers/winbox"
	"github.com/berthworks/berth/workers/provider"
)

// relinkWait is advised for a node that the ledger does not have as silent, as after a change of leader.
const relinkWait = 250 * time.Millisecond

// site is a node as the leader uses it.
type site struct {
	providers map[string]provider.Provider
	ways      ways
	// cut is closed once the link to the node has ended. It is nil for the leader's own.
	cut    <-chan struct{}
	serial uint64
}

func (b *Boxes) siteOf(node string) (*site, error) {
	b.mu.Lock()
	at := b.sites[node]
	b.mu.Unlock()
	if at != nil {
		select {
		case <-at.cut:
		default:
			return at, nil
		}
	}
	unreached := protocol.Errorf(protocol.CodeNodeSilent, "start that node, or try again once `berth node ls` shows it", "node %.70s cannot be reached", node)
	if noderules.IsLender(node) {
		unreached.Remedy = "start it, or try again once `berth provider ls` shows it as ready"
	}
	unreached.RetryAfterMs = relinkWait.Milliseconds()
	return nil, unreached
}

// Reaches implements Performer.
func (b *Boxes) Reaches(node string) bool {
	_, err := b.siteOf(node)
	return err == nil
}

// Nodes lists those that can be reached, this one included.
func (b *Boxes) Nodes() []string {
	b.mu.Lock()
	nodes := slices.Sorted(maps.Keys(b.sites))
	b.mu.Unlock()
	return slices.DeleteFunc(nodes, func(node string) bool { return !b.Reaches(node) })
}

// ProviderIDs lists the providers of a node, or with "" those of all. A node that cannot be reached has none.
func (b *Boxes) ProviderIDs(node string) (ids []string) {
	nodes := []string{node}
	if node == "" {
		nodes = b.Nodes()
	}
	for _, node := range nodes {
		if at, err := b.siteOf(node); err == nil {
			ids = slices.AppendSeq(ids, maps.Keys(at.providers))
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (b *Boxes) providerOn(node, id string) (provider.Provider, error) {
	at, err := b.siteOf(node)
	if err != nil {
		return nil, err
	}
	if p, ok := at.providers[id]; ok {
		return p, nil
	}
	return nil, unknownProvider("node "+node, id, b.ProviderIDs(node))
}

func unknownProvider(where, id string, known []string) error {
	if id+":" == noderules.DevicePrefix {
		return protocol.Errorf(protocol.CodeProviderUnknown, "give device:NAME, with a name from `berth device ls`", "the provider does not say which device")
	}
	if id == winbox.ID {
		return protocol.Errorf(protocol.CodeProviderUnknown, "run the server or a worker node on Windows, or choose one of: "+strings.Join(known, ", "), "%s has no provider %q", where, id)
	}
	return protocol.Errorf(protocol.CodeProviderUnknown, "choose one of: "+strings.Join(known, ", "), "%s has no provider %.70q", where, id)
}

// providerOf is the only way from a box to its provider, so that no slip in the rules can reach another incarnation's.
func (b *Boxes) providerOf(row box.Box) (provider.Provider, error) {
	if row.Disowned {
		return nil, row.NotAdopted()
	}
	return b.providerOn(row.Spec.Node, row.Spec.Provider)
}

// onlyAsPlugins are the ids that manifests know and berth has no provider for.
var onlyAsPlugins = []string{"mastra-modal", "mastra-daytona", "mastra-blaxel"}

// Admit refuses a boot that names a provider which no node has. What a provider cannot enforce, its Boot refuses.
func (b *Boxes) Admit(providerIDs ...string) error {
	for _, id := range providerIDs {
		if _, here := b.host.providers[id]; here {
			continue
		}
		if known := b.ProviderIDs(""); !slices.Contains(known, id) {
			if slices.Contains(onlyAsPlugins, id) {
				return protocol.Errorf(protocol.CodeProviderUnknown, "run a plug-in that registers that id, as docs/plugins.md describes",
					"provider %s is not built in, and no plug-in has registered it", id)
			}
			return unknownProvider("this server", id, slices.DeleteFunc(known, noderules.IsDevice))
		}
	}
	return nil
}
