//go:build amd64 || arm64

package local

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/chore"
	"github.com/berthworks/berth/internal/workers/image"
	"github.com/berthworks/berth/workers/provider"
)

func (p *local) Pull(ctx context.Context, from provider.ImageSource, progress func(done, total int64)) (string, error) {
	if from.Archive != "" {
		found, err := image.OpenArchive(ctx, from.Archive)
		if errors.Is(err, fs.ErrNotExist) {
			return "", protocol.Errorf(protocol.CodeUploadNotFound, "give it again", "the image's archive is gone")
		} else if err != nil {
			return "", err
		}
		return found.Digest, p.unpack(ctx, found, progress)
	}
	if _, isCached := p.cached(from.Name); isCached {
		return from.Name, nil
	} else if image.IsDigest(from.Name) {
		return "", notCached(from.Name)
	}
	reference, err := image.Parse(from.Name)
	if err != nil {
		return "", err
	}
	// What a name meant to a trusted pull is not for others to learn.
	path := p.tagPath("pull", from.Trusted, reference)
	if t, ok := p.readTag(path); ok && !from.Refresh {
		return t.Pinned, nil
	}
	unlock, err := p.locks.Lock(ctx, box(path))
	if err != nil {
		return "", err
	}
	defer unlock()
	if t, ok := p.readTag(path); ok && !from.Refresh { // by whoever had the lock
		return t.Pinned, nil
	}
	found, err := image.Fetch(ctx, reference, from.Trusted)
	if err == nil {
		err = p.unpack(ctx, found, progress)
	}
	if err != nil {
		return "", err
	}
	pinned := reference.At(found.Digest)
	return pinned, writeTag(path, tag{Name: reference.String(), Pinned: pinned})
}

func (p *local) unpack(ctx context.Context, found *image.Image, progress func(done, total int64)) error {
	defer found.Close()
	return p.keepImage(ctx, found.Digest, func(tree string) (a about, err error) {
		apply := func(layer io.Reader) error { return p.carry(ctx, chore.New(chore.Layer, "", tree), layer, nil) }
		// An image may have its own in the place of the first, but names resolve only through berth.
		err = apply(ownLayer("etc/", "dev/", "proc/", "sys/", "root/", "workspace/", "home/", "run/", "tmp/", "etc/passwd", "etc/group"))
		if a.Env = found.Env; err == nil {
			a.Bytes, err = found.Unpack(ctx, progress, apply)
		}
		if err == nil {
			err = apply(ownLayer("etc/resolv.conf"))
		}
		if errors.Is(err, ErrMalformed) {
			err = protocol.Errorf(protocol.CodeImageInvalid, "build the image again, or use another",
				"the image has an entry that cannot be made: its folder or its hard link's target leads out of the image or nowhere, or its name is too long")
		}
		return a, err
	})
}

// ownLayer has folders, and some of baseFiles.
func ownLayer(names ...string) io.Reader {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, name := range names {
		header := tar.Header{Name: name, Mode: 0o644, Size: int64(len(baseFiles[name]))}
		if name == "tmp/" {
			header.Mode = 0o1777
		} else if strings.HasSuffix(name, "/") {
			header.Mode = 0o755
		}
		_ = archive.WriteHeader(&header)
		_, _ = io.WriteString(archive, baseFiles[name])
	}
	_ = archive.Close()
	return &packed
}
