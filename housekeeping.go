package berth

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/home"
)

const (
	// probeInterval is how often the providers are asked whether the live boxes are as the ledger has them.
	probeInterval = 30 * time.Second
	// adoptionWait is how long the first probe may keep the doors shut.
	adoptionWait    = 2 * time.Second
	collectInterval = 5 * time.Minute
	reclaimInterval = time.Second
)

// startHousekeeping waits a little for the first probe, so that boxes which a reboot has put to sleep are not shown as running.
func (s *Server) startHousekeeping(startCtx context.Context) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(startCtx))
	var chores sync.WaitGroup
	s.onClose(func() error {
		cancel()
		chores.Wait()
		return nil
	})
	repeat := func(first, interval time.Duration, failure string, chore func(context.Context) error) {
		chores.Go(func() {
			for wait := first; ; wait = interval {
				select {
				case <-time.After(wait):
				case <-ctx.Done():
					return
				}
				if err := chore(ctx); err != nil && ctx.Err() == nil {
					s.config.Logger.Warn(failure, "error", err)
				}
			}
		})
	}
	s.describeAddressPool(startCtx)
	adopted := make(chan struct{})
	markAdopted := sync.OnceFunc(func() { close(adopted) })
	repeat(0, probeInterval, "the boxes could not be probed", func(ctx context.Context) error {
		defer markAdopted()
		return s.service.ProbeAll(ctx)
	})
	interval := min(collectInterval, 30*s.config.patience)
	repeat(interval, interval, "orphans could not be collected", s.collect)
	repeat(0, reclaimInterval, "restore points could not be deleted", func(ctx context.Context) error {
		return s.service.Reclaim(ctx, func() bool { return s.reserve.Check() != nil })
	})
	repeat(interval, interval, "content that has outlived its retention could not be erased", s.service.EraseExpired)
	repeat(time.Second, time.Second, "the server can no longer be reached, and asks to be stopped", s.watchSocket)
	select {
	case <-adopted:
	case <-time.After(adoptionWait):
	}
}

// watchSocket makes way for a new server when this one's socket has been deleted, by itself or with the whole home.
func (s *Server) watchSocket(context.Context) error {
	if !s.hasSocket.Load() {
		return nil
	}
	if _, err := os.Lstat(s.home.Path(home.Socket)); errors.Is(err, fs.ErrNotExist) && s.hasSocket.Swap(false) {
		s.askStop()
		return err
	}
	return nil
}

func (s *Server) collect(ctx context.Context) error {
	report, err := s.service.Collect(ctx, service.System, protocol.CollectRequest{})
	for _, orphan := range report.Orphans {
		if !orphan.Known {
			s.config.Logger.Warn("a box that the ledger does not know is left for `berth gc --force`", "box", orphan.Box, "provider", orphan.Provider)
		}
	}
	if err == nil && len(report.Errors) > 0 {
		return &report.Errors[0]
	}
	return err
}
