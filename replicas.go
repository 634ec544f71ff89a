package berth

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/fleet"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/logstore"
	"github.com/berthworks/berth/internal/timespan"
)

const (
	// firstReplicas is the fewest servers of which one may be lost.
	firstReplicas = 3
	tendInterval  = 2 * time.Second
	// switchTimeout bounds the copy of the last commits, during which no server answers.
	switchTimeout = 20 * time.Second
)

var errReadyToShare = errors.New("the log is ready to move to its replicas")

// keepReplica starts this server's part of the JetStream cluster once there is one, and tells it of the other servers.
func (s *Server) keepReplica(member *fleet.Member) {
	if !awaitStage(s.ctx, member, fleet.Copying) {
		return
	}
	_ = s.fleet.routeHolder.Close()
	var replica *logstore.Replica
	var known []string
	for s.ctx.Err() == nil {
		roster, changed := member.Current()
		var routes []string
		for _, server := range roster.Voters() {
			if server.Name != member.Name {
				routes = append(routes, server.Route)
			}
		}
		var err error
		if replica == nil {
			replica, err = s.openReplica(member, roster.Installation, routes)
		} else if !slices.Equal(routes, known) {
			err = replica.SetRoutes(routes)
		}
		if err != nil && s.ctx.Err() == nil {
			s.config.Logger.Error("this server's replica of the log does not work", "error", err)
			timespan.Pause(s.ctx, standBack)
			continue
		}
		known = routes
		select {
		case <-changed:
		case <-s.ctx.Done():
		}
	}
}

func (s *Server) openReplica(member *fleet.Member, installation string, routes []string) (*logstore.Replica, error) {
	replica, err := logstore.OpenReplica(s.ctx, logstore.ReplicaConfig{
		Dir: s.home.Path(home.Replica), Cluster: installation, Node: member.Name, Listen: s.fleet.routeAt, Advertise: s.fleet.route,
		Routes: routes, TLS: member.AmongServers(), OnDiskFull: s.reserve.ReleaseForLog, Logger: s.config.Logger,
	})
	if err != nil {
		return nil, err
	}
	s.fleet.closeLog = replica.Close
	s.fleet.share(replica)
	return replica, nil
}

// grow waits for a third server, and fills the replicas while this one serves. Until the switch, a crash loses only time.
func (t *term) grow(ctx context.Context) error {
	for timespan.Pause(ctx, retryPause) {
		voters, leader := t.roster().Voters(), t.leader.Load()
		if len(voters) < firstReplicas || slices.ContainsFunc(voters, func(e fleet.Entry) bool { return e.Name != t.name && leader.Link(e.Name) == nil }) {
			continue
		}
		err := t.fillReplicas(ctx)
		if err == nil {
			return errReadyToShare
		}
		if t.growing.Store(false); ctx.Err() == nil {
			t.config.Logger.Warn("the log is not replicated yet", "error", err)
			timespan.Pause(ctx, time.Second)
		}
	}
	return ctx.Err()
}

func (t *term) fillReplicas(ctx context.Context) error {
	if err := t.fleet.member.Load().Advance(fleet.Copying); err != nil {
		return err
	}
	select {
	case <-t.fleet.logReady:
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := t.fleet.log.Create(ctx); err != nil {
		return err
	}
	if err := t.copyLog(ctx); err != nil {
		return err
	}
	t.growing.Store(true)
	if err := t.files.Level(ctx); err != nil {
		return err
	}
	return t.copyLog(ctx) // what has come meanwhile
}

func (t *term) copyLog(ctx context.Context) (err error) {
	if own, isOwn := t.log.(*logstore.Store); isOwn {
		_, err = logstore.Copy(ctx, own, t.fleet.log)
	}
	return err
}

// switchToReplicas follows the end of the term. If it fails, the next term goes on with the first log.
func (t *term) switchToReplicas() {
	ctx, cancel := context.WithTimeout(t.ctx, switchTimeout)
	defer cancel()
	err := t.copyLog(ctx)
	if crashpoint.Reach("fleet.copied"); err == nil {
		err = t.fleet.member.Load().Advance(fleet.Replicated)
	}
	if err != nil {
		t.config.Logger.Warn("the log is not replicated yet", "error", err)
		return
	}
	crashpoint.Reach("fleet.switched")
	t.config.Logger.Info("the log is now replicated")
	if err := t.closeOwnLog(); err != nil {
		t.config.Logger.Warn("the log from before the fleet could not be closed", "error", err)
	}
}

// tendReplicas keeps the log on the fleet's present servers, and its stream's leader beside the sequencer.
func (t *term) tendReplicas(ctx context.Context) {
	for told := ""; timespan.Pause(ctx, tendInterval); {
		var servers []string
		for _, server := range t.roster().Voters() {
			servers = append(servers, server.Name)
		}
		err := t.fleet.log.Arrange(ctx, servers)
		if replica, embedded := t.fleet.log.(*logstore.Replica); embedded && err == nil && !replica.Leads() {
			err = replica.Attract(ctx)
		}
		if err != nil && ctx.Err() == nil && err.Error() != told {
			told = err.Error()
			t.config.Logger.Warn("the log's replicas could not be arranged", "error", err)
		}
	}
}
