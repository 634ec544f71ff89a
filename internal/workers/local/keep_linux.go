//go:build amd64 || arm64

package local

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/tartree"
	"github.com/berthworks/berth/internal/workers/guest/chore"
	"github.com/berthworks/berth/internal/workers/providerkit"
	"github.com/berthworks/berth/workers/provider"
)

const maxSavedName = 200

// saved is the path of a snapshot or a restore point. It is laid out like a box's filesFolder, and exists from the
// instant at which it has a workspace.
type saved string

func (p *local) saved(name string) (saved, error) {
	if name == "" || len(name) > maxSavedName || !providerkit.IsPlain(name, "-") || name != strings.ToLower(name) {
		return "", protocol.Errorf(protocol.CodeInvalidRequest, "use lower-case letters, digits and hyphens", "the name of a snapshot or restore point is malformed")
	}
	return saved(filepath.Join(p.dir, savedFolder, name)), nil
}

// partial is where it is while it is being made or deleted.
func (s saved) partial() string { return string(s) + ".partial" }

func (s saved) exists() (bool, error) { return isThere(filepath.Join(string(s), chore.Workspace)) }

// isThere is for where a guess could lose work.
func isThere(path string) (bool, error) {
	_, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// withSaved calls act with the name locked. A box's lock comes first.
func (p *local) withSaved(ctx context.Context, name string, act func(s saved, exists bool) error) error {
	s, err := p.saved(name)
	if err != nil {
		return err
	}
	unlock, err := p.locks.Lock(ctx, box(s))
	if err != nil {
		return err
	}
	defer unlock()
	exists, err := s.exists()
	if err != nil {
		return pathless("look for saved files", err)
	}
	return act(s, exists)
}

func (p *local) RemoveKeeping(ctx context.Context, ref provider.Ref, name string) (kept bool, err error) {
	if _, ok := p.box(ref); !ok {
		return false, nil
	}
	begun := false
	err = p.withBox(ctx, ref, func(b box) error {
		return p.withSaved(ctx, name, func(s saved, exists bool) (err error) {
			kept, begun = exists, true
			// A box that seems to have nothing to keep goes the faster way, which spoils its layers.
			fast := exists || b.looksEmpty()
			if fast {
				defer b.holdMounts()()
			}
			if err := p.stopForGood(ctx, b, fast); err != nil {
				return pathless("remove the box", err)
			}
			if kept, err = p.keep(ctx, b, s, exists); ctx.Err() != nil {
				return ctx.Err()
			} else if err != nil {
				p.log.Warn("a workspace was not kept", "box", ref.Box, "error", err)
				return notKept(pathless("keep the workspace", err))
			}
			return pathless("remove the box", p.discard(ctx, b))
		})
	})
	if err != nil && !begun && ctx.Err() == nil && protocol.CodeOf(err) == "" {
		err = notKept(err)
	}
	return kept, err
}

func notKept(err error) error {
	return protocol.Errorf(protocol.CodeRestorePointFailed, "make room on the disk that holds berth's home, or remove the box with --purge", "%v", err)
}

func (b box) looksEmpty() bool {
	workspace, err := os.Open(b.workspace())
	if err != nil {
		return false
	}
	defer workspace.Close()
	_, err = workspace.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// keep moves the workspace of a box that has no processes, if it has changed.
func (p *local) keep(ctx context.Context, b box, s saved, exists bool) (kept bool, err error) {
	files := b.path(filesFolder)
	if !exists {
		if exists, err = isThere(b.path(seedingFile)); exists || err != nil {
			return false, err
		}
		if changed, err := p.attempt(ctx, chore.New(chore.Look, files, "")); !changed || err != nil {
			return false, err
		}
		if err := os.MkdirAll(string(s), 0o700); err != nil {
			return false, err
		}
		if origin := chore.ReadOrigin(files); len(origin.Placeholders) > 0 {
			err = origin.Write(string(s))
		}
		if err == nil {
			crashpoint.Reach("local.keep.prepared")
			_, err = p.attempt(ctx, chore.New(chore.Move, files, string(s)))
		}
		// A helper may fail after its work is done.
		if moved, doubt := s.exists(); !moved {
			if doubt == nil {
				_ = hostfs.RemoveAll(p.dir, string(s))
			}
			return false, errors.Join(err, doubt)
		}
		crashpoint.Reach("local.keep.moved")
	}
	// Also on a repeat, and before the box's folder goes, so that a power cut finds the workspace in one of the two.
	if err := errors.Join(hostfs.SyncDir(string(s)), hostfs.SyncDir(filepath.Dir(string(s)))); err != nil {
		p.log.Warn("a restore point was not flushed to disk", "error", err)
	}
	return true, nil
}

func (p *local) DeleteSaved(ctx context.Context, name string) error {
	return p.withSaved(ctx, name, func(s saved, _ bool) error { return pathless("delete saved files", p.deleteSaved(ctx, s)) })
}

func (p *local) deleteSaved(ctx context.Context, s saved) error {
	if err := p.delete(ctx, s.partial()); err != nil {
		return err
	}
	if err := unix.Rename(string(s), s.partial()); errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return err
	}
	crashpoint.Reach("local.saved.withdrawn")
	return p.delete(ctx, s.partial())
}

func (p *local) ReadWorkspace(ctx context.Context, ref provider.Ref) (io.ReadCloser, error) {
	b, ok := p.box(ref)
	if !ok {
		return nil, provider.ErrNoBox
	}
	if _, err := b.lastRun(); err != nil {
		return nil, err
	}
	if err := b.checkWhole(); err != nil {
		return nil, err
	}
	return p.pack(ctx, b.path(filesFolder)), nil
}

func (p *local) ReadSaved(ctx context.Context, name string) (io.ReadCloser, error) {
	s, err := p.saved(name)
	if err != nil {
		return nil, err
	}
	if exists, err := s.exists(); err != nil {
		return nil, pathless("look for saved files", err)
	} else if !exists {
		return nil, provider.ErrNoSaved
	}
	return p.pack(ctx, string(s)), nil
}

// pack takes no lock, so a slow reader holds up no removal. The archive fails instead.
func (p *local) pack(ctx context.Context, files string) io.ReadCloser {
	ctx, cancel := context.WithCancel(ctx)
	r, w := io.Pipe()
	stop := context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		defer cancel()
		defer stop()
		_, err := p.perform(ctx, chore.New(chore.Pack, files, ""), nil, w)
		if _, known := errors.AsType[unix.Errno](err); err != nil && !known && ctx.Err() == nil {
			// The packer's own words may name a file.
			err = tartree.ErrUnsteady
		}
		w.CloseWithError(pathless("read the workspace", err))
	}()
	return r
}
