package berth

import (
	"cmp"
	"context"
	"math"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/fleet"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/rules/node"
)

// leaderWait is for how long a start waits to be of use. After that it goes on looking by itself.
const leaderWait = 5 * time.Second

// FleetConfig says how a node belongs to a fleet. A single node becomes the first of one when it makes an invitation.
type FleetConfig struct {
	// Join is the URL of an invitation. It needs an empty home, and is ignored by one that is in that fleet already.
	Join string
	// Name is the one that a node joins under. The default is its role and a number.
	Name string
	// Listen is where a server listens for the other nodes, at that port and the next. With port 0 two are picked and kept.
	// The default is the last such address, or else the one from which it reaches the inviting server, or else the host of
	// Config.Listen.
	Listen string
	// Labels are what boots can choose the node by.
	Labels map[string]string
}

// fleetParts is what a node has as one of a fleet. Without a member it is in none.
type fleetParts struct {
	member   atomic.Pointer[fleet.Member]
	isWorker bool
	listen   address
	// These are set before the member is, and only on a server.
	address, route string
	routeAt        string
	// routeHolder keeps the replica's port until that has a use for it.
	routeHolder net.Listener

	// log is set, and logReady closed, once there is one that the servers share.
	log      sharedStore
	logReady chan struct{}
	// folding is the engine of a server that does not lead.
	folding   atomic.Pointer[engine.Engine]
	following atomic.Pointer[following]

	// settled is closed once the node has led or followed, or has been refused for good.
	settled  chan struct{}
	settle   func()
	refusal  atomic.Pointer[error]
	termErr  error
	closeLog func() error
}

func (f *fleetParts) share(log sharedStore) {
	f.log = log
	close(f.logReady)
}

func (f *fleetParts) close() error {
	if f.routeHolder != nil {
		_ = f.routeHolder.Close() // unless the replica has had it
	}
	if f.closeLog != nil {
		return f.closeLog()
	}
	return nil
}

func (s *Server) fleetConfig() fleet.Config {
	return fleet.Config{Dir: s.home.Path(home.Fleet), Now: s.config.now, Logger: s.config.Logger}
}

// openMembership returns an invitation if that is still to be used.
func (s *Server) openMembership() (*fleet.Invitation, error) {
	f, config := &s.fleet, s.config.Fleet
	f.logReady, f.settled = make(chan struct{}), make(chan struct{})
	f.settle = sync.OnceFunc(func() { close(f.settled) })
	member, err := fleet.Open(s.fleetConfig())
	if err = cmp.Or(err, node.CheckLabels(config.Labels)); err != nil {
		return nil, err
	}
	if f.listen, err = parseListen(config.Listen, true); err != nil {
		return nil, err
	} else if f.listen.port == math.MaxUint16 {
		return nil, protocol.Errorf(protocol.CodeListenFailed, "give a lower one", "--fleet-listen takes the next port too, and there is none after %d", f.listen.port)
	}
	if member != nil {
		f.member.Store(member)
		s.name, f.isWorker = member.Name, member.Role == events.NodeWorker
	}
	if config.Name != "" && config.Name != s.name && (member != nil || config.Join == "") {
		return nil, protocol.Errorf(protocol.CodeInvalidRequest, "leave --node out", "this node is called %s, and a name is chosen only when joining", s.name)
	}
	if config.Join == "" {
		return nil, nil
	}
	invitation, err := fleet.ParseInvitation(config.Join)
	const useEmpty = "set BERTH_HOME to an empty folder; nothing here has been changed"
	switch {
	case err != nil:
		return nil, err
	case member != nil && s.roster().Installation == invitation.Installation:
		return nil, nil
	case member != nil:
		return nil, protocol.Errorf(protocol.CodeJoinRefused, useEmpty, "%s is a node of another installation", s.home)
	case s.has(home.Log) || s.has(home.Anchor) || s.has(home.Replica):
		return nil, protocol.Errorf(protocol.CodeJoinRefused, useEmpty, "%s has a log of its own, and two histories cannot be merged", s.home)
	}
	f.isWorker = invitation.Role == events.NodeWorker
	return &invitation, nil
}

// roster is empty on a single node.
func (s *Server) roster() (roster fleet.Roster) {
	if member := s.fleet.member.Load(); member != nil {
		roster, _ = member.Current()
	}
	return roster
}

// hasOnlyLog reports whether this server leads without an election.
func (s *Server) hasOnlyLog() bool {
	member := s.fleet.member.Load()
	return member == nil || member.LeadsAlone()
}

// enterFleet takes up the node's place in its fleet, if it has or is invited to one.
func (s *Server) enterFleet(ctx context.Context, invitation *fleet.Invitation) (err error) {
	member := s.fleet.member.Load()
	switch {
	case s.fleet.isWorker && (s.config.Fleet.Listen != "" || s.config.NATS.URL != ""):
		return protocol.Errorf(protocol.CodeInvalidRequest, "leave --fleet-listen and --nats out", "a worker only dials out, and holds no log")
	case member == nil && invitation == nil:
		return checkPort(s.fleet.listen) // which it opens at its first invitation
	}
	var listener net.Listener
	if !s.fleet.isWorker {
		var host string
		if invitation != nil {
			host, err = invitation.LocalHost(ctx)
		}
		if err == nil {
			listener, err = s.listenForFleet(host)
		}
	}
	if err == nil && invitation != nil {
		member, err = fleet.Join(ctx, s.fleetConfig(), *invitation, s.config.Fleet.Name, s.config.NATS.URL != "")
	}
	if err != nil {
		if listener != nil {
			_ = listener.Close()
		}
		return err
	}
	s.name = member.Name
	s.serveFleet(member, listener)
	return nil
}

func (s *Server) serveFleet(member *fleet.Member, listener net.Listener) {
	if s.fleet.member.Store(member); listener == nil {
		return
	}
	s.work.Go(func() { member.Listen(s.ctx, listener) })
	if s.config.NATS.URL == "" {
		s.work.Go(func() { s.keepReplica(member) })
	}
}

func (s *Server) listenForFleet(usualHost string) (net.Listener, error) {
	at, kept := s.fleet.listen, s.kept()
	if s.config.Fleet.Listen == "" {
		at.host = cmp.Or(kept.FleetHost, usualHost, s.natsAt.host)
	}
	listener, err := onKeptPort(at, kept.FleetPort, at.listen)
	if err != nil {
		return nil, err
	}
	if at.port != 0 {
		at.port++
	}
	f := &s.fleet
	if f.routeHolder, err = onKeptPort(at, kept.RoutePort, at.listen); err == nil {
		port, routePort := portOf(listener), portOf(f.routeHolder)
		f.address, f.route, f.routeAt = at.forOthers(port), at.forOthers(routePort), net.JoinHostPort(at.bound(), strconv.Itoa(routePort))
		err = s.keep(func(node *nodeSettings) { node.FleetHost, node.FleetPort, node.RoutePort = at.host, port, routePort })
	}
	if err != nil {
		_ = listener.Close()
		return nil, err
	}
	return listener, nil
}

func portOf(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

func (s *Server) described() events.NodeDescribed {
	described := events.NodeDescribed{Labels: s.config.Fleet.Labels, Version: Version()}
	if s.fleet.member.Load() != nil {
		described.Address, described.Route = s.fleet.address, s.fleet.route
	}
	return described
}

func (s *Server) awaitLeader(ctx context.Context) error {
	select {
	case <-s.fleet.settled:
	case <-time.After(leaderWait):
		s.config.Logger.Warn("the node has no leader yet, and goes on looking", "because", s.trouble())
	case <-ctx.Done():
		return ctx.Err()
	}
	if refusal := s.fleet.refusal.Load(); refusal != nil {
		return *refusal
	}
	return nil
}

// trouble says why this node cannot answer.
func (s *Server) trouble() error {
	member := s.fleet.member.Load()
	switch {
	case s.fleet.isWorker:
		return protocol.Errorf(protocol.CodeForbidden, "set BERTH_URL and BERTH_TOKEN for one of the fleet's servers", "node %s is a worker, which only hosts boxes", s.name)
	case member == nil:
		return context.Canceled
	}
	if f := s.fleet.following.Load(); f != nil {
		return cmp.Or(f.crowding(), member.Trouble())
	}
	return member.Trouble()
}
