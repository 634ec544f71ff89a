package chore

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/hostfs"
)

// ErrStale means that a path does not hold what a Change expects. It is an errno, so that a guest can report it.
const ErrStale = unix.ESTALE

// editor changes a workspace that holds still. It goes down to each path folder by folder, and follows no link.
type editor struct {
	workspace, staging int
	changes            []Change
	deleted            map[string]fs.FileMode // what each was
	made               map[string]bool
}

func editFiles(ctx context.Context, in io.Reader, files string) (err error) {
	path := filepath.Join(files, Staging)
	if err := errors.Join(hostfs.RemoveAll(files, path), os.Mkdir(path, 0o700)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, hostfs.RemoveAll(files, path)) }()
	staging, err := openFolder(unix.AT_FDCWD, path)
	if err != nil {
		return err
	}
	defer staging.Close()
	workspace, err := openFolder(unix.AT_FDCWD, filepath.Join(files, Workspace))
	if err != nil {
		return err
	}
	defer workspace.Close()
	e := editor{workspace: int(workspace.Fd()), staging: int(staging.Fd()), deleted: map[string]fs.FileMode{}, made: map[string]bool{}}
	// All the writing and looking come first, so that neither a full disk nor a stale path leaves half a change.
	if err := e.stageAll(bufio.NewReaderSize(in, maxRecord)); err != nil {
		return err
	}
	for _, c := range e.changes {
		if err := errors.Join(e.verify(c), ctx.Err()); err != nil {
			return err
		}
	}
	return e.carryOut()
}

func (e *editor) stageAll(in *bufio.Reader) error {
	for {
		line, err := in.ReadSlice('\n')
		if err != nil {
			return err
		}
		var c Change
		switch err := json.Unmarshal(line, &c); {
		case err == nil && c.Path == nil:
			return e.checkNesting()
		case err != nil, !e.add(c):
			return ErrMalformed
		}
		if err := e.stage(strconv.Itoa(len(e.changes)-1), c.Becomes, in); err != nil {
			return err
		}
	}
}

// add refuses a change that could only fail half way through the others. A path may be deleted once and made once.
func (e *editor) add(c Change) (sound bool) {
	path := string(c.Path)
	if c.Becomes.Mode == 0 {
		sound, e.deleted[path] = c.Was.Mode != 0 && e.deleted[path] == 0, c.Was.Mode
	} else {
		sound, e.made[path] = !c.Was.Mode.IsDir() && !c.Becomes.Mode.IsDir() && !e.made[path], true
	}
	e.changes = append(e.changes, c)
	return sound && !slices.ContainsFunc(c.steps(), func(step string) bool { return !isStep(step) || len(step) > unix.NAME_MAX })
}

// checkNesting refuses a path that would have to be both a file and a folder.
func (e *editor) checkNesting() error {
	for path := range e.made {
		for i, r := range path {
			if r == '/' && e.made[path[:i]] {
				return ErrMalformed
			}
		}
	}
	return nil
}

// deletes reports whether a change takes away what is at a path, which that of a folder does not do to a file.
func (e *editor) deletes(path string, stat *unix.Stat_t) bool {
	return e.deleted[path] != 0 && e.deleted[path].IsDir() == isFolder(stat)
}

func (c Change) steps() []string { return strings.Split(string(c.Path), "/") }

func (e *editor) stage(name string, entry Entry, content io.Reader) error {
	switch entry.Mode {
	case 0:
		return nil
	case fs.ModeSymlink:
		var target strings.Builder
		if _, err := io.CopyN(&target, content, min(entry.Size, unix.PathMax)); err != nil {
			return err
		}
		return unix.Symlinkat(target.String(), e.staging, name)
	}
	fd, err := unix.Openat(e.staging, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "file")
	_, err = io.CopyN(file, content, entry.Size)
	return errors.Join(err, file.Sync(), file.Close())
}

// at calls act with the folder that holds a path. If a step on the way is no folder, missing may make it one.
func (e *editor) at(c Change, missing func(parent int, name, path string) error, act func(parent int, name string) error) error {
	steps, parent := c.steps(), e.workspace
	for i, name := range steps[:len(steps)-1] {
		folder, err := openFolder(parent, name)
		if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
			if err = missing(parent, name, strings.Join(steps[:i+1], "/")); err == nil {
				folder, err = openFolder(parent, name)
			}
		}
		if err != nil {
			return err
		}
		defer folder.Close()
		parent = int(folder.Fd())
	}
	return act(parent, steps[len(steps)-1])
}

func (e *editor) verify(c Change) error {
	if c.Was.Mode.IsDir() {
		return nil
	}
	var found Entry
	err := e.at(c, func(parent int, name, path string) error {
		var stat unix.Stat_t
		if err := unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err == nil && !e.deletes(path, &stat) {
			return ErrStale
		}
		return unix.ENOENT
	}, func(parent int, name string) (err error) {
		found, err = e.look(parent, name, string(c.Path))
		return err
	})
	switch {
	case err != nil && !errors.Is(err, unix.ENOENT):
		return err
	case found != c.Was:
		return ErrStale
	}
	return nil
}

// look takes a folder for nothing if it is to be deleted with all that it holds.
func (e *editor) look(parent int, name, path string) (Entry, error) {
	var stat unix.Stat_t
	if err := unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return Entry{}, err
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return Entry{}, e.checkDoomed(parent, name, path, &stat)
	case unix.S_IFLNK:
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(parent, name, target)
		return Entry{fs.ModeSymlink, int64(n), sha256.Sum256(target[:max(n, 0)])}, err
	case unix.S_IFREG:
		fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err != nil {
			return Entry{}, err
		}
		file, sum, mode := os.NewFile(uintptr(fd), "file"), sha256.New(), fs.FileMode(0o644)
		defer file.Close()
		// The kernel gives no lease on a file that is open for writing. What was written to it later would go nowhere.
		if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK); errors.Is(err, unix.EAGAIN) {
			return Entry{}, ErrStale
		}
		if stat.Mode&0o100 != 0 {
			mode = 0o755
		}
		size, err := io.Copy(sum, file)
		return Entry{mode, size, [sha256.Size]byte(sum.Sum(nil))}, err
	}
	return Entry{}, ErrStale
}

func (e *editor) checkDoomed(parent int, name, path string, stat *unix.Stat_t) error {
	if !e.deletes(path, stat) {
		return ErrStale
	} else if !isFolder(stat) {
		return nil
	}
	folder, err := openFolder(parent, name)
	if err != nil {
		return err
	}
	defer folder.Close()
	return eachEntry(context.Background(), folder, func(child string, stat *unix.Stat_t) error {
		return e.checkDoomed(int(folder.Fd()), child, path+"/"+child, stat)
	})
}

func (e *editor) carryOut() error {
	deletions := slices.DeleteFunc(slices.Clone(e.changes), func(c Change) bool { return c.Becomes.Mode != 0 })
	slices.SortFunc(deletions, func(a, b Change) int { return len(b.Path) - len(a.Path) }) // a folder after what it holds
	for _, c := range deletions {
		flags := 0
		if c.Was.Mode.IsDir() {
			flags = unix.AT_REMOVEDIR
		}
		err := e.at(c, func(int, string, string) error { return unix.ENOENT }, func(parent int, name string) error { return unix.Unlinkat(parent, name, flags) })
		if err != nil && flags == 0 {
			return err
		}
	}
	for i, c := range e.changes {
		if c.Becomes.Mode == 0 {
			continue
		}
		if err := e.at(c, makeFolder, func(parent int, name string) error { return e.put(strconv.Itoa(i), parent, name, c.Becomes.Mode) }); err != nil {
			return err
		}
	}
	return nil
}

func makeFolder(parent int, name, _ string) error {
	var above unix.Stat_t
	if err := errors.Join(unix.Fstat(parent, &above), unix.Mkdirat(parent, name, 0o700)); err != nil {
		return err
	}
	return errors.Join(unix.Fchownat(parent, name, int(above.Uid), int(above.Gid), unix.AT_SYMLINK_NOFOLLOW), unix.Fchmodat(parent, name, 0o755, 0))
}

// put gives a staged file the owner and permissions of the one that it replaces, or else the owner of its folder.
func (e *editor) put(staged string, parent int, name string, mode fs.FileMode) error {
	var old unix.Stat_t
	permissions := uint32(mode.Perm())
	if unix.Fstatat(parent, name, &old, unix.AT_SYMLINK_NOFOLLOW) != nil {
		if err := unix.Fstat(parent, &old); err != nil {
			return err
		}
	} else if kept := old.Mode & 0o777; old.Mode&unix.S_IFMT == unix.S_IFREG {
		if permissions&0o100 == 0 {
			kept &^= 0o111
		} else if kept&0o100 == 0 {
			kept |= 0o100 | kept&0o044>>2
		}
		permissions = kept
	}
	err := unix.Fchownat(e.staging, staged, int(old.Uid), int(old.Gid), unix.AT_SYMLINK_NOFOLLOW)
	if err == nil && mode != fs.ModeSymlink {
		err = unix.Fchmodat(e.staging, staged, permissions, 0)
	}
	if err != nil {
		return err
	}
	return unix.Renameat(e.staging, staged, parent, name)
}
