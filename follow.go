package berth

import (
	"context"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/fleet"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/logstore"
	"github.com/berthworks/berth/internal/mirror"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/timespan"
	"github.com/berthworks/berth/workers/provider"
)

const (
	fitnessTimeout = time.Second
	// takeOverTimeout bounds the start of a term that others wait for.
	takeOverTimeout = 20 * time.Second
	// standBack is how long a server whose term has failed leaves the lead to others.
	standBack  = 5 * time.Second
	retryPause = 200 * time.Millisecond
)

// leadOrFollow goes from term to term, and in between from leader to leader, until the node stops.
func (s *Server) leadOrFollow(t *term) {
	var unfitUntil time.Time
	for {
		if t != nil {
			t.serveUntilLost()
		}
		if !s.followUntilChosen(unfitUntil) {
			return
		}
		var err error
		if t, err = s.nextTerm(); err != nil && s.ctx.Err() == nil {
			s.config.Logger.Warn("this server could not take the lead", "error", err)
			unfitUntil = time.Now().Add(standBack)
			timespan.Pause(s.ctx, retryPause)
		}
	}
}

func (s *Server) nextTerm() (*term, error) {
	if s.hasOnlyLog() {
		return s.openTerm(s.ctx, s.log, nil)
	}
	ctx, cancel := context.WithTimeout(s.ctx, takeOverTimeout)
	defer cancel()
	return s.openTerm(ctx, s.fleet.log, nil)
}

func (s *Server) followUntilChosen(unfitUntil time.Time) bool {
	if s.ctx.Err() != nil {
		return false
	}
	member := s.fleet.member.Load()
	ctx, stop := context.WithCancel(s.ctx)
	var folding sync.WaitGroup
	defer folding.Wait()
	defer stop()
	if !s.fleet.isWorker {
		folding.Go(func() { s.fold(ctx, member) })
	}
	seeker := fleet.Seeker{Described: s.described(), Fitness: func(ctx context.Context) fleet.Fitness {
		if time.Now().Before(unfitUntil) {
			return fleet.Fitness{}
		}
		return s.fitness(ctx)
	}}
	for {
		switch leader, err := member.Seek(ctx, seeker); {
		case leader != nil:
			s.follow(leader)
		case protocol.CodeOf(err) == protocol.CodeNodeNotFound:
			s.retire(err)
			return false
		default:
			return err == nil
		}
	}
}

func (s *Server) fitness(ctx context.Context) fleet.Fitness {
	e := s.fleet.folding.Load()
	if e == nil {
		return fleet.Fitness{}
	}
	ctx, cancel := context.WithTimeout(ctx, fitnessTimeout)
	defer cancel()
	_, err := e.Status(ctx)
	replica, embedded := s.fleet.log.(*logstore.Replica)
	return fleet.Fitness{Able: err == nil, Rules: rules.Version, Near: embedded && replica.Leads()}
}

func (s *Server) follow(leader *fleet.Following) {
	s.config.Logger.Info("following", "leader", leader.Leader)
	routes := nodelink.Routes{}
	defer s.host.Lend(routes, leader.Link)()
	s.answerLeader(routes)
	if !s.fleet.isWorker {
		mirror.Follow(mirror.Config{Home: s.home, Logger: s.config.Logger}, routes)
	}
	defer s.forwardTo(leader)()
	linked, hangUp := context.WithCancel(context.WithoutCancel(s.ctx))
	defer hangUp()
	defer context.AfterFunc(s.ctx, func() {
		s.host.RecordEgress() // which needs the link still
		hangUp()
	})()
	leader.Serve(linked, routes)
	if s.ctx.Err() == nil {
		s.config.Logger.Warn("the link to the leader has ended", "leader", leader.Leader)
	}
}

// fold keeps the projections up with the shared log, so that this server can take over at once.
func (s *Server) fold(ctx context.Context, member *fleet.Member) {
	if !awaitStage(ctx, member, fleet.Replicated) {
		return
	}
	select {
	case <-s.fleet.logReady:
	case <-ctx.Done():
		return
	}
	for told := ""; ctx.Err() == nil; timespan.Pause(ctx, retryPause) {
		if err := s.foldUntilHalted(ctx); ctx.Err() == nil && err.Error() != told {
			told = err.Error()
			s.config.Logger.Warn("this server cannot follow the log yet", "error", err)
		} else if protocol.CodeOf(err) == protocol.CodeFormatTooNew {
			timespan.Pause(ctx, time.Minute)
		}
	}
}

func (s *Server) foldUntilHalted(ctx context.Context) error {
	e, err := engine.Open(ctx, s.engineConfig(s.fleet.log))
	if err != nil {
		return err
	}
	defer e.Close()
	// The anchor has vouched for the replicas, so the log that the fleet grew from has had its day.
	if err := s.home.Remove(home.Log); err != nil {
		s.config.Logger.Warn("the log from before the fleet could not be deleted", "error", err)
	}
	s.fleet.folding.Store(e)
	defer s.fleet.folding.Store(nil)
	for timespan.Pause(ctx, standBack) {
		_, err := e.Status(ctx)
		if code := protocol.CodeOf(err); code == protocol.CodeLogDamaged || code == protocol.CodeFormatTooNew {
			return err
		}
	}
	return ctx.Err()
}

func awaitStage(ctx context.Context, member *fleet.Member, stage fleet.Stage) bool {
	for {
		roster, changed := member.Current()
		if roster.Stage >= stage {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// retire ends the processes of the boxes that a removed node still has, since no ledger holds them any more. Their files stay.
func (s *Server) retire(why error) {
	s.config.Logger.Error("the node stops", "because", why)
	installation := s.roster().Installation
	for _, p := range s.providers {
		sleeper, can := p.(provider.Sleeper)
		refs, _ := p.List(s.ctx) // what it cannot list it cannot end
		for _, ref := range refs {
			if !can || ref.Installation != installation {
				continue
			}
			if err := sleeper.Sleep(s.ctx, ref); err != nil {
				s.config.Logger.Warn("a box is left running", "box", ref.Box, "error", err)
			}
		}
	}
	s.fleet.refusal.Store(&why)
	s.fleet.settle()
	s.askStop()
}
