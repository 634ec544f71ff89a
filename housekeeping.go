package berth

import (
	"context"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/timespan"
)

const (
	// probeInterval is how often the providers are asked whether the live boxes are as the ledger has them.
	probeInterval = 30 * time.Second
	// reviewInterval keeps a box's wait to leave a draining node under 30 seconds, however long a round of probes takes.
	reviewInterval = 20 * time.Second
	// adoptionWait is how long the first probe may keep the doors shut.
	adoptionWait    = 2 * time.Second
	collectInterval = 5 * time.Minute
	reclaimInterval = time.Second
)

// startHousekeeping waits a little for the first probe, so that boxes which a reboot has put to sleep are not shown as running.
func (t *term) startHousekeeping(startCtx context.Context) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(startCtx))
	var chores sync.WaitGroup
	t.onClose(func() error {
		cancel()
		chores.Wait()
		return nil
	})
	repeat := func(first, interval time.Duration, failure string, chore func(context.Context) error) {
		chores.Go(func() {
			for wait := first; timespan.Pause(ctx, wait); wait = interval {
				if err := chore(ctx); err != nil && ctx.Err() == nil {
					t.config.Logger.Warn(failure, "error", err)
				}
			}
		})
	}
	adopted := make(chan struct{})
	markAdopted := sync.OnceFunc(func() { close(adopted) })
	repeat(0, probeInterval, "the boxes could not be probed", func(ctx context.Context) error {
		defer markAdopted()
		return t.service.ProbeAll(ctx)
	})
	repeat(reviewInterval, reviewInterval, "the nodes could not be reviewed", t.service.ReviewNodes)
	repeat(service.LenderWatch, service.LenderWatch, "a lender's silence could not be recorded", t.service.MissLenders)
	interval := min(collectInterval, 30*t.config.patience)
	repeat(interval, interval, "orphans could not be collected", t.collect)
	repeat(0, reclaimInterval, "restore points could not be deleted", func(ctx context.Context) error {
		return t.service.Reclaim(ctx, t.name, func() bool { return t.reserve.Check() != nil })
	})
	repeat(interval, interval, "content that has outlived its retention could not be erased", t.service.EraseExpired)
	if t.shared {
		return // a change of leader has no time for that
	}
	select {
	case <-adopted:
	case <-time.After(adoptionWait):
	}
}

func (t *term) collect(ctx context.Context) error {
	report, err := t.service.Collect(ctx, service.System, protocol.CollectRequest{})
	for _, orphan := range report.Orphans {
		if !orphan.Known {
			t.config.Logger.Warn("a box that the ledger does not know is left for `berth gc --force`", "box", orphan.Box, "provider", orphan.Provider)
		}
	}
	if err == nil && len(report.Errors) > 0 {
		return &report.Errors[0]
	}
	return err
}
