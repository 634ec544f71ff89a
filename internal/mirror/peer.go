package mirror

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/berthworks/berth/internal/nodelink"
)

// errAway means that a server's link was cut, or that it has not answered in time.
var errAway = errors.New("it does not answer")

// peer is another server, for as long as one link to it lasts.
type peer struct {
	node     string
	link     *nodelink.Link
	patience time.Duration
	attached context.Context
	detach   context.CancelFunc

	// backlog counts the calls that go on although nobody waits for them.
	backlog atomic.Int32
	// silent is set from a call that ran out of patience until the next that is answered.
	silent    atomic.Bool
	behind    chan struct{}
	levelling gate
}

// fallBehind has the peer levelled soon.
func (p *peer) fallBehind() {
	select {
	case p.behind <- struct{}{}:
	default:
	}
}

// call ends an exchange that has made no progress for too long. It does not wait for one that it has ended, since a write
// to a connection that is full heeds no context. So what an exchange sets may be read only after a success.
func (p *peer) call(caller context.Context, exchange func(ctx context.Context, progress func()) error) error {
	ctx, cancel := within(caller, p.attached)
	defer cancel()
	watchdog := time.AfterFunc(p.patience, func() {
		p.silent.Store(true)
		cancel()
	})
	defer watchdog.Stop()
	ended := make(chan error, 1)
	go func() {
		ended <- exchange(ctx, func() {
			if ctx.Err() == nil {
				watchdog.Reset(p.patience)
			}
		})
	}()
	var err error
	select {
	case err = <-ended:
	case <-ctx.Done():
		err = ctx.Err()
	}
	switch {
	case err == nil:
		p.silent.Store(false)
		return nil
	case caller.Err() != nil:
		return caller.Err()
	case ctx.Err() != nil || errors.Is(err, nodelink.ErrCut):
		err = errAway
	}
	return fmt.Errorf("server %s: %w", p.node, err)
}

func (m *Leader) push(ctx context.Context, p *peer, f file) error {
	return p.call(ctx, func(ctx context.Context, progress func()) error {
		stream, err := putCall.Open(ctx, p.link, f.path)
		if err != nil {
			return err
		}
		defer stream.Close()
		if err := m.store.send(stream, f, progress); err != nil {
			return err
		}
		return stream.Await(nil)
	})
}

func (m *Leader) pull(ctx context.Context, p *peer, f file) error {
	return p.call(ctx, func(ctx context.Context, progress func()) error {
		stream, err := getCall.Open(ctx, p.link, f.path)
		if err != nil {
			return err
		}
		defer stream.Close()
		return m.store.receive(ctx, stream, f, progress)
	})
}

func (p *peer) drop(ctx context.Context, paths ...string) error {
	_, err := dropCall.ask(ctx, p, paths)
	return err
}
