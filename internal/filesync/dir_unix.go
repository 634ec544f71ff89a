//go:build unix

package filesync

import (
	"errors"
	"io"
	"io/fs"

	"golang.org/x/sys/unix"
)

const keepsModes = true

type dir struct{ fd int }

// file stands in for os.File, which would double the system calls for a small file.
type file struct{ fd int }

func persist(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func openAt(at int, name string, flags int, perm uint32) (fd int, err error) {
	err = persist(func() (err error) {
		fd, err = unix.Openat(at, name, flags|unix.O_CLOEXEC, perm)
		return err
	})
	if errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR) {
		err = errChanged
	}
	return fd, err
}

func openRoot(path string) (*dir, error) {
	fd, err := openAt(unix.AT_FDCWD, path, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	return &dir{fd}, nil
}

func (d *dir) enter(name string) (*dir, error) {
	fd, err := openAt(d.fd, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	return &dir{fd}, nil
}

func (d *dir) close() { _ = unix.Close(d.fd) }

func (d *dir) list() (names []string, err error) {
	if _, err := unix.Seek(d.fd, 0, io.SeekStart); err != nil {
		return nil, err
	}
	buffer := make([]byte, 8<<10)
	for len(names) <= maxEntries {
		var n int
		if err := persist(func() (err error) { n, err = unix.ReadDirent(d.fd, buffer); return err }); err != nil || n <= 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
	return nil, errTooLarge
}

func statOf(raw *unix.Stat_t) stat {
	mode := fs.FileMode(raw.Mode) & fs.ModePerm
	switch raw.Mode & unix.S_IFMT {
	case unix.S_IFREG:
	case unix.S_IFDIR:
		mode |= fs.ModeDir
	case unix.S_IFLNK:
		mode |= fs.ModeSymlink
	default:
		mode |= fs.ModeIrregular
	}
	return stat{
		mode: mode, size: raw.Size, modified: raw.Mtim.Nano(), changed: raw.Ctim.Nano(),
		device: uint64(raw.Dev), inode: raw.Ino, owner: int(raw.Uid), group: int(raw.Gid), //nolint:unconvert // its type varies
	}
}

func (d *dir) stat(name string) (stat, error) {
	var raw unix.Stat_t
	err := persist(func() error { return unix.Fstatat(d.fd, name, &raw, unix.AT_SYMLINK_NOFOLLOW) })
	return statOf(&raw), err
}

// open does not wait on a name that has become a pipe.
func (d *dir) open(name string) (*file, stat, error) {
	fd, err := openAt(d.fd, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, stat{}, err
	}
	f := &file{fd}
	found, err := f.stat()
	if err == nil && !found.mode.IsRegular() {
		err = errChanged
	}
	if err != nil {
		_ = f.Close()
		return nil, stat{}, err
	}
	return f, found, nil
}

func (d *dir) create(name string, perm fs.FileMode) (*file, error) {
	fd, err := openAt(d.fd, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, uint32(perm))
	if err != nil {
		return nil, err
	}
	return &file{fd}, nil
}

func (d *dir) mkdir(name string) error {
	return persist(func() error { return unix.Mkdirat(d.fd, name, 0o777) })
}

func (d *dir) symlink(name, target string) error {
	return persist(func() error { return unix.Symlinkat(target, d.fd, name) })
}

// readlink cuts off a target that is too long, but leaves it too long.
func (d *dir) readlink(name string) (string, error) {
	target := make([]byte, maxTarget+1)
	var n int
	err := persist(func() (err error) { n, err = unix.Readlinkat(d.fd, name, target); return err })
	if errors.Is(err, unix.EINVAL) {
		err = errChanged
	}
	return string(target[:max(n, 0)]), err
}

func (d *dir) unlink(name string) error {
	return persist(func() error { return unix.Unlinkat(d.fd, name, 0) })
}

func (d *dir) rmdir(name string) error {
	err := persist(func() error { return unix.Unlinkat(d.fd, name, unix.AT_REMOVEDIR) })
	switch {
	case errors.Is(err, unix.ENOTEMPTY), errors.Is(err, unix.EEXIST):
		return errNotEmpty
	case errors.Is(err, unix.ENOTDIR):
		return errChanged
	}
	return err
}

func (d *dir) moveOver(name string, to *dir, toName string) error {
	return persist(func() error { return unix.Renameat(d.fd, name, to.fd, toName) })
}

// move fails if the new name exists.
func (d *dir) move(name string, to *dir, toName string) error {
	err := persist(func() error { return renameExclusive(d.fd, name, to.fd, toName) })
	if !isUnsupported(err) {
		return err
	}
	if _, err := to.stat(toName); err == nil {
		return fs.ErrExist
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return d.moveOver(name, to, toName)
}

func (d *dir) swap(name string, with *dir, withName string) error {
	err := persist(func() error { return renameSwap(d.fd, name, with.fd, withName) })
	if isUnsupported(err) {
		return errors.ErrUnsupported
	}
	return err
}

func isUnsupported(err error) bool {
	return errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported)
}

func flushDescriptor(fd int) error {
	if err := persist(func() error { return unix.Fsync(fd) }); !isUnsupported(err) {
		return err
	}
	return nil
}

func (d *dir) flushNames() error { return flushDescriptor(d.fd) }

func (d *dir) flushFile(name string) error {
	f, _, err := d.open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	return flushDescriptor(f.fd)
}

func (f *file) stat() (stat, error) {
	var raw unix.Stat_t
	err := unix.Fstat(f.fd, &raw)
	return statOf(&raw), err
}

// resemble gives a file the permissions of the one that it replaces, and if it may, the owner.
func (f *file) resemble(old stat, perm fs.FileMode) {
	_ = unix.Fchown(f.fd, old.owner, old.group)
	_ = unix.Fchmod(f.fd, uint32(perm))
}

func (f *file) ReadAt(p []byte, offset int64) (total int, err error) {
	for total < len(p) {
		var n int
		if err := persist(func() (err error) { n, err = unix.Pread(f.fd, p[total:], offset+int64(total)); return err }); err != nil {
			return total, err
		} else if n == 0 {
			return total, io.EOF
		}
		total += n
	}
	return total, nil
}

func (f *file) Write(p []byte) (total int, err error) {
	for total < len(p) {
		var n int
		if err := persist(func() (err error) { n, err = unix.Write(f.fd, p[total:]); return err }); err != nil {
			return total, err
		}
		total += n
	}
	return total, nil
}

func (f *file) Close() error { return unix.Close(f.fd) }
