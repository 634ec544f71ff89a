package workers

import (
	"cmp"
	"context"
	"crypto/tls"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/rules/egress"
	"github.com/berthworks/berth/internal/workers/inject"
	"github.com/berthworks/berth/internal/workers/remote"
	"github.com/berthworks/berth/workers/provider"
)

// answerLimit is how long a connection waits for its leader's word, before the node makes do or asks again.
const answerLimit = 3 * time.Second

// Lend lets the leader at the other end of a link use the Host. It comes before the link is served with those routes,
// and end after that.
func (h *Host) Lend(routes nodelink.Routes, link *nodelink.Link) (end func()) {
	h.tidied.Do(func() {
		if err := os.RemoveAll(h.config.Scratch); err != nil {
			h.config.Logger.Warn("what a crash has left in transit could not be deleted", "error", err)
		}
	})
	n := h.network
	described := hostDescription{
		Offers: h.Offers(),
		Slots:  slices.SortedFunc(maps.Keys(h.config.Sources), func(a, b events.EgressAddress) int { return cmp.Compare(a.ID, b.ID) }),
		Providers: remote.Serve(routes, remote.Config{
			Providers: slices.Collect(maps.Values(h.providers)), As: h.config.LentAs, PublicPulls: h.config.PublicPulls, Scratch: h.config.Scratch, Around: n.aroundExec,
		}),
	}
	describeHost.Handle(routes, func(context.Context, nodelink.None) (hostDescription, error) { return described, nil })
	openWay.Handle(routes, func(ctx context.Context, r wayRequest) (none nodelink.None, _ error) {
		return none, n.open(ctx, r.Run, r.How)
	})
	leaveWay.Handle(routes, func(_ context.Context, ref provider.Ref) (none nodelink.None, _ error) {
		n.leave(ref)
		return none, nil
	})
	checkWay.Handle(routes, func(ctx context.Context, r boxRequest) (none nodelink.None, _ error) {
		if e := n.find(r.Box); e != nil {
			n.sweep(ctx, []*exit{e})
		}
		return none, nil
	})
	flushWays.Handle(routes, func(_ context.Context, r boxRequest) (none nodelink.None, _ error) {
		n.record(r.Box)
		return none, nil
	})
	n.leaders.inFleet.Store(true)
	return n.follow(&linkedLeader{link: link})
}

// RecordEgress sends the leader the decisions that are still being counted. A node that is stopping calls it while it
// has its link. It takes a second at most.
func (h *Host) RecordEgress() { h.network.recordSoon() }

// aroundExec does on the node what a leader does around a command in a box of its own.
func (n *network) aroundExec(note jsontext.Value) (after func()) {
	var r run
	if json.Unmarshal(note, &r) != nil || r.Ref.Box == "" {
		return func() {}
	}
	_, _ = n.exitOf(r, false) // a provider may have no network
	return func() { n.record(r.Ref.Box) }
}

// linkedLeader is a Boxes at the other end of a link.
type linkedLeader struct {
	link   *nodelink.Link
	leaves inject.Leaves
}

func callSoon[Request, Answer any](ctx context.Context, m nodelink.Method[Request, Answer], link *nodelink.Link, r Request) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	return m.Call(ctx, link, r)
}

func (l *linkedLeader) Policy(ctx context.Context, box string) (egress.Policy, error) {
	return callSoon(ctx, readPolicy, l.link, boxRequest{box})
}

func (l *linkedLeader) Follow(ctx context.Context, box string, changed func(egress.Policy)) error {
	stream, err := followPolicy.Open(ctx, l.link, boxRequest{box})
	if err != nil {
		return err
	}
	defer stream.Close()
	for {
		var policy egress.Policy
		if err := stream.Await(&policy); err != nil {
			return err
		}
		changed(policy)
	}
}

func (l *linkedLeader) Record(ctx context.Context, box string, decisions []events.EgressDecision) error {
	_, err := recordDecisions.Call(ctx, l.link, decisionsRequest{box, decisions})
	return err
}

func (l *linkedLeader) bindings(ctx context.Context, box string) ([]events.Binding, error) {
	return callSoon(ctx, readBindings, l.link, boxRequest{box})
}

func (l *linkedLeader) secrets(ctx context.Context, box string, binding events.Binding) (secrets []inject.Secret, _ error) {
	told, err := callSoon(ctx, readSecrets, l.link, secretsRequest{box, binding})
	for _, s := range told {
		secrets = append(secrets, inject.Secret{Placeholder: s.Placeholder, Value: string(s.Value), Header: s.Header})
	}
	return secrets, err
}

func (l *linkedLeader) certificate(ctx context.Context, box, host string) (*tls.Certificate, error) {
	return l.leaves.Of(host, func(host string, publicKey []byte) ([]byte, error) {
		return callSoon(ctx, signLeaf, l.link, leafRequest{box, host, publicKey})
	})
}
