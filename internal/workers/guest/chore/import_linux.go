package chore

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// ErrMalformed means that an import was given something that no export writes. It is an errno, so that a guest can report it.
const ErrMalformed = unix.EBADMSG

// importer trusts nothing that it reads. It creates each entry anew in a folder that it holds open, and follows no link.
type importer struct {
	ctx     context.Context
	in      *bufio.Reader
	root    Owner
	top     int
	buffer  []byte
	earlier trail
}

func importFiles(ctx context.Context, in io.Reader, to string, root Owner, mayShare func(name string) bool) error {
	target, err := openFolder(unix.AT_FDCWD, to)
	if err != nil {
		return err
	}
	defer target.Close()
	m := importer{ctx: ctx, in: bufio.NewReaderSize(in, maxRecord), root: root, top: int(target.Fd()), buffer: make([]byte, maxRecord)}
	m.earlier.begin("")
	defer m.earlier.leave()
	hasWorkspace := false
	err = m.untilEnd(func(r record) error {
		if r.Type == recordSince && mayShare(string(r.Name)) {
			m.earlier.leave()
			m.earlier.begin(path.Join(path.Dir(to), string(r.Name)))
			return nil
		}
		// The server and the guest use these by their paths, so none may be a link.
		if r.Type != recordFolder || !isOwnFolder(string(r.Name)) {
			return ErrMalformed
		}
		hasWorkspace = hasWorkspace || string(r.Name) == Workspace
		return m.entry(m.top, r, 0)
	})
	if err == nil {
		if _, err = m.in.ReadByte(); errors.Is(err, io.EOF) && hasWorkspace {
			return nil
		}
	}
	for _, fault := range []error{nil, io.EOF, bufio.ErrBufferFull, unix.EEXIST, unix.ENOENT, unix.ENAMETOOLONG, unix.EINVAL, unix.EFBIG} {
		if errors.Is(err, fault) {
			return ErrMalformed
		}
	}
	return err
}

func (m *importer) untilEnd(visit func(record) error) error {
	for m.ctx.Err() == nil {
		line, err := m.in.ReadSlice('\n')
		if err != nil {
			return err
		}
		var r record
		if json.Unmarshal(line, &r) != nil {
			return ErrMalformed
		} else if r.Type == recordEnd {
			return nil
		}
		if err := visit(r); err != nil {
			return err
		}
	}
	return m.ctx.Err()
}

func isStep(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/\x00")
}

func (m *importer) entry(parent int, r record, depth int) (err error) {
	name := string(r.Name)
	if !isStep(name) || r.UID >= boxIDs || r.GID >= boxIDs || r.Mode > 0o7777 || r.Size < 0 {
		return ErrMalformed
	}
	switch r.Type {
	case recordLink:
		return m.link(parent, name, string(r.Value))
	case recordSame:
		return linkFile(m.earlier.here(), name, parent, name)
	case recordFolder:
		err = m.folder(parent, name, depth)
	case recordFile:
		err = m.file(parent, name, r.Size)
	case recordSymlink:
		err = unix.Symlinkat(string(r.Value), parent, name)
	case recordPipe:
		err = unix.Mknodat(parent, name, unix.S_IFIFO, 0)
	case recordSocket:
		err = unix.Mknodat(parent, name, unix.S_IFSOCK, 0)
	case recordWhiteout:
		err = unix.Mknodat(parent, name, unix.S_IFCHR, 0)
	default:
		err = ErrMalformed
	}
	if err != nil {
		return err
	}
	// Where boxes have no user but root, the file stays root's.
	err = unix.Fchownat(parent, name, int(m.root.UID+r.UID), int(m.root.GID+r.GID), unix.AT_SYMLINK_NOFOLLOW)
	if err != nil && !errors.Is(err, unix.EINVAL) {
		return err
	}
	if r.Type != recordSymlink { // and after the change of owner, which clears set-id bits
		if err := unix.Fchmodat(parent, name, r.Mode, 0); err != nil {
			return err
		}
	}
	changed, err := unix.TimeToTimespec(time.Unix(r.Seconds, r.Nanos))
	if err != nil {
		return ErrMalformed
	}
	return unix.UtimesNanoAt(parent, name, []unix.Timespec{changed, changed}, unix.AT_SYMLINK_NOFOLLOW)
}

func (m *importer) folder(parent int, name string, depth int) error {
	if depth > maxDepth {
		return ErrMalformed
	}
	if err := unix.Mkdirat(parent, name, 0o700); err != nil {
		return err
	}
	folder, err := openFolder(parent, name)
	if err != nil {
		return err
	}
	defer folder.Close()
	m.earlier.enter(name)
	defer m.earlier.leave()
	return m.untilEnd(func(r record) error {
		if r.Type == recordAttribute {
			return m.attribute(int(folder.Fd()), r)
		}
		return m.entry(int(folder.Fd()), r, depth+1)
	})
}

func (m *importer) file(parent int, name string, size int64) error {
	fd, err := unix.Openat(parent, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file, reached := os.NewFile(uintptr(fd), "file"), int64(0)
	err = m.untilEnd(func(r record) error {
		if r.Type == recordAttribute {
			return m.attribute(fd, r)
		} else if r.Type != recordData || r.At < reached || r.Size <= 0 || r.Size > size-r.At {
			return ErrMalformed
		}
		reached = r.At + r.Size
		n, err := io.CopyBuffer(io.NewOffsetWriter(file, r.At), io.LimitReader(m.in, r.Size), m.buffer)
		if err == nil && n < r.Size {
			return ErrMalformed
		}
		return err
	})
	if err == nil && reached < size {
		err = file.Truncate(size)
	}
	return errors.Join(err, file.Close())
}

func (m *importer) attribute(file int, r record) error {
	name := string(r.Name)
	if !isOwnAttribute(name) || len(r.Value) > maxAttribute {
		return ErrMalformed
	}
	mapACL(name, r.Value, m.root, func(id, root uint32) uint32 { return root + inBox(id, 0) })
	err := unix.Fsetxattr(file, name, r.Value, 0)
	if strings.HasPrefix(name, aclPrefix) && (errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOTSUP)) {
		return nil // it names users that boxes here do not have, or the file system keeps no such lists
	}
	return err
}

func (m *importer) link(parent int, name, first string) error {
	folder, base := path.Split(first)
	at, err := unix.Openat2(m.top, folder, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return ErrMalformed
	}
	defer unix.Close(at)
	return linkFile(at, base, parent, name)
}

func linkFile(at int, base string, parent int, name string) error {
	var stat unix.Stat_t
	if unix.Fstatat(at, base, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return ErrMalformed
	}
	return unix.Linkat(at, base, parent, name, 0)
}
