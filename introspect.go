package berth

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/fleet"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/nodelink"
)

// lastAnswerTime lets the answer to a stop get back through the server that is to stop.
const lastAnswerTime = 200 * time.Millisecond

type none = nodelink.None

var (
	statusMethod = nodelink.Method[none, protocol.ServerStatus]{Name: "server.status"}
	checkMethod  = nodelink.Method[none, []protocol.Check]{Name: "server.check"}
	replayMethod = nodelink.Method[none, engine.Replayed]{Name: "server.replay"}
	stopMethod   = nodelink.Method[none, none]{Name: "server.stop"}
)

// introspection is the server as its own service sees it, which keeps these methods out of the public API.
type introspection struct{ *term }

func (t introspection) Via(ctx context.Context) string {
	if peer := entryOf(ctx); peer != nil {
		return peer.Name
	}
	return t.name
}

func (t introspection) Describe(ctx context.Context) (status protocol.ServerStatus, err error) {
	own := t.status()
	if status = own; entryOf(ctx) != nil {
		status, err = statusMethod.Call(ctx, entryOf(ctx).Link, none{})
	}
	status.Leader, status.LowDisk, status.Replicas = t.name, status.LowDisk || own.LowDisk, 1
	if shared, isShared := t.log.(sharedStore); isShared {
		_, status.Replicas, _ = shared.Replicas(ctx) // none while the log is out of reach
	}
	return status, err
}

func (t introspection) Stop(ctx context.Context) (err error) {
	if peer := entryOf(ctx); peer != nil {
		_, err = stopMethod.Call(ctx, peer.Link, none{})
	} else {
		t.askStop()
	}
	return err
}

func (t introspection) Check(ctx context.Context) ([]protocol.Check, error) {
	if peer := entryOf(ctx); peer != nil {
		return checkMethod.Call(ctx, peer.Link, none{})
	}
	return append(t.checkMachine(ctx), checkLog(ctx, t.service.Engine, t.log)...), nil
}

func (t introspection) Replay(ctx context.Context) (engine.Replayed, error) {
	if peer := entryOf(ctx); peer != nil && t.shared {
		return replayMethod.Call(ctx, peer.Link, none{})
	}
	return t.replay(ctx, t.service.Engine, t.log)
}

func (t introspection) OpenFleet(ctx context.Context, role events.NodeRole, secret string) (string, error) {
	if err := t.found(ctx); err != nil {
		return "", err
	}
	return fleet.Invitation{Address: t.fleet.address, Role: role, Installation: t.roster().Installation, Key: t.fleet.member.Load().Self().Key, Secret: secret}.URL(), nil
}

// answerLeader serves the requests about this node that have gone to the leader.
func (s *Server) answerLeader(routes nodelink.Routes) {
	welcomeMethod.Handle(routes, s.beWelcomed)
	statusMethod.Handle(routes, func(context.Context, none) (protocol.ServerStatus, error) { return s.status(), nil })
	stopMethod.Handle(routes, func(context.Context, none) (none, error) {
		time.AfterFunc(lastAnswerTime, s.askStop)
		return none{}, nil
	})
	checkMethod.Handle(routes, func(ctx context.Context, _ none) ([]protocol.Check, error) {
		checks := s.checkMachine(ctx)
		if e := s.fleet.folding.Load(); e != nil {
			checks = append(checks, checkLog(ctx, e, s.fleet.log)...)
		} else if s.roster().Stage == fleet.Replicated {
			checks = append(checks, checkOf("log", "", s.errNotFolding()))
		}
		return checks, nil
	})
	replayMethod.Handle(routes, func(ctx context.Context, _ none) (engine.Replayed, error) {
		if e := s.fleet.folding.Load(); e != nil {
			return s.replay(ctx, e, s.fleet.log)
		}
		return engine.Replayed{}, s.errNotFolding()
	})
}

func (s *Server) errNotFolding() error {
	return protocol.Errorf(protocol.CodeUnavailable, "if it does not catch up, see that server's messages", "server %s is not up with the log", s.name)
}

func (s *Server) status() protocol.ServerStatus {
	status := protocol.ServerStatus{
		PID: os.Getpid(), Version: Version(), Node: s.name, Home: s.Home(), URL: s.url, NATSURL: s.NATSURL(),
		Installation: s.roster().Installation, StartedAt: s.started, LowDisk: s.reserve.Check() != nil,
	}
	if f := s.fleet.following.Load(); f != nil {
		status.Leader = f.Leader
	}
	return status
}

func (s *Server) checkMachine(ctx context.Context) []protocol.Check {
	free, err := s.reserve.Free()
	return append(s.host.Check(ctx), checkOf("disk", fmt.Sprintf("%d MiB free in %s", free>>20, s.home), errors.Join(err, s.reserve.Check())))
}

// checkAlone answers on a worker, and on a server that has no leader to pass the request to.
func (s *Server) checkAlone(ctx context.Context) []protocol.Check {
	checks, member := s.checkMachine(ctx), s.fleet.member.Load()
	if member == nil {
		return checks
	}
	if f := s.fleet.following.Load(); f != nil && s.fleet.isWorker {
		return append(checks, checkOf("fleet", "linked to the leader, "+f.Leader, nil))
	}
	return append(checks, checkOf("fleet", "", member.Trouble()))
}

func checkLog(ctx context.Context, e *engine.Engine, log logStore) []protocol.Check {
	status, err := checkFiles(ctx, e, log)
	checks := []protocol.Check{checkOf("log", fmt.Sprintf("%d commits pass their checksums; each is synced before it is answered", status.Commit), err)}
	if shared, isShared := log.(sharedStore); isShared {
		wanted, current, err := shared.Replicas(ctx)
		if err == nil && current < wanted {
			err = protocol.Errorf(protocol.CodeUnavailable, "start or replace the missing server", "only %d of the log's %d replicas are up to date", current, wanted)
		}
		checks = append(checks, checkOf("replicas", fmt.Sprintf("all %d are up to date", wanted), err))
	}
	return checks
}

func checkOf(name, detail string, err error) protocol.Check {
	if err != nil {
		failure := service.Coded(err)
		return protocol.Check{Name: name, Status: protocol.CheckFailed, Detail: failure.Message, Remedy: failure.Remedy}
	}
	return protocol.Check{Name: name, Status: protocol.CheckOK, Detail: detail}
}

// checkFiles reads the files themselves, as JetStream may be answering from memory.
func checkFiles(ctx context.Context, e *engine.Engine, log logStore) (engine.Status, error) {
	status, err := e.Status(ctx)
	if err != nil {
		return status, err
	}
	return status, log.Check(status.Commit)
}

func (s *Server) replay(ctx context.Context, e *engine.Engine, log logStore) (engine.Replayed, error) {
	select {
	case s.replaying <- struct{}{}:
		defer func() { <-s.replaying }()
	case <-ctx.Done():
		return engine.Replayed{}, ctx.Err()
	}
	if _, err := checkFiles(ctx, e, log); err != nil {
		return engine.Replayed{}, err
	}
	if err := errors.Join(s.reserve.Check(), s.home.Remove(home.Scratch)); err != nil {
		return engine.Replayed{}, err
	}
	scratch, err := s.openProjections(home.Scratch)
	if err != nil {
		return engine.Replayed{}, err
	}
	replayed, err := e.Replay(ctx, scratch)
	return replayed, errors.Join(err, scratch.Discard())
}
