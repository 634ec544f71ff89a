package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/berthworks/berth/internal/unixsock"
	"github.com/berthworks/berth/internal/workers/guest/hosted"
	"github.com/berthworks/berth/internal/workers/guest/relay"
	"github.com/berthworks/berth/workers/provider"
)

// A shortcut is a socket in Config.Dir on which a box's guest listens. Calls that take it pass neither daemon nor relay.
//
// A short-lived container makes it, and hands it to the guest over the box's network namespace. So the box never has a
// path of the host, and where the daemon cannot do that, nothing fails but the attempt.

const (
	shortcutSuffix = "-shortcut"
	// shortcutLimit bounds an attempt, for which the box is locked.
	shortcutLimit = 20 * time.Second
)

// shortcutTries are the counts of relayed calls at which one is tried. An attempt costs about as much as a boot, which
// a box that gets only a few calls would never earn back.
var shortcutTries = []int64{16, 256, 4096}

func (p *docker) dialGuest(ctx context.Context, b box, l *link) (io.ReadWriteCloser, error) {
	if runtime.GOOS != "linux" || !p.Abilities().Mounts || l.underGVisor {
		return l.Dial(ctx)
	}
	if conn, err := unixsock.Dial(ctx, p.note(b, shortcutNote)); err == nil {
		return relay.Prefixed(conn, []byte(l.key)), nil
	}
	if slices.Contains(p.shortcutTries, l.relayed.Add(1)) {
		p.tryShortcut(b)
	}
	return l.Dial(ctx)
}

// tryShortcut returns at once. Close waits for the attempt, since one that is cut off could leave its container behind.
func (p *docker) tryShortcut(b box) {
	p.linksMu.Lock()
	defer p.linksMu.Unlock()
	if p.links == nil {
		return
	}
	p.attempts.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), shortcutLimit)
		defer cancel()
		if err := p.whileRunning(ctx, provider.Ref(b), func(c container) error { return p.makeShortcut(ctx, b, c) }); err != nil {
			p.config.Log.Debug("calls to a box keep going through Docker", "box", b.Box, "error", err)
		}
	})
}

// makeShortcut is called with the box locked.
func (p *docker) makeShortcut(ctx context.Context, b box, c container) error {
	guest := slices.IndexFunc(c.HostConfig.Mounts, func(m mount) bool { return m.Target == guestFolder })
	if c.State.Paused {
		return errPaused
	} else if guest < 0 {
		return errNotWhole
	}
	const at, socket = "/shortcut", "socket"
	name := b.name() + shortcutSuffix
	folder, err := filepath.Abs(p.note(b, workNote))
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	if err := cmp.Or(p.removeContainer(ctx, name), os.RemoveAll(folder), os.Mkdir(folder, 0o700)); err != nil {
		return err
	}

	r := newRecipe(emptyImage, c.HostConfig.Mounts[guest], relay.HandOverArgs(guestAddress, at+"/"+socket), "CHOWN", "DAC_OVERRIDE")
	r.Env, r.NetworkDisabled = []string{hosted.KeyVariable + "=" + c.key()}, false
	host := &r.HostConfig
	host.NetworkMode, host.ReadonlyRootfs, host.IpcMode = "container:"+c.ID, true, "none"
	host.Mounts = append(host.Mounts, mount{Type: "bind", Source: folder, Target: at})
	if err := p.runOnce(ctx, name, r); err != nil {
		return err
	}
	return os.Rename(filepath.Join(folder, socket), p.note(b, shortcutNote))
}

// runOnce removes the container, whatever has become of it.
func (p *docker) runOnce(ctx context.Context, name string, r *recipe) error {
	var ended struct{ StatusCode int }
	err := p.create(ctx, name, r)
	if err == nil {
		err = p.do(ctx, "POST /containers/"+name+"/start", nil, nil)
	}
	if err == nil {
		err = p.do(ctx, "POST /containers/"+name+"/wait", nil, &ended)
	}
	if ended.StatusCode != 0 {
		err = fmt.Errorf("its container ended with status %d", ended.StatusCode)
	}
	return errors.Join(err, p.discard(ctx, name))
}
