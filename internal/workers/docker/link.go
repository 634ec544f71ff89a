package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/berthworks/berth/internal/timespan"
	"github.com/berthworks/berth/internal/workers/guest/client"
	"github.com/berthworks/berth/internal/workers/guest/hosted"
	"github.com/berthworks/berth/internal/workers/guest/relay"
	"github.com/berthworks/berth/workers/provider"
)

const (
	guestAddress = "@berth-guest"
	// thawPoll is how often a call looks whether a paused box, in which no relay can start, runs again.
	thawPoll = 100 * time.Millisecond
)

var (
	errClosed = errors.New("the provider was closed")
	errPaused = errors.New("the box is paused")
)

// link is a relay into one run of a box's processes. All calls to the box share it, but for those that take a shortcut.
type link struct {
	*relay.Link
	// boot is the provider's name for the run, and guestBoot the guest's own.
	boot, guestBoot string
	env             []string // of the image
	key             string
	underGVisor     bool
	relayed         atomic.Int64 // counts the calls that found no shortcut
}

func (p *docker) liveLink(b box) *link {
	p.linksMu.Lock()
	defer p.linksMu.Unlock()
	if l := p.links[b]; l != nil {
		select {
		case <-l.Done():
			delete(p.links, b)
		default:
			return l
		}
	}
	return nil
}

func (p *docker) dropLink(b box) {
	if l := p.liveLink(b); l != nil {
		_ = l.Close()
	}
}

// linkTo waits while the box is paused.
func (p *docker) linkTo(ctx context.Context, b box) (l *link, err error) {
	for l = p.liveLink(b); l == nil; {
		err = p.locks.Hold(ctx, "link to "+b.name(), func() error {
			if l = p.liveLink(b); l != nil {
				return nil
			}
			c, err := p.running(ctx, b)
			if err != nil {
				return err
			} else if c.State.Paused {
				return errPaused
			}
			if l, err = p.openLink(ctx, c); err != nil {
				return err
			}
			return p.keepLink(b, l)
		})
		if !errors.Is(err, errPaused) && !hasStatus(err, conflict) {
			return l, err
		}
		timespan.Pause(ctx, thawPoll)
	}
	return l, nil
}

func (p *docker) keepLink(b box, l *link) error {
	p.linksMu.Lock()
	defer p.linksMu.Unlock()
	if p.links == nil {
		return errors.Join(errClosed, l.Close())
	}
	p.links[b] = l
	return nil
}

// openLink returns once the guest answers.
func (p *docker) openLink(ctx context.Context, c container) (*link, error) {
	var exec struct{ ID string }
	err := p.do(ctx, "POST /containers/"+c.ID+"/exec", map[string]any{
		"Cmd": append([]string{guestPath}, relay.Args(guestAddress)...), "AttachStdin": true, "AttachStdout": true,
	}, &exec)
	if err != nil {
		return nil, err
	}
	pipe, err := p.hijack(ctx, "POST /exec/"+exec.ID+"/start", struct{}{})
	if err != nil {
		return nil, err
	}
	l := &link{Link: relay.New(pipe), boot: c.boot(), key: c.key(), underGVisor: c.HostConfig.Runtime == gVisor}
	l.env = slices.DeleteFunc(slices.Clone(c.Config.Env), func(entry string) bool {
		name, _, isPair := strings.Cut(entry, "=")
		return !isPair || slices.Contains([]string{"", hosted.KeyVariable, "HOME", "USER", "LOGNAME"}, name)
	})
	hello, err := client.New(l.Dial).Hello(ctx)
	if err != nil {
		_ = l.Close()
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("the box's guest does not answer: %w", err))
	}
	l.guestBoot = hello.Boot
	if now, err := p.inspect(ctx, c.ID); err != nil || now.boot() != l.boot {
		_ = l.Close()
		return nil, cmp.Or(err, errors.New("the box started afresh while it was being reached"))
	}
	return l, nil
}

func (p *docker) Connect(ctx context.Context, ref provider.Ref) (provider.Box, error) {
	if p.liveLink(box(ref)) == nil {
		if _, err := p.running(ctx, box(ref)); err != nil {
			return nil, err
		}
	}
	g := &guest{link: func(ctx context.Context) (*link, error) { return p.linkTo(ctx, box(ref)) }}
	g.Box = client.New(func(ctx context.Context) (io.ReadWriteCloser, error) {
		l, err := g.link(ctx)
		if err != nil {
			return nil, err
		}
		return p.dialGuest(ctx, box(ref), l)
	})
	return g, nil
}

// guest gives commands their image's variables, and the guest's name for their boot.
type guest struct {
	*client.Box
	link func(context.Context) (*link, error)
}

func (g *guest) Start(ctx context.Context, cmd provider.Command) error {
	l, err := g.link(ctx)
	if err != nil {
		return err
	} else if cmd.Boot != l.boot {
		return provider.ErrOtherBoot
	}
	cmd.Boot, cmd.Env = l.guestBoot, slices.Concat(l.env, cmd.Env)
	return g.StartAwaited(ctx, cmd)
}
