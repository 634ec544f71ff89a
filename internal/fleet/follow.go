package fleet

import (
	"context"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/nodelink"
)

// Each end gives a link up after its patience without a ping.
const (
	serverPing, serverPatience = 250 * time.Millisecond, 3 * time.Second
	workerPing, workerPatience = time.Second, 5 * time.Second
)

func pacing(role events.NodeRole) (every, patience time.Duration) {
	if role == events.NodeServer {
		return serverPing, serverPatience
	}
	return workerPing, workerPatience
}

var (
	pingMethod    = nodelink.Method[ping, pong]{Name: "fleet.ping"}
	releaseMethod = nodelink.Method[nodelink.None, nodelink.None]{Name: "fleet.release"}
	joinMethod    = nodelink.Method[JoinRequest, welcome]{Name: "fleet.join"}
)

type ping struct {
	Now    time.Time `json:"now"`
	Roster *Roster   `json:"roster,omitzero"` // if it has changed
}

type pong struct {
	Now time.Time `json:"now"`
	// Pledged says that this server backs no other leader until its patience has run out.
	Pledged bool `json:"pledged,omitzero"`
}

type pledge struct {
	epoch uint64
	until time.Time
}

// Following is a node's link to the leader.
type Following struct {
	Link   *nodelink.Link
	Leader string

	member *Member
	epoch  uint64
}

// Serve takes the leader's calls until it is lost or ctx ends.
func (f *Following) Serve(ctx context.Context, routes nodelink.Routes) {
	m := f.member
	_, patience := pacing(m.Role)
	silence := time.AfterFunc(patience, func() { _ = f.Link.Close() })
	defer silence.Stop()
	pingMethod.Handle(routes, func(_ context.Context, p ping) (pong, error) {
		silence.Reset(patience)
		if p.Roster != nil {
			m.learn(*p.Roster)
		}
		return pong{Now: m.config.Now(), Pledged: f.renewPledge(p.Now)}, nil
	})
	releaseMethod.Handle(routes, func(context.Context, nodelink.None) (nodelink.None, error) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.pledge.epoch == f.epoch {
			m.pledge = pledge{}
		}
		return nodelink.None{}, nil
	})
	m.mu.Lock()
	m.following, m.epoch, m.trouble = f, f.epoch, trouble{}
	m.mu.Unlock()
	f.Link.Serve(ctx, routes)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.following, m.stand = nil, stand{}
}

func (f *Following) renewPledge(leadersTime time.Time) bool {
	m := f.member
	m.mu.Lock()
	defer m.mu.Unlock()
	m.trusted = read(leadersTime)
	if m.pledge.epoch != f.epoch && time.Now().Before(m.pledge.until) {
		return false
	}
	m.pledge = pledge{f.epoch, time.Now().Add(serverPatience)}
	return true
}
