package fleet

import (
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/timespan"
)

const (
	serverSeekPause, workerSeekPause = 100 * time.Millisecond, 500 * time.Millisecond
	// stragglerWait is how long the last answers are waited for, once a majority has said that it has no leader.
	stragglerWait = 300 * time.Millisecond
	// quorumGrace is for how long a missing majority counts as a passing fault.
	quorumGrace = 2 * time.Second
)

// Seeker is a node that looks for a leader.
type Seeker struct {
	Described events.NodeDescribed
	// Fitness is asked of a server that may lead.
	Fitness func(context.Context) Fitness
}

// trouble is why there is no leader, once that has lasted.
type trouble struct {
	since time.Time
	err   error
}

// Seek returns a link to the leader, or nil if this server is to lead. It fails only if ctx ends or the node has been removed.
func (m *Member) Seek(ctx context.Context, seeker Seeker) (*Following, error) {
	wait := workerSeekPause
	if m.Role == events.NodeServer {
		wait = serverSeekPause
	}
	for {
		if m.LeadsAlone() {
			return nil, ctx.Err()
		}
		roster := m.roster()
		var fitness Fitness
		if m.Role == events.NodeServer && roster.Stage == Replicated {
			fitness = seeker.Fitness(ctx)
			self, _ := roster.withKey(m.id.key)
			fitness.Able = fitness.Able && self.Address != ""
		}
		m.mu.Lock()
		m.stand = stand{Fitness: fitness}
		m.mu.Unlock()
		found := m.survey(ctx, roster, seeker.Described, stragglerWait)
		if found.following == nil && found.removed == nil && m.conclude(roster, found) {
			// Two can win at once, each from the other's older stand. Of those that ask again, at least one sees the other.
			if found = m.survey(ctx, roster, seeker.Described, 0); !found.hasRival() {
				return nil, ctx.Err()
			}
			m.mu.Lock()
			m.stand.Chosen = false
			m.mu.Unlock()
		}
		if found.following != nil || found.removed != nil {
			return found.following, found.removed
		}
		if !timespan.Pause(ctx, wait) {
			return nil, ctx.Err()
		}
	}
}

func (m *Member) standNow() stand {
	s := m.stand
	s.Name, s.Now = m.Name, m.config.Now()
	s.Bound = s.Chosen || m.leader != nil || m.following != nil || time.Now().Before(m.pledge.until)
	s.Steady = m.trusted.agreesWith(s.Now)
	return s
}

// conclude reports whether this server is to lead.
func (m *Member) conclude(roster Roster, found findings) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	stands, self := found.stands, m.standNow()
	if m.Role == events.NodeServer {
		stands = append(stands, self)
	}
	if !self.Bound && self.Able && choose(stands, roster.Majority()) == m.Name {
		m.stand.Chosen, m.trouble = true, trouble{}
		return true
	}
	var err error
	switch absent := strings.Join(found.absent, "; "); {
	case roster.Stage < Replicated:
		err = protocol.Errorf(protocol.CodeNoQuorum, "start that server, which has the only copy of the log", "server %s is not serving: %s", roster.Founder, absent)
	case len(stands) < roster.Majority():
		err = protocol.Errorf(protocol.CodeNoQuorum, "start or reconnect the missing servers; boxes keep running meanwhile",
			"node %s reaches %d of the %d servers, and a leader needs %d: %s", m.Name, len(stands), len(roster.Voters()), roster.Majority(), absent)
	case len(onTime(stands, roster.Majority())) == 0:
		err = protocol.Errorf(protocol.CodeNoQuorum, "set the servers' clocks", "no server may lead, as their clocks are more than %v apart", maxSkew)
	}
	if m.trouble.err == nil {
		m.trouble.since = time.Now()
	}
	m.trouble.err = err
	return false
}

// Trouble says why a node that neither leads nor follows cannot serve.
func (m *Member) Trouble() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.trouble.err != nil && time.Since(m.trouble.since) > quorumGrace {
		return m.trouble.err
	}
	return unavailable("the fleet is choosing a leader")
}

type findings struct {
	following *Following
	removed   error
	stands    []stand
	absent    []string
}

func (f findings) hasRival() bool {
	return f.following != nil || f.removed != nil || slices.ContainsFunc(f.stands, func(s stand) bool { return s.Chosen })
}

type reply struct {
	server Entry
	conn   net.Conn
	welcome
	err error
}

// survey asks every other server for a link.
func (m *Member) survey(ctx context.Context, roster Roster, described events.NodeDescribed, forStragglers time.Duration) (found findings) {
	ctx, enough := context.WithCancel(ctx)
	defer enough()
	free := 0
	if m.Role == events.NodeServer {
		free++
	}
	for r := range m.greetAll(ctx, roster, described) {
		switch {
		case protocol.CodeOf(r.err) == protocol.CodeNodeNotFound:
			found.removed = r.err
			continue
		case r.err != nil:
			found.absent = append(found.absent, r.server.Name+": "+r.err.Error())
			continue
		}
		m.learn(r.Roster)
		if r.Linked && found.following == nil {
			found.following = &Following{Link: nodelink.New(r.conn, true), Leader: r.server.Name, member: m, epoch: r.Epoch}
			enough()
			continue
		}
		_ = r.conn.Close()
		if found.stands = append(found.stands, r.Stand); !r.Stand.Bound {
			if free++; free == roster.Majority() && roster.Stage == Replicated {
				time.AfterFunc(forStragglers, enough)
			}
		}
	}
	return found
}

func (m *Member) greetAll(ctx context.Context, roster Roster, described events.NodeDescribed) <-chan reply {
	m.mu.Lock()
	h := hello{Installation: roster.Installation, Epoch: m.epoch, Described: described}
	m.mu.Unlock()
	replies := make(chan reply)
	var asking sync.WaitGroup
	for _, server := range roster.Voters() {
		if server.Name != m.Name {
			asking.Go(func() {
				conn, w, err := m.id.greet(ctx, server, h, greetingTimeout)
				w.Stand.Name, w.Stand.skew = server.Name, w.Stand.Now.Sub(m.config.Now())
				replies <- reply{server, conn, w, err}
			})
		}
	}
	go func() {
		asking.Wait()
		close(replies)
	}()
	return replies
}
