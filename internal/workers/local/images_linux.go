//go:build amd64 || arm64

package local

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/workers/guest/chore"
	"github.com/berthworks/berth/internal/workers/guest/confine"
	"github.com/berthworks/berth/internal/workers/image"
	"github.com/berthworks/berth/workers/provider"
)

// An image is laid out like a snapshot, so that it is deleted, backed up and sent to another node as one.
const (
	imageTree  = "root.upper"
	imageAbout = chore.Workspace + "/image.json"

	maxImages = 512
	maxAbout  = 64 << 10
)

// about describes a cached image. Later versions of berth read it, and so they do a tag.
type about struct {
	Env   []string  `json:"env,omitempty"`
	Bytes int64     `json:"bytes"`
	Added time.Time `json:"added"`
}

// tag says which image a name has led to. It is a file in tagsFolder.
type tag struct {
	Name   string `json:"name,omitzero"` // empty for a commit's
	Pinned string `json:"pinned"`
}

func notCached(pinned string) error {
	return protocol.Errorf(protocol.CodeImageNotFound, "boot a box from its reference or its archive on that node, and try again; `berth image ls` shows what is cached",
		"the node does not have the image %.200s", pinned)
}

// cached finds an image by a pinned name.
func (p *local) cached(pinned string) (saved, bool) {
	s, err := p.saved(SavedImage(pinned))
	return s, err == nil && exists(filepath.Join(string(s), chore.Workspace))
}

func (s saved) about() (a about, _ error) {
	// It may have come from another node.
	file, err := os.OpenFile(filepath.Join(string(s), imageAbout), os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return a, pathless("read the image's description", err)
	}
	defer file.Close()
	if err := json.NewDecoder(io.LimitReader(file, maxAbout)).Decode(&a); err != nil {
		return a, pathless("read the image's description", err)
	}
	return a, image.CheckEnv(a.Env)
}

// tagPath takes all that a tag is looked up by.
func (p *local) tagPath(key ...any) string {
	return filepath.Join(p.dir, tagsFolder, fmt.Sprintf("%x", sha256.Sum256(fmt.Appendln(nil, key...))))
}

// readTag reports false unless the tag's image is there too.
func (p *local) readTag(path string) (t tag, ok bool) {
	if stored, err := os.ReadFile(path); err == nil && json.Unmarshal(stored, &t) == nil {
		_, ok = p.cached(t.Pinned)
	}
	return t, ok
}

func writeTag(path string, t tag) error {
	stored, err := json.Marshal(t)
	if err == nil {
		err = hostfs.WriteFile(path, stored, 0o600)
	}
	return pathless("note the image's name", err)
}

// eachTag visits the tags that lead to an image, and returns the paths of the rest.
func (p *local) eachTag(visit func(tag)) (stale []string) {
	entries, _ := os.ReadDir(filepath.Join(p.dir, tagsFolder))
	for _, entry := range entries {
		path := filepath.Join(p.dir, tagsFolder, entry.Name())
		if t, ok := p.readTag(path); ok {
			visit(t)
		} else if t.Pinned != "" {
			stale = append(stale, path)
		}
	}
	return stale
}

func (p *local) savedImages(suffix string) []string {
	names, _ := fs.Glob(os.DirFS(filepath.Join(p.dir, savedFolder)), imagePrefix+strings.Repeat("?", 2*sha256.Size)+suffix)
	return names
}

func (p *local) Images(context.Context) (images []provider.Image, _ error) {
	names := map[string][]string{}
	p.eachTag(func(t tag) {
		if digest := digestIn(t.Pinned); t.Name != "" && !slices.Contains(names[digest], t.Name) {
			names[digest] = append(names[digest], t.Name)
		}
	})
	for _, name := range p.savedImages("") {
		digest := "sha256:" + strings.TrimPrefix(name, imagePrefix)
		if s, ok := p.cached(digest); ok {
			a, _ := s.about() // one that is damaged is listed, so that it can be removed
			slices.Sort(names[digest])
			images = append(images, provider.Image{Digest: digest, Names: names[digest], Bytes: max(a.Bytes, 0), Added: a.Added})
		}
	}
	return images, nil
}

func (p *local) DeleteImage(ctx context.Context, pinned string) error {
	name := SavedImage(pinned)
	if name == "" {
		return nil
	}
	return p.withSaved(ctx, name, func(s saved, _ bool) error {
		refs, err := p.List(ctx)
		for _, ref := range refs {
			if b, _ := p.box(ref); SavedImage(b.image()) == name {
				return protocol.Errorf(protocol.CodeImageInUse, "remove that box first", "box %s has the image %s", ref.Box, digestIn(pinned))
			}
		}
		if err == nil {
			err = p.deleteSaved(ctx, s)
		}
		for _, path := range p.eachTag(func(tag) {}) {
			_ = unix.Unlink(path)
		}
		return pathless("delete the image", err)
	})
}

// keepImage has fill make an image's tree, unless it is cached. The image is there in full and on disk, or not at all.
func (p *local) keepImage(ctx context.Context, pinned string, fill func(tree string) (about, error)) error {
	return p.withSaved(ctx, SavedImage(pinned), func(s saved, exists bool) error {
		if exists {
			return nil
		} else if len(p.savedImages("")) >= maxImages {
			return protocol.Errorf(protocol.CodeLimitReached, "have an admin remove some, with `berth image rm`", "the node already has %d images, the most allowed", maxImages)
		}
		err := p.makeImage(ctx, s, fill)
		if err != nil {
			_ = p.delete(context.WithoutCancel(ctx), s.partial())
		}
		_, ofMachine := errors.AsType[*confine.Failure](err)
		switch {
		case err == nil || protocol.CodeOf(err) != "":
			return err
		case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
			return protocol.Errorf(protocol.CodeDiskFull, "free some space on the disk that holds berth's home, as with `berth image rm`", "there is no room for the image")
		case errors.Is(err, chore.ErrTooDeep):
			return explainSnapshot(err)
		case ofMachine:
			return explain(err)
		}
		return pathless("keep the image", err)
	})
}

func (p *local) makeImage(ctx context.Context, s saved, fill func(tree string) (about, error)) error {
	ids, err := p.ids()
	if err != nil {
		return err
	}
	if err := errors.Join(p.deleteSaved(ctx, s), os.Mkdir(s.partial(), 0o700)); err != nil {
		return err
	}
	for _, name := range []string{imageTree, chore.Workspace} {
		folder := filepath.Join(s.partial(), name)
		if err := errors.Join(os.Mkdir(folder, 0o755), os.Chmod(folder, 0o755), os.Chown(folder, ids.rootUID(), ids.rootGID())); err != nil {
			return err
		}
	}
	a, err := fill(filepath.Join(s.partial(), imageTree))
	if err != nil {
		return err
	}
	crashpoint.Reach("local.image.filled")
	a.Added = time.Now().UTC().Truncate(time.Second)
	stored, err := json.Marshal(a)
	path := filepath.Join(s.partial(), imageAbout)
	if err := errors.Join(err, os.WriteFile(path, stored, 0o644), os.Chown(path, ids.rootUID(), ids.rootGID()), hostfs.SyncVolume(s.partial())); err != nil {
		return err
	}
	return errors.Join(os.Rename(s.partial(), string(s)), hostfs.SyncDir(filepath.Dir(string(s))))
}

// removeAbandonedImages deletes what a crash left half made, which nobody may ask for again.
func (p *local) removeAbandonedImages() {
	for _, name := range p.savedImages(".partial") {
		if err := p.delete(context.Background(), filepath.Join(p.dir, savedFolder, name)); err != nil {
			p.log.Warn("a half-made image was not deleted", "error", err)
		}
	}
}
