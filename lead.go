package berth

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/fleet"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/rules/egress"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/timespan"
)

const (
	logWatch, diskWatch = 500 * time.Millisecond, 5 * time.Second
	// logPatience is longer than an election of JetStream's takes.
	logPatience = 12 * time.Second
)

// backedLog lets the leader trust the end of the log only while a majority is behind it.
type backedLog struct {
	engine.Log
	term *term
}

func (l backedLog) Last(ctx context.Context) (uint64, error) {
	last, err := l.Log.Last(ctx)
	if leader := l.term.leader.Load(); err == nil && leader != nil {
		err = leader.Backed()
	}
	return last, err
}

// gather takes the other nodes' links, and returns once enough servers have come to have every key.
func (t *term) gather(ctx context.Context) error {
	member, e := t.fleet.member.Load(), t.service.Engine
	if err := t.command(ctx, node.Found{Node: t.name, Key: member.Self().Key}); err != nil {
		return err
	}
	if err := t.describeSelf(ctx); err != nil {
		return err
	}
	status, err := e.Status(ctx)
	if err != nil {
		return err
	}
	leader, err := member.Lead(ctx, fleet.Term{Epoch: status.Epoch, Now: t.now, Read: t.readNodes, Join: t.join, Miss: t.miss, Serve: t.servePeer})
	if err != nil {
		return err
	}
	t.leader.Store(leader)
	close(t.inFleet)
	for leader.Backed() != nil {
		select {
		case err := <-leader.Lost():
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
	return t.files.Recover(ctx)
}

func (t *term) resign() error {
	if leader := t.leader.Load(); leader != nil {
		return leader.Close()
	}
	return nil
}

// found makes a single node the first of a fleet, while it serves.
func (t *term) found(ctx context.Context) error {
	t.founding.Lock()
	defer t.founding.Unlock()
	if t.leader.Load() != nil {
		return nil
	}
	if t.fleet.member.Load() == nil {
		status, err := t.service.Engine.Status(ctx)
		if err != nil {
			return err
		}
		listener, err := t.listenForFleet("")
		if err != nil {
			return err
		}
		member, err := fleet.Found(t.fleetConfig(), t.name, status.Installation, t.config.NATS.URL != "")
		if err != nil {
			return errors.Join(err, listener.Close(), t.fleet.routeHolder.Close())
		}
		t.serveFleet(member, listener)
	}
	return t.gather(ctx)
}

// serveUntilLost ends the term when the node stops, another must lead, or the log is ready to move to its replicas.
func (t *term) serveUntilLost() {
	var why error
	select {
	case <-t.ctx.Done():
	case <-t.inFleet:
		why = t.watch()
	}
	if t.ctx.Err() != nil {
		t.fleet.termErr = t.close()
		return
	}
	if t.shared {
		t.config.Logger.Warn("this server gives up the lead", "because", why)
	}
	if err := t.close(); err != nil {
		t.config.Logger.Warn("the term did not end in good order", "error", err)
	}
	if errors.Is(why, errReadyToShare) {
		t.switchToReplicas()
	}
}

func (t *term) watch() error {
	ctx, end := context.WithCancelCause(t.ctx)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	if t.shared {
		t.config.Logger.Info("leading")
		watchers.Go(func() { end(t.watchLog(ctx)) })
		watchers.Go(func() { t.tendReplicas(ctx) })
	} else {
		watchers.Go(func() { end(t.grow(ctx)) })
	}
	select {
	case why := <-t.leader.Load().Lost():
		end(why)
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

func (t *term) watchLog(ctx context.Context) error {
	var epoch uint64
	for reached := time.Now(); ctx.Err() == nil; timespan.Pause(ctx, logWatch) {
		asking, cancel := context.WithDeadline(ctx, reached.Add(logPatience))
		status, err := t.service.Engine.Status(asking)
		cancel()
		switch epoch = cmp.Or(epoch, status.Epoch); {
		case t.clock.Jumped():
			return errors.New("its clock has jumped")
		case err == nil && status.Epoch != epoch:
			return errors.New("another server has taken over")
		case err == nil || protocol.CodeOf(err) == protocol.CodeOverloaded:
			reached = time.Now()
		case time.Since(reached) >= logPatience || protocol.CodeOf(err) == protocol.CodeLogDamaged:
			return err
		}
	}
	return ctx.Err()
}

func (t *term) fileQuorum() (needed, others int) {
	roster := t.roster()
	if t.growing.Load() {
		roster.Stage = fleet.Replicated
	}
	return roster.Majority() - 1, max(len(roster.Voters())-1, 0)
}

func (t *term) readNodes(ctx context.Context) (ledger fleet.Ledger, err error) {
	err = t.service.Engine.ReadLocal(ctx, func(v *state.View) error {
		ledger = fleet.Ledger{Position: service.AuditHead(v).Position, Silent: map[string]bool{}, Removed: map[string]bool{}}
		for _, n := range node.Nodes.Scan(v, "", "") {
			if ledger.Silent[n.Name], ledger.Removed[n.Key] = n.Silent(), n.Removed; !n.Removed && n.Key != "" {
				ledger.Nodes = append(ledger.Nodes, fleet.Entry{Name: n.Name, Role: n.Role, Key: n.Key, Address: n.Address, Route: n.Route})
			}
		}
		return nil
	})
	return ledger, err
}

func (t *term) join(ctx context.Context, r fleet.JoinRequest) (string, error) {
	return t.service.JoinNode(ctx, r.Secret, node.Join{Key: r.Key, Name: r.Name, Role: r.Role})
}

func (t *term) miss(ctx context.Context, name string) {
	if t.command(ctx, node.Miss{Node: name}) == nil { // or it is missed again
		t.config.Logger.Warn("a node has fallen silent", "node", name)
		t.nodeChanged(ctx, name)
	}
}

func (t *term) describeSelf(ctx context.Context) error {
	slots, _, _ := t.config.Egress.pool() // which the start has checked
	described := t.described()
	described.Providers = t.host.Offers()
	return t.describe(ctx, t.name, described, slots)
}

func (t *term) describe(ctx context.Context, name string, described events.NodeDescribed, slots []events.EgressAddress) error {
	// If this fails, a box that gets a slot which has gone makes no connections.
	if err := t.command(ctx, egress.DescribePool{Node: name, Slots: slots}); err != nil {
		t.config.Logger.Warn("the pool of source addresses could not be recorded", "node", name, "error", err)
	}
	return t.command(ctx, node.Describe{Node: name, NodeDescribed: described})
}

func (t *term) nodeChanged(ctx context.Context, name string) {
	if err := t.service.NodeChanged(ctx, name); err != nil && ctx.Err() == nil {
		t.config.Logger.Warn("a node's boxes could not be looked at", "node", name, "error", err)
	}
}

func (t *term) servePeer(ctx context.Context, peer *fleet.Peer) {
	remote := t.service.Boxes.Expect(peer.Name, peer.Link, peer.Routes)
	defer remote.Detach()
	if peer.Role == events.NodeServer {
		t.takeForwarded(peer)
	}
	ctx, cut := context.WithCancel(ctx)
	var serving sync.WaitGroup
	defer serving.Wait()
	defer cut()
	serving.Go(func() {
		defer cut()
		peer.Link.Serve(ctx, peer.Routes)
	})
	described := peer.Described
	if peer.Role == events.NodeServer {
		defer t.files.Attach(peer.Name, peer.Link)()
	} else {
		described.Address, described.Route = "", ""
	}
	offers, slots, err := remote.Attach(ctx)
	if described.Providers = offers; err == nil {
		err = t.welcome(ctx, peer, described, slots)
	}
	if err != nil && ctx.Err() == nil {
		t.config.Logger.Warn("a node could not be taken on", "node", peer.Name, "error", err)
		timespan.Pause(ctx, time.Second) // since it will be back at once
		return
	}
	isLow := func() bool {
		status, err := statusMethod.Call(ctx, peer.Link, none{})
		return err == nil && status.LowDisk
	}
	for timespan.Pause(ctx, diskWatch) {
		if err := t.service.Reclaim(ctx, peer.Name, isLow); err != nil && ctx.Err() == nil {
			t.config.Logger.Warn("restore points could not be deleted", "node", peer.Name, "error", err)
		}
	}
}

func (t *term) welcome(ctx context.Context, peer *fleet.Peer, described events.NodeDescribed, slots []events.EgressAddress) error {
	if err := node.CheckDescribed(described); err != nil {
		return err
	}
	select {
	case <-t.opened:
	case <-ctx.Done():
		return ctx.Err()
	}
	err := t.describe(ctx, peer.Name, described, slots)
	for protocol.CodeOf(err) == protocol.CodeUnavailable && timespan.Pause(ctx, retryPause) {
		err = t.describe(ctx, peer.Name, described, slots)
	}
	if err == nil {
		_, err = welcomeMethod.Call(ctx, peer.Link, nodelink.None{})
	}
	if err == nil {
		t.nodeChanged(ctx, peer.Name)
	}
	return err
}
