package chore

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

var errChanged = errors.New("changed")

// ReadOrigin takes a record that cannot be read, as after a power cut, for a change: work is then kept, not lost.
func ReadOrigin(files string) Origin {
	var origin Origin
	text, err := os.ReadFile(filepath.Join(files, OriginFile))
	if !errors.Is(err, fs.ErrNotExist) && (err != nil || json.Unmarshal(text, &origin) != nil) {
		return Origin{Changed: true}
	}
	return origin
}

// Write records the origin in a folder of files. Each way in which it can be cut off reads as a change.
func (o Origin) Write(files string) error {
	text, err := json.Marshal(o)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(files, OriginFile), text, 0o600)
}

// Add notes placeholders, some of which may have been made before.
func (o *Origin) Add(made []Placeholder) {
	all := slices.Concat(made, o.Placeholders)
	slices.SortStableFunc(all, func(a, b Placeholder) int { return bytes.Compare(a.Path, b.Path) })
	o.Placeholders = slices.CompactFunc(all, func(a, b Placeholder) bool { return bytes.Equal(a.Path, b.Path) })
}

// Stamp returns a ctime of the file system that holds probe, once that file system's clock has moved past it.
func Stamp(ctx context.Context, probe string) (int64, error) {
	var first int64
	for tries := 0; ctx.Err() == nil; tries++ {
		var stat unix.Stat_t
		if err := errors.Join(unix.Utimes(probe, nil), unix.Stat(probe, &stat)); err != nil {
			return 0, err
		}
		switch now := stat.Ctim.Nano(); {
		case tries == 0:
			first = now
		case now > first:
			return first, nil
		default:
			time.Sleep(time.Millisecond)
		}
	}
	return 0, ctx.Err()
}

func look(ctx context.Context, files string) (changed bool, err error) {
	var stat unix.Stat_t
	workspace := filepath.Join(files, Workspace)
	if err := unix.Lstat(workspace, &stat); errors.Is(err, unix.ENOENT) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	origin := ReadOrigin(files)
	switch {
	case origin.Changed, origin.Stamp > time.Now().UnixNano(): // a clock that was set back proves nothing
		return true, nil
	case origin.Stamp != 0:
		err = findNewer(ctx, unix.AT_FDCWD, workspace, &stat, origin.Stamp, 0)
	default:
		err = origin.findAny(ctx, files)
	}
	if errors.Is(err, errChanged) {
		return true, nil
	}
	return false, err
}

func findNewer(ctx context.Context, parent int, name string, stat *unix.Stat_t, stamp int64, depth int) error {
	if stat.Ctim.Nano() > stamp || depth > maxDepth {
		return errChanged
	}
	if !isFolder(stat) {
		return nil
	}
	folder, err := openFolder(parent, name)
	if err != nil {
		return err
	}
	defer folder.Close()
	return eachEntry(ctx, folder, func(name string, stat *unix.Stat_t) error {
		return findNewer(ctx, int(folder.Fd()), name, stat, stamp, depth+1)
	})
}

func (o Origin) findAny(ctx context.Context, files string) error {
	unused, err := o.unused(files)
	if err != nil {
		return err
	}
	folder, err := openFolder(unix.AT_FDCWD, filepath.Join(files, Workspace))
	if err != nil {
		return err
	}
	defer folder.Close()
	return eachEntry(ctx, folder, func(name string, _ *unix.Stat_t) error {
		if unused[name] {
			return nil
		}
		return errChanged
	})
}

// unused returns the paths of the placeholders that hold nothing but other such placeholders.
func (o Origin) unused(files string) (map[string]bool, error) {
	if len(o.Placeholders) == 0 {
		return nil, nil
	}
	workspace, err := os.OpenRoot(filepath.Join(files, Workspace))
	if err != nil {
		return nil, err
	}
	defer workspace.Close()
	unused := map[string]bool{}
	for _, p := range slices.Backward(o.Placeholders) {
		// Any other failure means that the box has put something else in its way.
		if unused[string(p.Path)], err = p.isUnused(workspace, unused); errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
	}
	return unused, nil
}

func (p Placeholder) isUnused(workspace *os.Root, unused map[string]bool) (bool, error) {
	name := string(p.Path)
	if p.LinkTo != nil {
		target, err := workspace.Readlink(name)
		return target == string(p.LinkTo), err
	}
	info, err := workspace.Lstat(name)
	if err != nil || !info.IsDir() {
		return err == nil && info.Mode().IsRegular() && info.Size() == 0, err
	}
	folder, err := workspace.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return false, err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(0)
	return err == nil && !slices.ContainsFunc(names, func(child string) bool { return !unused[path.Join(name, child)] }), err
}
