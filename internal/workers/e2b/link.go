package e2b

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/client"
	"github.com/berthworks/berth/internal/workers/guest/relay"
	"github.com/berthworks/berth/workers/provider"
)

// A call that can be repeated waits so long after its first cut, and twice as long after each further one.
const firstRetry, lastRetry = 20 * time.Millisecond, 10 * time.Second

// maxCuts is how often in a row such a call is made again at once, before its caller hears of it.
const maxCuts = 8

var errClosed = errors.New("the connection to the box was closed")

// liveLink returns nil if there is none.
func (b *box) liveLink() *relay.Link {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.link != nil {
		select {
		case <-b.link.Done():
			b.link = nil
		default:
		}
	}
	return b.link
}

func (b *box) unlink() {
	if link := b.liveLink(); link != nil {
		_ = link.Close()
	}
}

// linkTo returns the link to a running sandbox, and opens it if need be.
func (b *box) linkTo(ctx context.Context, f found) (*relay.Link, error) {
	if err := b.linking.take(ctx); err != nil {
		return nil, err
	}
	defer b.linking.release()
	if link := b.liveLink(); link != nil {
		return link, nil
	}
	d, err := b.daemon(f.sandbox)
	if err != nil {
		return nil, err
	}
	running, err := d.processes(ctx)
	if err != nil {
		return nil, err
	} else if running.boot() == "" {
		return nil, provider.ErrAsleep
	}
	// A relay outlasts its stream, and would hold the guest's calls open.
	for _, p := range running[:min(len(running), 1024)] {
		if p.Tag == relayTag {
			_ = d.kill(ctx, p.PID) // the next link tries again
		}
	}
	pipe, err := d.start(ctx, b.cloud.open, relayTag, guestScript, relay.Args(guestAddress)...)
	if err != nil {
		return nil, err
	}
	link := relay.New(pipe)
	if !b.cloud.spawn(func() { b.attend(link) }) {
		return nil, errors.Join(errClosed, link.Close())
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.link = link
	return link, nil
}

// attend renews the lease while calls are open, since a box that is busy with a long step is not probed.
func (b *box) attend(link *relay.Link) {
	defer link.Close()
	for ctx := b.cloud.open; rest(ctx, max(b.cloud.renewal, time.Second), link.Done()) == nil && b.liveLink() == link; {
		if b.calls.Load() == 0 {
			continue
		}
		if f, err := b.look(ctx); err == nil && !f.isPaused() {
			b.renew(ctx, f)
		}
	}
}

func (b *box) dialOver(ctx context.Context, link *relay.Link) (io.ReadWriteCloser, error) {
	conn, err := link.Dial(ctx)
	if err != nil {
		return nil, err
	}
	b.calls.Add(1)
	return countedCall{conn, sync.OnceFunc(func() { b.calls.Add(-1) })}, nil
}

type countedCall struct {
	io.ReadWriteCloser
	ended func()
}

func (c countedCall) Close() error {
	c.ended()
	return c.ReadWriteCloser.Close()
}

// direct is the guest for whoever is changing the box, and has made it run.
func (b *box) direct(f found) *client.Box {
	return client.New(func(ctx context.Context) (io.ReadWriteCloser, error) {
		link, err := b.linkTo(ctx, f)
		if errors.Is(err, provider.ErrAsleep) {
			return nil, errors.New("berth's guest has ended in the sandbox")
		} else if err != nil {
			return nil, err
		}
		return b.dialOver(ctx, link)
	})
}

// reach returns the box's link. While berth has the box paused there is none, and it returns when to ask again.
// A sandbox that E2B has paused, at the end of a lease, is resumed.
func (c *cloud) reach(ctx context.Context, ref provider.Ref) (b *box, link *relay.Link, again <-chan struct{}, err error) {
	if b, err = c.box(ref); err != nil {
		return nil, nil, nil, err
	}
	if link = b.liveLink(); link != nil && !b.isVisited() {
		return b, link, nil, nil
	}
	err = c.change(ctx, ref, func(current *box) error {
		b = current
		if link = b.liveLink(); link != nil {
			return nil
		}
		f, err := b.find(ctx)
		switch stopped := b.noted().Stopped; {
		case err != nil:
			return err
		case f.isPaused() && stopped == provider.Asleep:
			return provider.ErrAsleep
		case f.isPaused() && stopped == provider.Paused:
			again = b.resumption()
			return nil
		}
		if err = b.wake(ctx, &f); err == nil {
			link, err = b.linkTo(ctx, f)
		}
		return err
	})
	return b, link, again, err
}

func (c *cloud) Connect(ctx context.Context, ref provider.Ref) (provider.Box, error) {
	if _, _, _, err := c.reach(ctx, ref); err != nil {
		return nil, err
	}
	g := &guest{}
	g.open, g.close = context.WithCancel(c.open)
	g.Box = client.New(func(ctx context.Context) (io.ReadWriteCloser, error) {
		ctx, cancel := g.bound(ctx)
		defer cancel()
		for {
			b, link, again, err := c.reach(ctx, ref)
			if link != nil {
				return b.dialOver(ctx, link)
			} else if err == nil {
				err = rest(ctx, c.renewal+time.Minute, again)
			}
			if err != nil {
				return nil, err
			}
		}
	})
	return g, nil
}

// guest is a box whose calls about commands outlast a cut link and a pause, which cuts it.
type guest struct {
	*client.Box
	open  context.Context
	close context.CancelFunc
}

func (g *guest) Close() error {
	g.close()
	return g.Box.Close()
}

func (g *guest) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(g.open, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

func isFinal(err error) bool {
	for _, fact := range []error{provider.ErrNoBox, provider.ErrAsleep, provider.ErrNoExec, provider.ErrOtherBoot} {
		if errors.Is(err, fact) {
			return true
		}
	}
	return err == nil || protocol.CodeOf(err) != ""
}

func (g *guest) persist(ctx context.Context, call func() error) error {
	for cuts := 0; ; cuts++ {
		began := time.Now()
		err := call()
		if time.Since(began) > lastRetry {
			cuts = 0
		}
		if isFinal(err) || cuts == maxCuts || ctx.Err() != nil {
			return err
		}
		if err := rest(ctx, firstRetry<<cuts, g.open.Done()); err != nil {
			return err
		} else if g.open.Err() != nil {
			return errClosed
		}
	}
}

func (g *guest) Start(ctx context.Context, cmd provider.Command) error {
	return g.persist(ctx, func() error { return g.Box.Start(ctx, cmd) })
}

func (g *guest) Wait(ctx context.Context, id string) (result provider.Result, err error) {
	err = g.persist(ctx, func() (err error) {
		result, err = g.Box.Wait(ctx, id)
		return err
	})
	return result, err
}
