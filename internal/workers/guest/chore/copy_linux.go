package chore

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// maxAttribute is the kernel's bound on an extended attribute, and on the list of their names.
	maxAttribute = 64 << 10
	// copyStep is how much is copied between looks at the context.
	copyStep  = 64 << 20
	aclPrefix = "system.posix_acl_"
)

// copier copies a tree that holds still, with all that an overlay needs of its upper layer.
type copier struct {
	ctx          context.Context
	top          int // of the copy
	share        bool
	plain        bool     // leaves out an overlay's own attributes
	mark         *marking // nil for a plain copy
	unused       map[string]bool
	firstNames   map[uint64]string // by inode, for files with several
	cannotClone  bool
	names, value []byte
}

func copyFiles(ctx context.Context, from, to string, share bool, mark *marking) error {
	unused, err := ReadOrigin(from).unused(from)
	if err != nil {
		return err
	}
	return withCopier(ctx, from, to, func(c *copier, source, _ *os.File) error {
		c.share, c.mark, c.unused = share, mark, unused
		return eachEntry(ctx, source, func(name string, stat *unix.Stat_t) error {
			if !isOwnFolder(name) {
				return nil
			}
			return c.entry(int(source.Fd()), c.top, name, name, stat, 0)
		})
	})
}

// withCopier calls use with both folders open, and follows a link to neither.
func withCopier(ctx context.Context, from, to string, use func(c *copier, source, target *os.File) error) error {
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
	c := copier{ctx: ctx, top: int(target.Fd()), firstNames: map[uint64]string{}, names: make([]byte, maxAttribute), value: make([]byte, maxAttribute)}
	return use(&c, source, target)
}

// isOwnFolder reports whether an entry in a folder of files holds files of the box's own.
func isOwnFolder(name string) bool {
	return name == Workspace || name == Home || name == UserHome || strings.HasSuffix(name, upperSuffix)
}

func (c *copier) entry(from, to int, name, path string, stat *unix.Stat_t, depth int) error {
	if within, ok := strings.CutPrefix(path, Workspace+"/"); ok && c.unused[within] {
		return nil
	}
	unchanged := c.mark != nil && c.mark.note(path, stat)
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
	// Only now, or a name that has moved would be parted from one that has not.
	if unchanged && unix.Linkat(c.mark.here(), name, to, name, 0) == nil {
		return nil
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
	// In a container, those at the top are empty volumes.
	if err := unix.Mkdirat(to, name, 0o700); err != nil && (depth > 0 || !errors.Is(err, unix.EEXIST)) {
		return err
	}
	target, err := openFolder(to, name)
	if err != nil {
		return err
	}
	defer target.Close()
	if c.mark != nil {
		c.mark.enter(name)
		defer c.mark.leave()
	}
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
	if c.mark != nil {
		if err := protect(source); err != nil {
			return err
		}
	}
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
	reached, err := eachSpan(source, size, func(start, end int64) error { return c.span(source, target, start, end) })
	if err == nil && reached < size {
		err = unix.Ftruncate(target, size)
	}
	return err
}

// eachSpan visits the parts of a file that are no holes, and returns the end of the last.
func eachSpan(file int, size int64, visit func(start, end int64) error) (at int64, _ error) {
	for at < size {
		start, err := unix.Seek(file, at, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break
		}
		if err == nil {
			at, err = unix.Seek(file, start, unix.SEEK_HOLE)
		}
		if err == nil {
			err = visit(start, at)
		}
		if err != nil {
			return at, err
		}
	}
	return at, nil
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
	err := eachAttribute(source, c.names, c.value, func(name string, value []byte) error {
		if c.plain && strings.HasPrefix(name, overlayPrefix) {
			return nil
		}
		return unix.Fsetxattr(target, name, value, 0)
	})
	if err != nil {
		return err
	}
	return unix.Fchmod(target, stat.Mode&0o7777)
}

// isOwnAttribute tells those that a box can set from the host's labels.
func isOwnAttribute(name string) bool {
	return strings.HasPrefix(name, "user.") || strings.HasPrefix(name, aclPrefix)
}

// eachAttribute reads into the two buffers that it is given.
func eachAttribute(file int, names, value []byte, visit func(name string, value []byte) error) error {
	listed, err := unix.Flistxattr(file, names)
	if errors.Is(err, unix.ENOTSUP) {
		return nil
	} else if err != nil {
		return err
	}
	for name := range strings.SplitSeq(string(names[:listed]), "\x00") {
		if !isOwnAttribute(name) {
			continue
		}
		n, err := unix.Fgetxattr(file, name, value)
		if err == nil {
			err = visit(name, value[:n])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func copyTimes(parent int, name string, stat *unix.Stat_t) error {
	return unix.UtimesNanoAt(parent, name, []unix.Timespec{stat.Atim, stat.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
}
