package e2b

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/berthworks/berth/workers/provider"
)

// glance is how long a removal looks for a sandbox that nothing here knows of.
const glance = 3 * time.Second

func (c *cloud) Pause(ctx context.Context, ref provider.Ref) error {
	return c.change(ctx, ref, func(b *box) error {
		f, err := b.findAwake(ctx)
		if err != nil {
			return err
		}
		return b.stop(ctx, f, provider.Paused)
	})
}

// findAwake is find for a box that must have processes, paused or not.
func (b *box) findAwake(ctx context.Context) (found, error) {
	f, err := b.find(ctx)
	if err == nil && b.noted().Stopped == provider.Asleep && f.isPaused() {
		err = provider.ErrAsleep
	}
	return f, err
}

// Sleep is a pause without memory. A sandbox that is paused already loses its memory when it wakes.
func (c *cloud) Sleep(ctx context.Context, ref provider.Ref) error {
	return c.change(ctx, ref, func(b *box) error {
		f, err := b.find(ctx)
		if err != nil {
			return err
		}
		return b.stop(ctx, f, provider.Asleep)
	})
}

// stop notes the state first, so that no call which is cut off takes the pause for E2B's and undoes it.
func (b *box) stop(ctx context.Context, f found, state provider.State) error {
	if err := b.amend(func(n *note) { n.Stopped = state }); err != nil {
		return err
	}
	b.unlink()
	return f.pause(ctx, f.ID, state == provider.Paused)
}

func (c *cloud) Resume(ctx context.Context, ref provider.Ref) error {
	return c.change(ctx, ref, func(b *box) error {
		f, err := b.findAwake(ctx)
		if err != nil {
			return err
		}
		return b.wake(ctx, &f)
	})
}

// wake makes the sandbox run. It may have no guest afterwards.
func (b *box) wake(ctx context.Context, f *found) error {
	if err := b.unpause(ctx, f); err != nil {
		return err
	}
	return b.amend(func(n *note) { n.Stopped = "" })
}

func (b *box) unpause(ctx context.Context, f *found) error {
	if !f.isPaused() {
		return nil
	}
	b.unlink()
	resumed, err := f.connect(ctx, f.ID, b.noted().Stopped != provider.Asleep)
	if err == nil {
		f.sandbox, f.State = resumed, "running"
		b.markRenewed()
	}
	return err
}

func (c *cloud) Remove(ctx context.Context, ref provider.Ref) error {
	if !isSound(ref) {
		return nil
	}
	return c.change(ctx, ref, func(b *box) error { return b.remove(ctx) })
}

func (b *box) remove(ctx context.Context) error {
	c, n := b.cloud, b.noted()
	c.mu.Lock()
	lister := c.listedBy[b.ref]
	c.mu.Unlock()
	if !n.exists() && lister == "" {
		// No create was sent from here, so a key that is missing or wrong must not keep a box that failed from ending.
		// Whatever this misses, gc finds.
		limited, cancel := context.WithTimeout(ctx, glance)
		defer cancel()
		if a, err := c.accountOf(limited, b.ref.Box); err == nil {
			_ = b.killAll(limited, a, "")
		}
		return ctx.Err()
	}
	a, err := c.accountOf(ctx, b.ref.Box)
	if lister != "" && (err != nil || !n.exists()) {
		a, err = c.accountOf(ctx, lister)
	}
	if err != nil {
		return err
	}
	if n.Sandbox != "" { // which a list may be late to show
		if _, err := b.look(ctx); err != nil && !errors.Is(err, provider.ErrNoBox) && n.Key != a.fingerprint() {
			c.Log.Warn("a sandbox on E2B may be left until gc has a key that sees it", "box", b.ref.Box, "sandbox", n.Sandbox)
		}
		err = a.kill(ctx, n.Sandbox)
	}
	if err = cmp.Or(err, b.killAll(ctx, a, n.Sandbox)); err != nil {
		return err
	}
	err = b.amend(func(n *note) { *n = note{} })
	b.unlink()
	return err
}
