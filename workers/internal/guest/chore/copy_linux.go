package chore

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// maxAttribute is the kernel's bound on an extended attribute, and on the list of their names.
	maxAttribute = 64 << 10
	// copyStep is how much is copied between looks at the context.
	copyStep = 64 << 20
)

// copier copies a tree that holds still, with all that an overlay needs of its upper layer.
type copier struct {
	ctx          context.Context
	top          int // of the copy
	share        bool
	unused       map[string]bool
	firstNames   map[uint64]string // by inode, for files with several
	cannotClone  bool
	names, value []byte
}

func copyFiles(ctx context.Context, from, to string, share bool) error {
	unused, err := ReadOrigin(from).unused(from)
	if err != nil {
		return err
	}
	source, err := openFolder(unix.AT_FDCWD, from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := openFolder(unix.AT_FDCWD, to)
	if err != nil {
		return err
	}
	defer target.Close()
	c := copier{
		ctx: ctx, top: int(target.Fd()), share: share, unused: unused, firstNames: map[uint64]string{},
		names: make([]byte, maxAttribute), value: make([]byte, maxAttribute),
	}
	return eachEntry(ctx, source, func(name string, stat *unix.Stat_t) error {
		if name != Workspace && name != Home && !strings.HasSuffix(name, upperSuffix) {
			return nil
		}
		return c.entry(int(source.Fd()), c.top, name, name, stat, 0)
	})
}

func (c *copier) entry(from, to int, name, path string, stat *unix.Stat_t, depth int) error {
	if within, ok := strings.CutPrefix(path, Workspace+"/"); ok && c.unused[within] {
		return nil
	}
	if isFolder(stat) {
		return c.folder(from, to, name, path, stat, depth)
	}
	// Where a link cannot be made, a copy does as well.
	if c.share && unix.Linkat(from, name, to, name, 0) == nil {
		return nil
	}
	if stat.Nlink > 1 {
		if first, ok := c.firstNames[stat.Ino]; ok && unix.Linkat(c.top, first, to, name, 0) == nil {
			return nil
		}
		c.firstNames[stat.Ino] = path
	}
	var err error
	switch kind := stat.Mode & unix.S_IFMT; kind {
	case unix.S_IFREG:
		return c.file(from, to, name, stat)
	case unix.S_IFLNK:
		var n int
		if n, err = unix.Readlinkat(from, name, c.value); err == nil {
			err = unix.Symlinkat(string(c.value[:n]), to, name)
		}
	default:
		// Pipes, sockets and whiteouts. A box can make no other device.
		if err = unix.Mknodat(to, name, kind, 0); err == nil {
			err = unix.Fchmodat(to, name, stat.Mode&0o777, 0)
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(unix.Fchownat(to, name, int(stat.Uid), int(stat.Gid), unix.AT_SYMLINK_NOFOLLOW), copyTimes(to, name, stat))
}

func (c *copier) folder(from, to int, name, path string, stat *unix.Stat_t, depth int) error {
	if depth > maxDepth {
		return ErrTooDeep
	}
	source, err := openFolder(from, name)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := unix.Mkdirat(to, name, 0o700); err != nil {
		return err
	}
	target, err := openFolder(to, name)
	if err != nil {
		return err
	}
	defer target.Close()
	err = eachEntry(c.ctx, source, func(child string, stat *unix.Stat_t) error {
		return c.entry(int(source.Fd()), int(target.Fd()), child, path+"/"+child, stat, depth+1)
	})
	if err != nil {
		return err
	}
	return errors.Join(c.attributes(int(source.Fd()), int(target.Fd()), stat), copyTimes(to, name, stat))
}

func (c *copier) file(from, to int, name string, stat *unix.Stat_t) error {
	source, err := unix.Openat(from, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(source)
	target, err := unix.Openat(to, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	if err = c.content(source, target, stat.Size); err == nil {
		err = c.attributes(source, target, stat)
	}
	return errors.Join(err, unix.Close(target), copyTimes(to, name, stat))
}

// content leaves holes as holes.
func (c *copier) content(source, target int, size int64) error {
	if size == 0 {
		return nil
	}
	if !c.cannotClone {
		if c.cannotClone = unix.IoctlFileClone(target, source) != nil; !c.cannotClone {
			return nil
		}
	}
	for at := int64(0); at < size; {
		start, err := unix.Seek(source, at, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return unix.Ftruncate(target, size)
		}
		if err != nil {
			return err
		}
		if at, err = unix.Seek(source, start, unix.SEEK_HOLE); err != nil {
			return err
		}
		if err := c.span(source, target, start, at); err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) span(source, target int, start, end int64) error {
	for start < end && c.ctx.Err() == nil {
		in, out := start, start
		n, err := unix.CopyFileRange(source, &in, target, &out, int(min(end-start, copyStep)), 0)
		if err != nil {
			// Not every file system can. A true fault shows again here.
			if n, err = unix.Pread(source, c.value[:min(end-start, maxAttribute)], start); err == nil && n > 0 {
				n, err = unix.Pwrite(target, c.value[:n], start)
			}
		}
		if err != nil {
			return err
		}
		if n == 0 {
			return io.ErrUnexpectedEOF
		}
		start += int64(n)
	}
	return c.ctx.Err()
}

// attributes sets the mode last, since a change of owner clears set-id bits.
func (c *copier) attributes(source, target int, stat *unix.Stat_t) error {
	if err := unix.Fchown(target, int(stat.Uid), int(stat.Gid)); err != nil {
		return err
	}
	listed, err := unix.Flistxattr(source, c.names)
	if errors.Is(err, unix.ENOTSUP) {
		listed = 0
	} else if err != nil {
		return err
	}
	for name := range bytes.SplitSeq(c.names[:listed], []byte{0}) {
		// The others are the host's labels, which a box cannot set.
		if !bytes.HasPrefix(name, []byte("user.")) && !bytes.HasPrefix(name, []byte("system.posix_acl_")) {
			continue
		}
		n, err := unix.Fgetxattr(source, string(name), c.value)
		if err == nil {
			err = unix.Fsetxattr(target, string(name), c.value[:n], 0)
		}
		if err != nil {
			return err
		}
	}
	return unix.Fchmod(target, stat.Mode&0o7777)
}

func copyTimes(parent int, name string, stat *unix.Stat_t) error {
	return unix.UtimesNanoAt(parent, name, []unix.Timespec{stat.Atim, stat.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
}
