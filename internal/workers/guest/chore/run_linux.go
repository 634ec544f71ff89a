package chore

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/tartree"
)

// maxDepth bounds the descriptors that a walk holds.
const maxDepth = 1000

// ErrTooDeep means that folders nest too deeply to be copied. It is an errno, so that a guest can report it.
const ErrTooDeep = unix.ELOOP

// Run does the chore. Only Import, Receive, Layer and Edit read in, only Pack and Export write to out, and only Look and Differ report a change.
func (c Chore) Run(ctx context.Context, in io.Reader, out io.Writer) (changed bool, err error) {
	from, to := string(c.From), string(c.To)
	switch c.Kind {
	case Delete:
		return false, hostfs.RemoveAll(from, to)
	case Look:
		return look(ctx, from)
	case Move:
		return false, unix.Rename(filepath.Join(from, Workspace), filepath.Join(to, Workspace))
	case Copy, Link:
		return false, copyFiles(ctx, from, to, c.Kind == Link, nil)
	case Mark:
		return false, markFiles(ctx, from, to, string(c.Earlier))
	case Differ:
		return differ(ctx, from, string(c.Earlier))
	case Edit:
		return false, editFiles(ctx, in, to)
	case Export:
		return false, exportFiles(ctx, from, string(c.Earlier), c.Root, out)
	case Import:
		return false, importFiles(ctx, in, to, c.Root, isStep)
	case Receive:
		return false, importFiles(ctx, in, to, c.Root, func(name string) bool { return isStep(name) && name == string(c.Earlier) })
	case Layer:
		return false, applyLayer(ctx, in, to, c.Root)
	case Flatten:
		return false, flatten(ctx, string(c.Earlier), from, to)
	case Pack:
		unused, err := ReadOrigin(from).unused(from)
		if err != nil {
			return false, err
		}
		return false, tartree.PackWhole(out, filepath.Join(from, Workspace), unused)
	}
	return false, errors.New("no such chore")
}

// openFolder never follows a link.
func openFolder(parent int, name string) (*os.File, error) {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "folder"), nil
}

// eachEntry holds few names at a time, however many the folder has.
func eachEntry(ctx context.Context, folder *os.File, visit func(name string, stat *unix.Stat_t) error) error {
	const namesPerRead = 512
	var stat unix.Stat_t
	for ctx.Err() == nil {
		names, err := folder.Readdirnames(namesPerRead)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for _, name := range names {
			if err := unix.Fstatat(int(folder.Fd()), name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
				return err
			}
			if err := visit(name, &stat); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

func isFolder(stat *unix.Stat_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFDIR }
