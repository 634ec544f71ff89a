//go:build amd64 || arm64

package local

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/workers/internal/guest/confine"
	"github.com/berthworks/berth/workers/provider"
)

func (p *local) Remove(ctx context.Context, ref provider.Ref) error {
	b, ok := p.box(ref)
	if !ok {
		return nil
	}
	unlock, err := p.locks.lock(ctx, b)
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
	// The overlays' folders are most of a short-lived box's, and can go while its processes do.
	var early sync.WaitGroup
	folders, _ := fs.Glob(os.DirFS(b.path(filesFolder)), confine.OverlayFolders)
	for _, name := range folders {
		early.Go(func() { _ = hostfs.RemoveAll(p.dir, filepath.Join(b.path(filesFolder), name)) })
	}
	err := b.stop(ctx)
	if early.Wait(); err != nil {
		return err
	}
	err = hostfs.RemoveAll(p.dir, string(b))
	if errors.Is(err, fs.ErrPermission) {
		if err = p.sweep(ctx, b); err == nil {
			crashpoint.Reach("local.remove.swept")
			err = hostfs.RemoveAll(p.dir, string(b))
		}
	}
	if err == nil {
		crashpoint.Reach("local.remove.deleted")
	}
	return err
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
	for _, name := range []string{socketFile, runFile} {
		if err := unix.Unlink(b.path(name)); err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return nil
}

// sweep deletes files that belong to the box's other users. An ordinary user has power over those only from within a
// user namespace that maps them.
func (p *local) sweep(ctx context.Context, b box) error {
	ids, err := p.ids()
	if err != nil {
		return err
	}
	program, _, err := p.sharedFiles(ids)
	if err != nil {
		return err
	}
	sweeper, err := launch{box: b, id: filepath.Base(string(b)), program: program, namespaces: unix.CLONE_NEWUSER | unix.CLONE_NEWPID}.start()
	if err != nil {
		return err
	}
	defer sweeper.release()
	defer sweeper.abort()
	if _, err := ids.apply(ctx, sweeper.pid); err != nil {
		return err
	}
	_, err = sweeper.carryOut(ctx, &confine.Plan{Sweep: &confine.Sweep{Root: []byte(p.dir), Target: []byte(b.path(filesFolder))}})
	return err
}
