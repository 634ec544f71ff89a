package image

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path"
	"strings"

	"github.com/berthworks/berth/events/protocol"
)

const maxArchiveFiles = 10_000

// archive is read in place: none of its names ever becomes a path on this machine.
type archive struct {
	*os.File
	files map[string]span
	// links stand for layers that an image has twice.
	links map[string]string
}

type span struct{ at, size int64 }

func errNoArchive() error {
	return protocol.Errorf(protocol.CodeImageInvalid, "give what `docker save` writes, or a tar archive of an OCI layout", "the file is no archive of an image, or is cut off")
}

// OpenArchive finds the one image in the tar archive of an OCI layout, or in what docker save writes.
func OpenArchive(ctx context.Context, path string) (*Image, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	a := &archive{File: file, files: map[string]span{}, links: map[string]string{}}
	found, err := a.image(ctx)
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return found, nil
}

func (a *archive) image(ctx context.Context) (*Image, error) {
	if err := a.list(); err != nil {
		return nil, err
	}
	// Docker writes both, and its index may name platforms that it has left out.
	if _, saved := a.files["manifest.json"]; saved {
		m, err := a.savedManifest(ctx)
		if err != nil {
			return nil, err
		}
		return load(ctx, a, m)
	}
	if _, isLayout := a.files["index.json"]; !isLayout {
		return nil, errNoArchive()
	}
	index, err := read(ctx, a, descriptor{file: "index.json"}, true)
	if err != nil {
		return nil, err
	}
	m, _, err := resolve(ctx, a, index)
	if err != nil {
		return nil, err
	}
	return load(ctx, a, m)
}

func (a *archive) list() error {
	entries := tar.NewReader(a.File)
	for range maxArchiveFiles + 1 {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil || len(header.Name) > maxName || len(header.Linkname) > maxName {
			return errNoArchive()
		}
		at, err := a.Seek(0, io.SeekCurrent)
		if err != nil {
			return err
		}
		switch name := path.Clean(header.Name); header.Typeflag {
		case tar.TypeReg:
			a.files[name] = span{at, header.Size}
		case tar.TypeSymlink:
			a.links[name] = path.Join(path.Dir(name), header.Linkname)
		case tar.TypeLink:
			a.links[name] = path.Clean(header.Linkname)
		}
	}
	return tooLarge("files in its archive", maxArchiveFiles)
}

func (a *archive) savedManifest(ctx context.Context) (m manifest, _ error) {
	document, err := read(ctx, a, descriptor{file: "manifest.json"}, true)
	if err != nil {
		return m, err
	}
	var images []struct {
		Config string
		Layers []string
	}
	if json.Unmarshal(document, &images) != nil || len(images) == 0 {
		return m, errNoArchive()
	} else if len(images) > 1 {
		return m, errSeveral()
	}
	m.Config.file = images[0].Config
	if digest := "sha256:" + strings.TrimPrefix(strings.TrimSuffix(path.Base(m.Config.file), ".json"), "sha256:"); IsDigest(digest) {
		m.Config.Digest = digest
	}
	for _, file := range images[0].Layers {
		found, _ := a.find(file)
		m.Layers = append(m.Layers, descriptor{file: file, Size: found.size})
	}
	return m, nil
}

func (a *archive) find(name string) (span, bool) {
	name = path.Clean(name)
	if target, isLink := a.links[name]; isLink {
		name = target
	}
	found, ok := a.files[name]
	return found, ok
}

func (a *archive) open(_ context.Context, d descriptor, _ bool) (io.ReadCloser, error) {
	name := d.file
	if name == "" {
		name = "blobs/" + strings.Replace(d.Digest, ":", "/", 1)
	}
	found, ok := a.find(name)
	if !ok {
		return nil, invalid("the image's archive lacks %.100q", name)
	}
	return io.NopCloser(io.NewSectionReader(a.File, found.at, found.size)), nil
}

// CheckLayers refuses an archive whose layers are corrupt or lead out of their folder, for a program that unpacks by itself.
// It passes one that OpenArchive does not take, such as for another processor, since that program might.
func CheckLayers(ctx context.Context, path string) error {
	found, err := OpenArchive(ctx, path)
	if err != nil {
		return ctx.Err()
	}
	defer found.Close()
	_, err = found.Unpack(ctx, nil, func(layer io.Reader) error {
		_, err := io.Copy(io.Discard, layer)
		return err
	})
	return err
}
