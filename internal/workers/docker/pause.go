package docker

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strconv"
	"time"

	"github.com/berthworks/berth/internal/timespan"
	"github.com/berthworks/berth/workers/provider"
)

// Docker notes a pause or a resume at once, and again when its runtime reports it. On a busy machine that report can come
// after the next change, and Docker then has the wrong state until the next report. unsettled bounds how long that is waited out.
const unsettled = 5 * time.Second

func (p *docker) Pause(ctx context.Context, ref provider.Ref) error {
	return p.whileRunning(ctx, ref, func(c container) error { return p.setPaused(ctx, box(ref), c, true) })
}

func (p *docker) Resume(ctx context.Context, ref provider.Ref) error {
	return p.whileRunning(ctx, ref, func(c container) error { return p.setPaused(ctx, box(ref), c, false) })
}

// setPaused is for good, unlike the freeze for a snapshot.
func (p *docker) setPaused(ctx context.Context, b box, c container, paused bool) error {
	err := p.freeze(ctx, b, c, paused)
	if err == nil {
		_ = os.Remove(p.note(b, thawNote)) // mostly there is none
	}
	return err
}

func (p *docker) freeze(ctx context.Context, b box, c container, paused bool) error {
	if c.State.Paused == paused {
		return nil
	}
	call := "POST /containers/" + c.ID + map[bool]string{true: "/pause", false: "/unpause"}[paused]
	for {
		err := p.do(ctx, call, nil, nil)
		if err == nil {
			_ = os.WriteFile(p.note(b, pausedNote), []byte(strconv.FormatBool(paused)), 0o600) // or else Docker is believed
			return nil
		}
		// Docker refuses what it takes to be so already, with one status or another.
		_, refused := errors.AsType[*refusal](err)
		if !refused || !p.justSet(b, !paused) || !timespan.Pause(ctx, changePoll) {
			return cmp.Or(ctx.Err(), err)
		}
	}
}

// justSet reports whether that is the state which berth gave the box a moment ago.
func (p *docker) justSet(b box, paused bool) bool {
	info, err := os.Stat(p.note(b, pausedNote))
	if err != nil || time.Since(info.ModTime()).Abs() > unsettled {
		return false
	}
	set, _ := os.ReadFile(p.note(b, pausedNote)) // which then matches neither
	return string(set) == strconv.FormatBool(paused)
}

// inspectSettled waits while Docker contradicts such a change.
func (p *docker) inspectSettled(ctx context.Context, b box) (container, error) {
	for {
		c, err := p.inspect(ctx, b.name())
		if err != nil || !c.State.Running || !p.justSet(b, !c.State.Paused) {
			return c, err
		} else if !timespan.Pause(ctx, changePoll) {
			return container{}, ctx.Err()
		}
	}
}
