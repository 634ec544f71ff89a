package deviceagent

import (
	"context"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
)

func patience(longest time.Duration) *backoff.ExponentialBackOff {
	return backoff.NewExponentialBackOff(backoff.WithInitialInterval(50*time.Millisecond), backoff.WithMaxInterval(longest), backoff.WithMaxElapsedTime(0))
}

// rest waits, unless it is woken, and reports whether ctx still lasts.
func rest(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// poke wakes whoever waits on a channel with room for one, now or when they next do.
func poke(waiter chan<- struct{}) {
	select {
	case waiter <- struct{}{}:
	default:
	}
}

// persist calls try until ctx ends, with waits that grow while it fails soon. A word on wake starts them afresh.
func persist(ctx context.Context, wake <-chan struct{}, try func() (promptly bool)) {
	for policy := patience(30 * time.Second); ; {
		began := time.Now()
		if try() || time.Since(began) > steadyAfter {
			policy.Reset()
		}
		select {
		case <-time.After(policy.NextBackOff()):
		case <-wake:
			policy.Reset()
		case <-ctx.Done():
			return
		}
	}
}

// job is a goroutine that can be ended and waited for. The nil job has ended.
type job struct {
	cancel context.CancelFunc
	done   sync.WaitGroup
}

func begin(ctx context.Context, work func(context.Context)) *job {
	j := &job{}
	ctx, j.cancel = context.WithCancel(ctx)
	j.done.Go(func() { work(ctx) })
	return j
}

func (j *job) end() {
	if j != nil {
		j.cancel()
		j.done.Wait()
	}
}

// keep returns a job that runs, or nil, as wanted.
func (j *job) keep(ctx context.Context, wanted bool, work func(context.Context)) *job {
	if !wanted {
		j.end()
		return nil
	} else if j == nil {
		return begin(ctx, work)
	}
	return j
}
