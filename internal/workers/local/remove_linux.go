//go:build amd64 || arm64

package local

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/workers/guest/confine"
	"github.com/berthworks/berth/workers/provider"
)

func (p *local) Remove(ctx context.Context, ref provider.Ref) error {
	b, ok := p.box(ref)
	if !ok {
		return nil
	}
	unlock, err := p.locks.Lock(ctx, b)
	if err != nil {
		return err
	}
	defer unlock()
	if err := p.remove(ctx, b); err != nil {
		p.log.Warn("a box was not removed", "box", ref.Box, "error", err)
		return pathless("remove the box", err)
	}
	return nil
}

func (p *local) remove(ctx context.Context, b box) error {
	defer b.holdMounts()()
	if err := p.stopForGood(ctx, b, true); err != nil {
		return err
	}
	return p.discard(ctx, b)
}

// holdMounts keeps the box's mount namespace, if it can, until release. Whoever lets go of that last waits for the kernel
// to take it apart, which would be most of the guest's end. With no process in it, it is in nobody's way.
func (b box) holdMounts() (release func()) {
	if r, err := b.running(); err == nil {
		if mounts, err := os.Open("/proc/" + strconv.Itoa(r.Process.PID) + "/ns/mnt"); err == nil {
			return func() { go mounts.Close() }
		}
	}
	return func() {}
}

// stopForGood can delete the overlays' folders while the processes end. They are most of a short-lived box's.
func (p *local) stopForGood(ctx context.Context, b box, dropLayers bool) error {
	var early sync.WaitGroup
	defer early.Wait()
	if dropLayers {
		folders, _ := fs.Glob(os.DirFS(b.path(filesFolder)), confine.OverlayFolders)
		for _, name := range folders {
			early.Go(func() { _ = hostfs.RemoveAll(p.dir, filepath.Join(b.path(filesFolder), name)) })
		}
	}
	return b.stop(ctx)
}

// discard deletes the folder of a box that has no processes.
func (p *local) discard(ctx context.Context, b box) error {
	// After a crash, a half-deleted workspace must not pass for one that was changed.
	if !b.looksEmpty() {
		if err := unix.Rename(b.workspace(), b.workspace()+"-"+rand.Text()); err == nil {
			crashpoint.Reach("local.remove.withdrawn")
		}
	}
	if err := p.delete(ctx, string(b)); err != nil {
		return err
	}
	crashpoint.Reach("local.remove.deleted")
	return nil
}

// stop ends the box's last run, in whatever state that was left, and keeps its files.
func (b box) stop(ctx context.Context) error {
	r, err := b.lastRun()
	if errors.Is(err, provider.ErrNoBox) {
		return nil
	}
	if err != nil {
		return err
	}
	guest, err := r.Process.open()
	if err == nil {
		defer guest.Close()
		guest.kill()
		crashpoint.Reach("local.remove.killed")
		if err = r.Cgroups.KillFrozen(); err == nil {
			err = guest.wait(ctx)
		}
	}
	if err != nil && !errors.Is(err, provider.ErrAsleep) {
		return err
	}
	if err := r.Cgroups.Remove(ctx); err != nil {
		return err
	}
	crashpoint.Reach("local.remove.cgroups")
	for _, name := range []string{socketFile, thawFile, runFile} {
		if err := unix.Unlink(b.path(name)); err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return nil
}
