package timespan

import (
	"context"
	"sync"
	"time"
)

// Pause waits for that long, and returns false if ctx has ended by then.
func Pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Repeat calls do after each interval, on a goroutine of its own, until ctx ends or stop is called. Stop ends the context
// of a call that is under way, and waits for it.
func Repeat(ctx context.Context, interval time.Duration, do func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var repeating sync.WaitGroup
	repeating.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				do(ctx)
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		repeating.Wait()
	}
}
