package fleet

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/timespan"
)

const (
	// lease is for how long a pledge is relied on. It is less than was given, since no two clocks run alike.
	lease = serverPatience * 9 / 10
	// gatherTime is how long a new leader waits for its majority.
	gatherTime = 3 * serverPatience
	// silenceAfter is how long a node must have had no link before the ledger is told.
	silenceAfter  = 10 * time.Second
	watchInterval = 250 * time.Millisecond
	releaseWait   = 500 * time.Millisecond
)

// Ledger is the nodes as the log has them.
type Ledger struct {
	Position uint64
	Nodes    []Entry
	Silent   map[string]bool // by name
	Removed  map[string]bool // by key
}

// Peer is a node that has linked to the leader.
type Peer struct {
	Entry
	Described events.NodeDescribed
	Link      *nodelink.Link
	Routes    nodelink.Routes

	pledged time.Time // when the ping was sent that it last pledged to
	skew    time.Duration
}

// Term is what a Leader needs of the server that leads.
type Term struct {
	Epoch uint64
	Now   func() time.Time
	Read  func(context.Context) (Ledger, error)
	// Join returns the new node's name.
	Join func(context.Context, JoinRequest) (string, error)
	Miss func(ctx context.Context, node string)
	// Serve adds to a peer's routes and serves its link, until that is cut or ctx ends.
	Serve func(context.Context, *Peer)
}

// Leader keeps the links of one term.
type Leader struct {
	member *Member
	term   Term
	began  time.Time
	ctx    context.Context
	stop   context.CancelFunc
	work   sync.WaitGroup
	lost   chan error

	mu      sync.Mutex
	peers   map[string]*Peer
	left    map[string]time.Time // when each node last lost its link, or was first looked for
	removed map[string]bool
}

// Lead starts to take links.
func (m *Member) Lead(ctx context.Context, term Term) (*Leader, error) {
	l := &Leader{member: m, term: term, began: time.Now(), lost: make(chan error, 1), peers: map[string]*Peer{}, left: map[string]time.Time{}}
	if _, err := l.Refresh(ctx); err != nil {
		return nil, err
	}
	l.ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	l.work.Go(l.watchMajority)
	l.work.Go(l.watchNodes)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.leader, m.epoch = l, term.Epoch
	return l, nil
}

// Lost gives the reason once the leader must resign.
func (l *Leader) Lost() <-chan error { return l.lost }

// Close follows the term's last answer. It frees the servers of their pledges, so that the next term need not wait.
func (l *Leader) Close() error {
	m := l.member
	m.mu.Lock()
	m.leader, m.stand, m.trusted = nil, stand{}, read(l.term.Now())
	m.mu.Unlock()
	ctx, cancel := context.WithTimeout(l.ctx, releaseWait)
	defer cancel()
	var releasing sync.WaitGroup
	l.mu.Lock()
	for _, peer := range l.peers {
		if peer.Role == events.NodeServer {
			releasing.Go(func() { _, _ = releaseMethod.Call(ctx, peer.Link, nodelink.None{}) }) // or it runs out
		}
	}
	l.peers = nil
	l.mu.Unlock()
	context.AfterFunc(ctx, l.stop)
	releasing.Wait()
	l.stop()
	l.work.Wait()
	return nil
}

// Link returns that of a node, or nil.
func (l *Leader) Link(node string) *nodelink.Link {
	l.mu.Lock()
	defer l.mu.Unlock()
	if peer := l.peers[node]; peer != nil {
		return peer.Link
	}
	return nil
}

// Backed returns nil while no other server can have begun to serve. Answers that no commit proves depend on it, since a
// replica that is cut off goes on for some seconds as if it had the end of the log.
func (l *Leader) Backed() error {
	if pledged, _, majority := l.count(); pledged < majority {
		return unavailable("this server has lost touch with the majority")
	}
	return nil
}

func (l *Leader) count() (pledged, skewed, majority int) {
	roster := l.member.roster()
	l.mu.Lock()
	defer l.mu.Unlock()
	pledged = 1
	for _, server := range roster.Voters() {
		if peer := l.peers[server.Name]; peer != nil && time.Since(peer.pledged) < lease {
			if pledged++; peer.skew.Abs() > maxSkew && roster.Stage == Replicated {
				skewed++
			}
		}
	}
	return pledged, skewed, roster.Majority()
}

func (l *Leader) watchMajority() {
	for lastBacked := l.began.Add(gatherTime); timespan.Pause(l.ctx, watchInterval); {
		switch pledged, skewed, majority := l.count(); {
		case skewed >= majority:
			l.lost <- errors.New("its clock is far from the other servers'")
			return
		case pledged >= majority:
			lastBacked = time.Now()
		case time.Since(lastBacked) > 2*watchInterval:
			l.lost <- errors.New("it has lost touch with the majority of servers")
			return
		}
	}
}

// Refresh brings the roster up to the ledger.
func (l *Leader) Refresh(ctx context.Context) (Ledger, error) {
	ledger, err := l.term.Read(ctx)
	if err != nil {
		return ledger, err
	}
	l.member.learn(Roster{Installation: l.member.roster().Installation, Position: ledger.Position, Nodes: ledger.Nodes})
	l.mu.Lock()
	defer l.mu.Unlock()
	l.removed = ledger.Removed
	for _, peer := range l.peers {
		if l.removed[peer.Key] {
			_ = peer.Link.Close()
		}
	}
	return ledger, nil
}

func (l *Leader) hasRemoved(key string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.removed[key]
}

func (l *Leader) watchNodes() {
	for timespan.Pause(l.ctx, 2*watchInterval) {
		ledger, _ := l.Refresh(l.ctx) // or at the next turn
		for _, node := range ledger.Nodes {
			if node.Name != l.member.Name && l.isMissed(node.Name) && !ledger.Silent[node.Name] {
				l.term.Miss(l.ctx, node.Name)
				// One that has linked just now may have told the ledger first, and must do so again.
				if link := l.Link(node.Name); link != nil {
					_ = link.Close()
				}
			}
		}
	}
}

func (l *Leader) isMissed(node string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.left[node].IsZero() {
		l.left[node] = time.Now()
	}
	return l.peers[node] == nil && time.Since(l.left[node]) > silenceAfter
}

func (l *Leader) join(ctx context.Context, r JoinRequest) (w welcome, err error) {
	if external := l.member.roster().External; r.Role == events.NodeServer && r.External != external {
		return w, protocol.Errorf(protocol.CodeJoinRefused, "give all of a fleet's servers the same --nats, or none", "this server would not keep the log where the fleet does")
	}
	if w.Name, err = l.term.Join(ctx, r); err == nil {
		_, err = l.Refresh(ctx)
	}
	w.Roster = l.member.roster().shownTo(r.Role)
	return w, err
}

// take serves a node's link, in place of any earlier one.
func (l *Leader) take(conn net.Conn, key string, described events.NodeDescribed) {
	entry, known := l.member.roster().withKey(key)
	l.mu.Lock()
	defer l.mu.Unlock()
	if !known || l.peers == nil {
		_ = conn.Close()
		return
	}
	peer := &Peer{Entry: entry, Described: described, Link: nodelink.New(conn, false), Routes: nodelink.Routes{}}
	if entry.Role == events.NodeServer {
		joinMethod.Handle(peer.Routes, l.join)
	}
	if earlier := l.peers[entry.Name]; earlier != nil {
		peer.pledged = earlier.pledged
		_ = earlier.Link.Close()
	}
	l.peers[entry.Name] = peer
	l.work.Go(func() { l.term.Serve(l.ctx, peer) })
	l.work.Go(func() {
		l.keepInTouch(peer)
		_ = peer.Link.Close()
		l.lose(peer)
	})
}

func (l *Leader) lose(peer *Peer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.peers[peer.Name] == peer {
		delete(l.peers, peer.Name)
		l.left[peer.Name] = time.Now()
	}
}

func (l *Leader) keepInTouch(peer *Peer) {
	every, patience := pacing(peer.Role)
	var told Roster
	for {
		sent, p := time.Now(), ping{Now: l.term.Now()}
		if roster := l.member.roster().shownTo(peer.Role); !roster.sameAs(told) {
			told, p.Roster = roster, &roster
		}
		// Only that ends a write to a connection which is full.
		silence := time.AfterFunc(patience, func() { _ = peer.Link.Close() })
		answer, err := pingMethod.Call(l.ctx, peer.Link, p)
		if silence.Stop(); err != nil {
			return
		}
		l.mu.Lock()
		if peer.skew = answer.Now.Sub(l.term.Now()); answer.Pledged {
			peer.pledged = sent
		}
		l.mu.Unlock()
		select {
		case <-time.After(every):
		case <-peer.Link.Done():
			return
		case <-l.ctx.Done():
			return
		}
	}
}
