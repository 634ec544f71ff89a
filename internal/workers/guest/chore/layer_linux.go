package chore

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"hash/maphash"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
)

// layer applies one layer of an image. It follows links only as a box would, with the image as its root.
type layer struct {
	ctx  context.Context
	root Owner
	top  int
	// own has the hashes of the layer's paths, which its whiteouts spare.
	own    map[uint64]bool
	seed   maphash.Seed
	buffer []byte
}

func applyLayer(ctx context.Context, in io.Reader, to string, root Owner) error {
	top, err := openFolder(unix.AT_FDCWD, to)
	if err != nil {
		return err
	}
	defer top.Close()
	l := layer{ctx: ctx, root: root, top: int(top.Fd()), own: map[uint64]bool{}, seed: maphash.MakeSeed(), buffer: make([]byte, maxRecord)}
	entries := tar.NewReader(bufio.NewReaderSize(in, maxRecord))
	for ctx.Err() == nil {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, in)
			return err
		} else if err == nil {
			err = l.entry(header, entries)
		}
		for _, fault := range []error{unix.EEXIST, unix.ENOENT, unix.ENOTDIR, unix.ELOOP, unix.ENAMETOOLONG, unix.EINVAL} {
			if errors.Is(err, fault) {
				return ErrMalformed
			}
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (l *layer) find(folder string) (int, error) {
	for {
		fd, err := unix.Openat2(l.top, folder, &unix.OpenHow{
			Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS,
		})
		// The kernel gives up if anything on the machine is renamed or mounted meanwhile.
		if !errors.Is(err, unix.EAGAIN) || l.ctx.Err() != nil {
			return fd, err
		}
	}
}

// reach makes the folders that a layer only implies.
func (l *layer) reach(folder string) (int, error) {
	fd, err := l.find(folder)
	if !errors.Is(err, unix.ENOENT) || folder == path.Dir(folder) {
		return fd, err
	}
	parent, err := l.reach(path.Dir(folder))
	if err != nil {
		return 0, err
	}
	defer unix.Close(parent)
	if err := unix.Mkdirat(parent, path.Base(folder), 0o700); err != nil {
		return 0, err
	}
	if err := l.describe(parent, path.Base(folder), &tar.Header{Mode: 0o755}); err != nil {
		return 0, err
	}
	return l.find(folder)
}

func (l *layer) isOwn(path string) bool { return l.own[maphash.String(l.seed, path)] }

func (l *layer) entry(h *tar.Header, content io.Reader) error {
	at := path.Clean(h.Name)
	folder, name := path.Dir(at), path.Base(at)
	hidden, isWhiteout := strings.CutPrefix(name, whiteoutPrefix)
	if !isStep(name) || !isStep(hidden) {
		return ErrMalformed
	}
	parent, err := l.reach(folder)
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	for above := at; above != "." && !l.isOwn(above); above = path.Dir(above) {
		l.own[maphash.String(l.seed, above)] = true
	}
	switch {
	case name == opaqueMarker:
		return empty(l.ctx, parent, ".", folder, l.isOwn, 0)
	case isWhiteout:
		return remove(l.ctx, parent, hidden, path.Join(folder, hidden), l.isOwn, 0)
	}
	if h.Typeflag != tar.TypeDir || !isFolderAt(parent, name) {
		if err := remove(l.ctx, parent, name, "", nil, 0); err != nil {
			return err
		}
		// A hard link shares its owner and mode.
		if err := l.create(parent, name, h, content); err != nil || h.Typeflag == tar.TypeLink {
			return err
		}
	}
	return l.describe(parent, name, h)
}

func (l *layer) create(parent int, name string, h *tar.Header, content io.Reader) error {
	switch h.Typeflag {
	case tar.TypeDir:
		return unix.Mkdirat(parent, name, 0o700)
	case tar.TypeSymlink:
		return unix.Symlinkat(h.Linkname, parent, name)
	case tar.TypeFifo:
		return unix.Mknodat(parent, name, unix.S_IFIFO, 0)
	case tar.TypeLink:
		from, err := l.find(path.Dir(h.Linkname))
		if err != nil {
			return err
		}
		defer unix.Close(from)
		if first := path.Base(h.Linkname); isStep(first) && !isFolderAt(from, first) {
			return unix.Linkat(from, first, parent, name, 0)
		}
	case tar.TypeReg:
		fd, err := unix.Openat(parent, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return err
		}
		file := os.NewFile(uintptr(fd), "file")
		_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, l.buffer)
		return errors.Join(err, file.Close())
	}
	return ErrMalformed
}

func (l *layer) describe(parent int, name string, h *tar.Header) error {
	// Where boxes have no user but root, the file stays root's.
	err := unix.Fchownat(parent, name, int(l.root.UID)+h.Uid, int(l.root.GID)+h.Gid, unix.AT_SYMLINK_NOFOLLOW)
	if err != nil && !errors.Is(err, unix.EINVAL) {
		return err
	}
	if h.Typeflag != tar.TypeSymlink {
		if err := unix.Fchmodat(parent, name, uint32(h.Mode), 0); err != nil {
			return err
		}
	}
	changed := unix.Timespec{Sec: max(h.ModTime.Unix(), 0)}
	return unix.UtimesNanoAt(parent, name, []unix.Timespec{changed, changed}, unix.AT_SYMLINK_NOFOLLOW)
}

func isFolderAt(parent int, name string) bool {
	var stat unix.Stat_t
	return unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && isFolder(&stat)
}

// remove deletes an entry and all that it holds, but for the paths to spare, if any. A missing one is a success.
func remove(ctx context.Context, parent int, name, at string, spare func(string) bool, depth int) error {
	spared, flags := spare != nil && spare(at), 0
	if isFolderAt(parent, name) {
		if err := empty(ctx, parent, name, at, spare, depth); err != nil {
			return err
		}
		flags = unix.AT_REMOVEDIR
	}
	if spared {
		return nil
	}
	if err := unix.Unlinkat(parent, name, flags); !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil
}

func empty(ctx context.Context, parent int, name, at string, spare func(string) bool, depth int) error {
	if depth > maxDepth {
		return ErrTooDeep
	}
	folder, err := openFolder(parent, name)
	if err != nil {
		return err
	}
	defer folder.Close()
	return eachEntry(ctx, folder, func(child string, _ *unix.Stat_t) error {
		return remove(ctx, int(folder.Fd()), child, path.Join(at, child), spare, depth+1)
	})
}
