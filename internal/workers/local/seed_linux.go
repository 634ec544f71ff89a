//go:build amd64 || arm64

package local

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/tartree"
	"github.com/berthworks/berth/internal/workers/guest/chore"
	"github.com/berthworks/berth/workers/provider"
)

var errNotWhole = errors.New("the box is still being made, or is being removed")

func (b box) checkWhole() error {
	if exists(b.path(seedingFile)) || !exists(b.workspace()) {
		return errNotWhole
	}
	return nil
}

// seeding is the first filling of a box's files. Until it is finished the box has a seedingFile, has run no command, and
// can be wiped.
type seeding struct {
	box  box
	seed provider.Seed
	// waking says that the box has its files already. marked says that it has a seedingFile.
	waking, marked bool
	wait           func() error
	cancel         context.CancelFunc
}

// beginSeeding makes the box's folders, and fills them in the background.
func (p *local) beginSeeding(ctx context.Context, b box, spec provider.Spec, ids idMap) (*seeding, error) {
	s := &seeding{box: b, wait: func() error { return nil }, cancel: func() {}}
	halfMade := exists(b.path(seedingFile))
	hasWorkspace, err := isThere(b.workspace())
	if err != nil {
		return nil, err
	}
	s.waking = hasWorkspace && !halfMade
	// Mount points count too, as a boot that was cut off has not said which it made.
	s.marked = !s.waking && (halfMade || spec.Seed != provider.Seed{} || len(spec.Mounts) > 0 || spec.Dir != "")
	if err := os.Mkdir(string(b), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if s.marked {
		if err := os.WriteFile(b.path(seedingFile), nil, 0o600); err != nil {
			return nil, err
		}
		if err := p.delete(ctx, b.path(filesFolder)); err != nil {
			return nil, err
		}
		s.seed = spec.Seed
	}
	if err := b.makeFilesFolder(ids); err != nil {
		return nil, err
	}
	var fill func(context.Context) error
	switch {
	case s.seed.Saved != "":
		fill = func(ctx context.Context) error { return p.seedFromSaved(ctx, b, s.seed) }
	case s.seed.Archive != "":
		err := errors.Join(os.Mkdir(b.workspace(), 0o755), os.Chmod(b.workspace(), 0o755), os.Chown(b.workspace(), ids.rootUID(), ids.rootGID()))
		if err != nil {
			return nil, err
		}
		fill = func(ctx context.Context) error { return seedFromArchive(ctx, b, s.seed.Archive, ids) }
	default:
		return s, nil
	}
	ctx, s.cancel = context.WithCancel(ctx)
	done := make(chan error, 1)
	go func() {
		err := fill(ctx)
		crashpoint.Reach("local.seed.filled")
		done <- err
	}()
	s.wait = sync.OnceValue(func() error { return <-done })
	return s, nil
}

// abandon returns once nothing is being written.
func (s *seeding) abandon() {
	s.cancel()
	_ = s.wait()
}

// finish records how the workspace began, once the guest has made its mount points there.
func (s *seeding) finish(ctx context.Context, made []chore.Placeholder) error {
	files, marker := s.box.path(filesFolder), s.box.path(seedingFile)
	if !s.marked {
		if len(made) == 0 {
			return nil
		}
		origin := chore.ReadOrigin(files)
		origin.Add(made)
		return origin.Write(files)
	}
	origin := chore.Origin{Changed: s.seed.Last && s.seed.Saved != "", Placeholders: made}
	err := s.wait()
	if err == nil && s.seed != (provider.Seed{}) {
		origin.Stamp, err = chore.Stamp(ctx, marker)
	}
	if err == nil {
		err = origin.Write(files)
	}
	if err == nil && origin.Changed {
		// This is about to be the only copy.
		err = hostfs.SyncVolume(files)
	}
	if err != nil {
		return err
	}
	crashpoint.Reach("local.seed.stamped")
	// A marker that came back after a power cut would have the box's work wiped.
	return errors.Join(unix.Unlink(marker), hostfs.SyncDir(string(s.box)))
}

func (p *local) seedFromSaved(ctx context.Context, b box, seed provider.Seed) error {
	return p.withSaved(ctx, seed.Saved, func(s saved, exists bool) error {
		if !exists {
			return protocol.Errorf(protocol.CodeSnapshotNotFound, "start from another, or from nothing", "the box's snapshot or restore point is gone")
		}
		kind := chore.Copy
		if seed.Last {
			kind = chore.Link
		}
		_, err := p.perform(ctx, chore.New(kind, string(s), b.path(filesFolder)), nil, nil)
		if errors.Is(err, chore.ErrTooDeep) {
			return explainSnapshot(err)
		}
		return pathless("copy the saved files", err)
	})
}

func seedFromArchive(ctx context.Context, b box, path string, ids idMap) error {
	archive, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return protocol.Errorf(protocol.CodeUploadNotFound, "copy the folder in again", "the files for the box's workspace are gone")
	}
	if err != nil {
		return err
	}
	defer archive.Close()
	err = tartree.Fill(ctx, archive, b.workspace(), func(write func() error) error {
		return onOwnThread(func() error {
			unix.Umask(0)
			if ids.asRoot {
				// Files are born with their owner, which saves a call for each.
				_, _ = unix.SetfsgidRetGid(ids.rootGID())
				_, _ = unix.SetfsuidRetUid(ids.rootUID())
				if uid, _ := unix.SetfsuidRetUid(-1); uid != ids.rootUID() {
					return unix.EPERM
				}
			}
			return write()
		})
	})
	if errors.Is(err, tartree.ErrBadArchive) {
		return protocol.Errorf(protocol.CodeFileRefused, "send a whole tar archive of files, folders and links, each named once and within the folder",
			"the archive for the box's workspace is malformed, or holds something that is not allowed")
	}
	return err
}
