package berth

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/berthworks/berth/engine"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/home"
)

// introspection is the server as its own service sees it, which keeps these methods out of the public API.
type introspection struct{ *Server }

func (s introspection) Describe() protocol.ServerStatus {
	return protocol.ServerStatus{
		PID: os.Getpid(), Version: Version(), Node: s.node.Name, Home: s.Home(), URL: s.url, NATSURL: s.NATSURL(),
		Replicas: 1, StartedAt: s.started, LowDisk: s.reserve.Check() != nil,
	}
}

func (s introspection) Stop() { s.askStop() }

func (s introspection) Check(ctx context.Context) []protocol.Check {
	free, measureErr := s.reserve.Free()
	status, logErr := s.checkLog(ctx)
	return []protocol.Check{
		checkOf("disk", fmt.Sprintf("%d MiB free in %s", free>>20, s.home), errors.Join(measureErr, s.reserve.Check())),
		checkOf("log", fmt.Sprintf("%d commits pass their checksums; each is synced before it is answered", status.Commit), logErr),
	}
}

func checkOf(name, detail string, err error) protocol.Check {
	if err != nil {
		failure := service.Coded(err)
		return protocol.Check{Name: name, Status: protocol.CheckFailed, Detail: failure.Message, Remedy: failure.Remedy}
	}
	return protocol.Check{Name: name, Status: protocol.CheckOK, Detail: detail}
}

// checkLog reads the files themselves, as JetStream may be answering from memory.
func (s introspection) checkLog(ctx context.Context) (engine.Status, error) {
	status, err := s.service.Engine.Status(ctx)
	if err != nil {
		return status, err
	}
	return status, s.log.Check(status.Commit)
}

func (s introspection) Replay(ctx context.Context) (engine.Replayed, error) {
	select {
	case s.replaying <- struct{}{}:
		defer func() { <-s.replaying }()
	case <-ctx.Done():
		return engine.Replayed{}, ctx.Err()
	}
	if _, err := s.checkLog(ctx); err != nil {
		return engine.Replayed{}, err
	}
	if err := errors.Join(s.reserve.Check(), s.home.Remove(home.Scratch)); err != nil {
		return engine.Replayed{}, err
	}
	scratch, err := s.openProjections(home.Scratch)
	if err != nil {
		return engine.Replayed{}, err
	}
	replayed, err := s.service.Engine.Replay(ctx, scratch)
	return replayed, errors.Join(err, scratch.Discard())
}
