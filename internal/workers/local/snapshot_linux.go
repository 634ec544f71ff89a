//go:build amd64 || arm64

package local

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/workers/guest/chore"
	"github.com/berthworks/berth/workers/provider"
)

func (p *local) Snapshot(ctx context.Context, ref provider.Ref, name string) error {
	return p.save(ctx, ref, name, chore.Chore{Kind: chore.Copy})
}

func (p *local) save(ctx context.Context, ref provider.Ref, name string, copying chore.Chore) error {
	return p.withBox(ctx, ref, func(b box) error {
		return p.withSaved(ctx, name, func(s saved, exists bool) error {
			if !exists {
				if err := p.snapshot(ctx, b, s, copying); err != nil {
					p.log.Warn("a snapshot was not taken", "box", ref.Box, "error", err)
					_ = p.delete(context.WithoutCancel(ctx), s.partial())
					return explainSnapshot(err)
				}
			}
			return pathless("flush the snapshot", hostfs.SyncDir(filepath.Dir(string(s))))
		})
	})
}

func explainSnapshot(err error) error {
	switch {
	case errors.Is(err, provider.ErrNoBox):
		return err
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		return protocol.Errorf(protocol.CodeDiskFull, "free some space on the disk that holds berth's home", "there is no room for the snapshot")
	case errors.Is(err, chore.ErrTooDeep):
		return protocol.Errorf(protocol.CodeLimitReached, "delete them in the box", "the box has folders that nest too deeply to be copied")
	}
	return pathless("take the snapshot", err)
}

func (p *local) snapshot(ctx context.Context, b box, s saved, copying chore.Chore) error {
	if _, err := b.lastRun(); err != nil {
		return err
	}
	if err := errors.Join(b.checkWhole(), p.deleteSaved(ctx, s)); err != nil {
		return err
	}
	if err := os.Mkdir(s.partial(), 0o700); err != nil {
		return err
	}
	err := b.freeze(ctx)
	if err == nil {
		crashpoint.Reach("local.snapshot.frozen")
		copying.From, copying.To = []byte(b.path(filesFolder)), []byte(s.partial())
		_, err = p.perform(ctx, copying, nil, nil)
		crashpoint.Reach("local.snapshot.copied")
	}
	if err = errors.Join(err, b.thaw()); err == nil {
		err = hostfs.SyncVolume(s.partial())
	}
	if err == nil {
		crashpoint.Reach("local.snapshot.flushed")
		err = unix.Rename(s.partial(), string(s))
	}
	if err == nil {
		crashpoint.Reach("local.snapshot.named")
	}
	return err
}

// freeze pauses a running box, after leaving word that it is to run again.
func (b box) freeze(ctx context.Context) error {
	r, err := b.running()
	if errors.Is(err, provider.ErrAsleep) {
		// Whatever is left of its last run must not write either.
		return b.stop(ctx)
	}
	if err != nil {
		return err
	}
	paused, err := b.isPaused(ctx, r)
	if err == nil && !paused {
		err = os.WriteFile(b.path(thawFile), nil, 0o600)
	}
	if err != nil {
		return err
	}
	return b.setPaused(ctx, r, true)
}

// thaw undoes freeze, this server's or an earlier one's, even if the caller has given up.
func (b box) thaw() error {
	if !exists(b.path(thawFile)) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), abortLimit)
	defer cancel()
	r, err := b.running()
	if err == nil {
		err = b.setPaused(ctx, r, false)
	}
	if err != nil && !errors.Is(err, provider.ErrAsleep) {
		return err
	}
	return unix.Unlink(b.path(thawFile))
}

// thawAbandoned frees the boxes of a server that died during a snapshot, which nobody may ask for again.
func (p *local) thawAbandoned() {
	refs, _ := p.List(context.Background())
	for _, ref := range refs {
		b, _ := p.box(ref)
		if err := errors.Join(b.thaw(), p.dropStaged(b)); err != nil {
			p.log.Warn("a snapshot or an edit that was cut off could not be cleared up", "box", ref.Box, "error", err)
		}
	}
}
