package winbox

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/tartree"
	"github.com/berthworks/berth/internal/timespan"
	"github.com/berthworks/berth/internal/winpath"
	"github.com/berthworks/berth/internal/workers/winbox/winguest"
	"github.com/berthworks/berth/workers/provider"
)

const (
	// bootLimit is for a guest that never says that it is ready.
	bootLimit = 5 * time.Minute
	// The run folder is looked at often, and the launcher asked seldom.
	readyPoll, launcherPoll = 25 * time.Millisecond, 2 * time.Second
)

// Boot implements provider.Provider.
func (p *Provider) Boot(ctx context.Context, spec provider.Spec) (provider.Instance, error) {
	done, err := p.takeTurn(ctx)
	if err != nil {
		return provider.Instance{}, err
	}
	defer done()
	r, err := p.awake(ctx, spec.Ref)
	if errors.Is(err, provider.ErrNoBox) || errors.Is(err, provider.ErrAsleep) {
		r.Ref = spec.Ref
		r, err = p.start(ctx, spec, r)
	}
	if err == nil {
		err = p.awaitGuest(ctx, r)
	}
	if protocol.CodeOf(err) != "" && r.Sandbox != "" {
		_ = p.halt(ctx, r) // or it would hold the only place; a removal tries again
	}
	return provider.Instance{Boot: r.Sandbox, Notes: r.Notes}, err
}

// start makes nothing before it knows of no reason to refuse.
func (p *Provider) start(ctx context.Context, spec provider.Spec, r record) (record, error) {
	dir := p.dirOf(spec.Ref)
	home, err := realFolder(p.home)
	if err != nil {
		return r, err
	}
	if r.Seeded {
		spec.Allow = r.Allow
	}
	r.Allow = spec.Allow
	l, err := layOut(spec, hostView{dir, home, realFolder})
	if err != nil {
		return r, err
	}
	if running, err := runningSandboxes(ctx); err != nil {
		return r, err
	} else if len(running) > 0 {
		return r, protocol.Errorf(protocol.CodeQuotaExceeded, "remove that box or close that window, or name a second provider",
			"Windows Sandbox runs one sandbox at a time, and %s is running", running[0])
	}

	if err := os.MkdirAll(string(dir), 0o700); err != nil {
		return r, err
	}
	if !r.Seeded {
		if r, err = p.seed(spec.Seed, r); err != nil {
			return r, err
		}
	}
	r.Sandbox, r.Notes = newSandboxID(), l.notes
	l.plan.Boot = r.Sandbox
	if err := p.furnish(dir, l); err != nil {
		return r, err
	}
	if err := dir.store(r); err != nil {
		return r, err
	}
	return r, startSandbox(ctx, r.Sandbox, l.wsb)
}

func newSandboxID() string {
	var id [16]byte
	_, _ = rand.Read(id[:])
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

// furnish gives a run its folders, with nothing in them of the run before.
func (p *Provider) furnish(dir boxDir, l layout) error {
	for _, folder := range []string{launchFolder, runFolder} {
		if err := errors.Join(hostfs.RemoveAll(p.dir, dir.path(folder)), os.Mkdir(dir.path(folder), 0o700)); err != nil {
			return err
		}
	}
	plan, err := json.Marshal(l.plan)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	program, err := os.Open(self)
	if err != nil {
		return err
	}
	defer program.Close()
	return errors.Join(
		tartree.WriteFile(dir.path(launchFolder, winguest.ProgramFile), 0o700, program),
		os.WriteFile(dir.path(launchFolder, winguest.PlanFile), plan, 0o600),
		os.WriteFile(dir.path(launchFolder, winpath.WorkspaceFile), []byte(l.plan.Workspace), 0o600),
		os.WriteFile(dir.path(wsbFile), l.wsb, 0o600),
	)
}

func (p *Provider) awaitGuest(ctx context.Context, r record) error {
	c, err := p.openChannel(r)
	// Also for a sandbox that an earlier server started, and died before it had logged on.
	if errors.Is(err, errNoGuest) {
		if err := logOn(r.Sandbox); err != nil {
			return err
		}
	}
	const remedy = "see that Windows Sandbox opens from the Start menu, and that the server runs in a desktop session"
	for began, asked := time.Now(), time.Now(); errors.Is(err, errNoGuest) || errors.Is(err, errNotReady); c, err = p.openChannel(r) {
		if time.Since(began) > bootLimit {
			return protocol.Errorf(protocol.CodeProviderFailed, remedy, "the box's guest was not ready after %v", bootLimit)
		}
		if time.Since(asked) > launcherPoll {
			if _, err := p.awake(ctx, r.Ref); errors.Is(err, provider.ErrAsleep) {
				return protocol.Errorf(protocol.CodeProviderFailed, remedy, "the sandbox ended before its guest was ready")
			}
			asked = time.Now()
		}
		if !timespan.Pause(ctx, readyPoll) {
			return ctx.Err()
		}
	}
	if err != nil {
		return err
	}
	return c.greet(ctx)
}

// halt returns once a box has no sandbox. It stops none but the box's own.
func (p *Provider) halt(ctx context.Context, r record) error {
	if r.Sandbox == "" {
		return nil
	}
	p.hangUp(r.Ref, r.Sandbox)
	for stopped := false; ; stopped = true {
		running, err := runningSandboxes(ctx)
		switch {
		case err != nil || !slices.Contains(running, r.Sandbox):
			return err
		case stopped:
			timespan.Pause(ctx, launcherPoll/4)
			err = ctx.Err()
		default:
			err = stopSandbox(ctx, r.Sandbox)
		}
		if err != nil {
			return err
		}
	}
}

// Remove implements provider.Provider.
func (p *Provider) Remove(ctx context.Context, ref provider.Ref) error {
	return p.remove(ctx, ref, func(record) error { return nil })
}

func (p *Provider) remove(ctx context.Context, ref provider.Ref, onceHalted func(record) error) error {
	done, err := p.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer done()
	dir := p.dirOf(ref)
	r, err := dir.load()
	if err == nil {
		if err = p.halt(ctx, r); err == nil {
			err = onceHalted(r)
		}
	}
	if err != nil && !errors.Is(err, provider.ErrNoBox) {
		return err
	}
	// The record goes last, so that a box which is half removed is still listed.
	for _, folder := range []string{workspaceFolder, runFolder, launchFolder, ""} {
		if err := hostfs.RemoveAll(p.dir, dir.path(folder)); err != nil {
			return err
		}
	}
	return nil
}
