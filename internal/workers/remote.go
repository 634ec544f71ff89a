package workers

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/rules/egress"
	noderules "github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/workers/remote"
	"github.com/berthworks/berth/workers/provider"
)

const (
	maxProviders = 64
	maxSlots     = 256
)

var errDetached = errors.New("the node's link has been given up")

// Remote is another node's Host, over one link.
type Remote struct {
	boxes *Boxes
	node  string
	link  *nodelink.Link
	// serial orders the links of a node.
	serial    uint64
	detached  atomic.Bool
	decisions *rate.Limiter
	leaves    *rate.Limiter
}

// Expect adds to routes what a node may ask about its own boxes. It comes before the link is served with them.
func (b *Boxes) Expect(node string, link *nodelink.Link, routes nodelink.Routes) *Remote {
	if !noderules.IsLender(node) {
		b.host.network.leaders.inFleet.Store(true)
	}
	r := &Remote{
		boxes: b, node: node, link: link, serial: b.links.Add(1),
		decisions: rate.NewLimiter(decisionsPerSecond, decisionsPerSecond), leaves: rate.NewLimiter(leavesPerSecond, leavesPerSecond),
	}
	r.answer(routes)
	return r
}

// Attach makes the node's providers usable, in place of those of an earlier link. It returns them, and the node's pool
// of source addresses in the order of their ids.
func (r *Remote) Attach(ctx context.Context) (map[string]events.Offer, []events.EgressAddress, error) {
	described, err := describeHost.Call(ctx, r.link, nodelink.None{})
	if err != nil {
		return nil, nil, remote.Tame(err)
	}
	at := &site{providers: map[string]provider.Provider{}, ways: linkedWays{r.link}, cut: r.link.Done(), serial: r.serial}
	for _, one := range described.Providers[:min(len(described.Providers), maxProviders+1)] {
		if p, err := remote.New(r.link, one); err == nil {
			at.providers[one.ID] = p
		}
	}
	if !described.isSound(at.providers) {
		return nil, nil, protocol.Errorf(protocol.CodeInvalidRequest, "run the same release on both nodes, with up to 64 providers and 256 source addresses",
			"node %s describes its providers or its source addresses wrongly", r.node)
	}
	if id, lends := noderules.LentBy(r.node); lends && (len(at.providers) != 1 || at.providers[id] == nil) {
		return nil, nil, protocol.Errorf(protocol.CodeForbidden, "give the provider that id", "%s may offer only the provider %s", r.node, id)
	}
	b := r.boxes
	b.mu.Lock()
	defer b.mu.Unlock()
	if earlier := b.sites[r.node]; b.sites == nil || r.detached.Load() || r.node == b.node || earlier != nil && earlier.serial > r.serial {
		return nil, nil, errDetached
	}
	b.sites[r.node] = at
	return described.Offers, described.Slots, nil
}

func (d hostDescription) isSound(providers map[string]provider.Provider) bool {
	if len(providers) > maxProviders || len(providers) != len(d.Providers) || len(providers) != len(d.Offers) || len(d.Slots) > maxSlots {
		return false
	}
	for id, offer := range d.Offers {
		if providers[id] == nil || offer.Capacity.Boxes < 0 || offer.Capacity.MemoryMB < 0 || offer.Capacity.CPUs < 0 {
			return false
		}
	}
	for i, slot := range d.Slots {
		repeats := func(other events.EgressAddress) bool { return other.ID == slot.ID || other.PublicIP == slot.PublicIP }
		if public, err := netip.ParseAddr(slot.PublicIP); err != nil || public.Zone() != "" || !egress.IsSlotID(slot.ID) || slices.ContainsFunc(d.Slots[:i], repeats) {
			return false
		}
	}
	return true
}

// Detach makes the node silent, unless a later link has taken this one's place. The caller closes the link.
func (r *Remote) Detach() {
	b := r.boxes
	b.mu.Lock()
	defer b.mu.Unlock()
	r.detached.Store(true)
	if at := b.sites[r.node]; at != nil && at.serial == r.serial {
		delete(b.sites, r.node)
	}
}

// linkedWays are those of another node. It makes up for a call that it has missed when it next has a leader.
type linkedWays struct{ link *nodelink.Link }

func (w linkedWays) open(ctx context.Context, r run, how opening) error {
	_, err := openWay.Call(ctx, w.link, wayRequest{r, how})
	return remote.Tame(err)
}

func (w linkedWays) current(id string) (leave func()) {
	return func() { tell(checkWay, w.link, boxRequest{id}) }
}

func (w linkedWays) leave(ref provider.Ref) { tell(leaveWay, w.link, ref) }

func (w linkedWays) record(id string) { tell(flushWays, w.link, boxRequest{id}) }

// tell waits for a node only so long. The node finishes all the same.
func tell[Request any](m nodelink.Method[Request, nodelink.None], link *nodelink.Link, r Request) {
	_, _ = callSoon(context.Background(), m, link, r)
}
