//go:build amd64 || arm64

package local

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/chore"
	"github.com/berthworks/berth/internal/workers/guest/confine"
	"github.com/berthworks/berth/workers/provider"
)

const maxPasswd = 1 << 20

// image returns the pinned name of the image that the box last started from, or "".
func (b box) image() string {
	pinned, _ := os.Readlink(b.path(imageLink))
	return pinned
}

func (b box) setImage(pinned string) error {
	if b.image() == pinned {
		return nil
	} else if pinned == "" {
		return unix.Unlink(b.path(imageLink))
	}
	staged := b.path(imageLink + "-next")
	_ = unix.Unlink(staged)
	return errors.Join(os.Symlink(pinned, staged), os.Rename(staged, b.path(imageLink)))
}

// planSystem gives a box the host's folders, or its image, which cannot be deleted from then on. A box keeps its changes
// to each image apart, so a swap touches none.
func (p *local) planSystem(ctx context.Context, b box, spec provider.Spec, plan *confine.Plan) error {
	name := SavedImage(spec.Image)
	if spec.Image == "" {
		plan.Layers = hostLayers()
		return b.setImage("")
	} else if name == "" {
		return notCached(spec.Image)
	}
	return p.withSaved(ctx, name, func(s saved, exists bool) error {
		if !exists {
			return notCached(spec.Image)
		} else if spec.User != "" && hasOtherUser(filepath.Join(string(s), imageTree)) {
			return protocol.Errorf(protocol.CodeCannotEnforce, "boot the box for root, and give --user to its commands", "the image has a user named user whose id is not 1000")
		}
		a, err := s.about()
		if err != nil {
			return err
		}
		plan.Base, plan.Image, plan.Env = filepath.Join(toProviderDir, savedFolder, name, imageTree), name, a.Env
		return b.setImage(spec.Image)
	})
}

func hasOtherUser(tree string) bool {
	root, err := os.OpenRoot(tree)
	if err != nil {
		return false
	}
	defer root.Close()
	file, err := root.OpenFile("etc/passwd", os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	table, _ := io.ReadAll(io.LimitReader(file, maxPasswd))
	for line := range bytes.Lines(table) {
		if entry := strings.Split(string(line), ":"); len(entry) > 2 && entry[0] == protocol.OrdinaryUser {
			return entry[2] != "1000"
		}
	}
	return false
}

// dropOldSystems follows a swap, and leaves the box its changes to the image that it has and to the one before.
func (p *local) dropOldSystems(ctx context.Context, b box, earlier string) {
	folders, _ := fs.Glob(os.DirFS(b.path(filesFolder)), imagePrefix+confine.OverlayFolders)
	for _, folder := range folders {
		if name, _, _ := strings.Cut(folder, "."); name != SavedImage(earlier) && name != SavedImage(b.image()) {
			if err := p.delete(ctx, filepath.Join(b.path(filesFolder), folder)); err != nil {
				p.log.Warn("a box's changes to an earlier image were not deleted", "error", err)
			}
		}
	}
}

// Commit draws the image's digest by lot, as it has no manifest, and whoever knows a digest can boot from it.
func (p *local) Commit(ctx context.Context, ref provider.Ref, name string) (pinned string, _ error) {
	if _, err := p.saved(name); err != nil {
		return "", err
	}
	err := p.withBox(ctx, ref, func(b box) error {
		path := p.tagPath("commit", ref, name)
		if t, ok := p.readTag(path); ok {
			pinned = t.Pinned
			return nil
		}
		if _, err := b.running(); err == nil {
			return protocol.Errorf(protocol.CodeCannotEnforce, "put it to sleep first", "a box that has processes cannot be kept as an image")
		} else if !errors.Is(err, provider.ErrAsleep) {
			return err
		}
		base, ok := p.cached(b.image())
		if !ok {
			return protocol.Errorf(protocol.CodeCannotEnforce, "start the box from an image", "a box that has the host's system cannot be kept as an image")
		}
		if err := errors.Join(b.checkWhole(), b.stop(ctx)); err != nil {
			return pathless("keep the box as an image", err)
		}
		// The tag comes first, so that a crash leaves no image which a repeat would not find.
		pinned = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(rand.Text())))
		if err := writeTag(path, tag{Pinned: pinned}); err != nil {
			return err
		}
		return p.keepImage(ctx, pinned, func(tree string) (about, error) {
			flatten := chore.New(chore.Flatten, filepath.Join(b.path(filesFolder), SavedImage(b.image())+".upper"), tree)
			flatten.Earlier = []byte(filepath.Join(string(base), imageTree))
			a, err := base.about()
			if err == nil {
				_, err = p.perform(ctx, flatten, nil, nil)
			}
			a.Bytes = sizeOf(tree)
			return a, err
		})
	})
	if err != nil {
		return "", err
	}
	return pinned, nil
}

// sizeOf leaves out what the server's own user cannot see.
func sizeOf(tree string) (size int64) {
	_ = filepath.WalkDir(tree, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}
