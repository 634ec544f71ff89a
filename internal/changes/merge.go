package changes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/worktree"
	"github.com/berthworks/berth/internal/worktree/git"
)

// step is one change to the user's files.
type step struct {
	name  string
	found fs.FileInfo // what is there and has to go, if anything
	put   file        // what is to be there, if anything
}

// conflict is why a file cannot be merged.
type conflict string

func (c conflict) Error() string { return string(c) }

// merger works out what the box's changes mean for the files as they are now.
type merger struct {
	*Work
	root    *os.Root
	home    worktree.Home
	deleted map[string]string // by their names in lower case
}

func (w *Work) planCheckout() (steps []step, err error) {
	root, err := os.OpenRoot(w.dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	m := merger{w, root, worktree.FindHome(), map[string]string{}}
	for _, f := range w.Files {
		if f.Mode == "" {
			m.deleted[strings.ToLower(f.Path)] = f.Path
		}
	}
	var conflicts []string
	for _, f := range w.Files {
		s, err := m.plan(f.Path)
		if why, conflicting := errors.AsType[conflict](err); conflicting {
			conflicts = append(conflicts, fmt.Sprintf("%.200q (%s)", f.Path, why))
		} else if err = errors.Join(err, w.ctx.Err()); err != nil {
			return nil, err
		} else if s.found != nil || s.put.exists() {
			steps = append(steps, s)
		}
	}
	if len(conflicts) > 0 {
		return nil, cannotCheckOut(andMore(conflicts[:min(len(conflicts), maxNamed)], len(conflicts)))
	}
	return steps, nil
}

func cannotCheckOut(files string) error {
	return protocol.Errorf(protocol.CodeApplyConflict, "nothing was changed; apply without --checkout, and merge the branch or patch yourself",
		"the box's changes conflict with your files: %s", files)
}

func (m merger) plan(name string) (step, error) {
	old, theirs := m.start.files[name], m.now.files[name]
	found, err := m.look(name)
	if err != nil {
		return step{}, err
	}
	var ours file
	switch {
	case found == nil:
	case found.IsDir() && !theirs.exists():
		return step{}, nil
	case found.IsDir():
		if err := m.checkEmptied(name); err != nil {
			return step{}, err
		}
	default:
		if ours, err = m.readOurs(name, found); err != nil {
			return step{}, err
		}
	}
	merged, err := m.reconcile(old, ours, theirs)
	if err != nil || merged == ours {
		return step{}, err
	}
	return step{name, found, merged}, nil
}

// reconcile returns what a path is to hold, given what it did and what each side has made of it.
func (m merger) reconcile(old, ours, theirs file) (file, error) {
	switch {
	case ours == theirs, ours == old:
		return theirs, nil
	case !ours.exists():
		return file{}, conflict("deleted here, changed in the box")
	case !theirs.exists():
		return file{}, conflict("changed here, deleted in the box")
	case !old.exists():
		return file{}, conflict("added on both sides")
	case !old.regular() || !ours.regular() || !theirs.regular():
		return file{}, conflict("changed on both sides")
	}
	return m.merge(old, ours, theirs)
}

// look returns what is at a path, without following a link. What the box deletes to make room is not there.
func (m merger) look(name string) (fs.FileInfo, error) {
	var info fs.FileInfo
	for _, part := range append(slices.Collect(parents(name)), name) {
		var err error
		switch info, err = m.root.Lstat(part); {
		case errors.Is(err, fs.ErrNotExist):
			return nil, nil
		case err != nil:
			return nil, err
		case info.IsDir() && m.private(part, info):
			return nil, conflict("it would change git's or berth's own data")
		case info.IsDir():
		case m.makesRoom(part, name, info):
			return nil, nil
		case part != name && !m.now.files[name].exists() && m.now.files[part].exists():
			return nil, nil // the folder has become a file already
		case part != name:
			return nil, conflict("a file or link stands where its folder would be")
		}
	}
	return info, nil
}

// makesRoom reports whether the box deletes the file found at part, on the way to name or by a name in another case.
func (m merger) makesRoom(part, name string, info fs.FileInfo) bool {
	gone, deleted := m.deleted[strings.ToLower(part)]
	if !deleted || gone == name || !m.now.files[name].exists() {
		return false
	}
	same, err := m.root.Lstat(gone)
	return err == nil && os.SameFile(info, same)
}

func (m merger) private(name string, info fs.FileInfo) bool {
	if m.target != nil {
		if common, err := os.Stat(m.target.common); err == nil && os.SameFile(info, common) {
			return true
		}
	}
	return m.home.Is(filepath.Join(m.dir, name))
}

// checkEmptied wants a folder that is to become a file to hold only what the box deleted.
// It goes without fs.WalkDir, which refuses a name that is not UTF-8.
func (m merger) checkEmptied(folder string) error {
	opened, err := m.root.Open(folder)
	if err != nil {
		return err
	}
	entries, err := opened.ReadDir(0)
	if err = errors.Join(err, opened.Close()); err != nil {
		return err
	}
	for _, entry := range entries {
		if name := folder + "/" + entry.Name(); entry.IsDir() {
			if err := m.checkEmptied(name); err != nil {
				return err
			}
		} else if _, changed := m.find(name); !changed {
			return conflict("a folder with other files stands there")
		}
	}
	return nil
}

func (m merger) readOurs(name string, info fs.FileInfo) (file, error) {
	if info.Mode().Type() == fs.ModeSymlink {
		target, err := m.root.Readlink(name)
		if err != nil {
			return file{}, err
		}
		return m.spool.add(modeLink, int64(len(target)), strings.NewReader(filepath.ToSlash(target)))
	} else if !info.Mode().IsRegular() {
		return file{}, conflict("it is not a file here")
	}
	mode := modeFile
	if info.Mode()&0o100 != 0 {
		mode = modeExecutable
	}
	if runtime.GOOS == "windows" { // which has no modes to differ in
		for _, other := range []file{m.now.files[name], m.start.files[name]} {
			if other.regular() {
				mode = other.mode
			}
		}
	}
	content, err := m.root.Open(name)
	if err != nil {
		return file{}, err
	}
	defer content.Close()
	return m.spool.add(mode, info.Size(), content)
}

// merge joins the changes to one file, line by line and with no driver or conversion.
func (m merger) merge(old, ours, theirs file) (merged file, err error) {
	mode := ours.mode
	if theirs.mode != old.mode {
		mode = theirs.mode
	}
	if ours.sum == old.sum || ours.sum == theirs.sum {
		return file{mode, theirs.size, theirs.sum}, nil
	} else if theirs.sum == old.sum {
		return file{mode, ours.size, ours.sum}, nil
	}
	for name, f := range map[string]file{"ours": ours, "old": old, "theirs": theirs} {
		side, err := os.Create(m.scratch.Path(name))
		if err != nil {
			return merged, err
		}
		if err := errors.Join(m.spool.copy(side, f), side.Close()); err != nil {
			return merged, err
		}
	}
	// Its status is the number of conflicts, or 255 for a binary file.
	_, err = m.git(historyRepository).Line("merge-file", "--quiet", "ours", "old", "theirs")
	if failure, failed := errors.AsType[*git.Failure](err); failed && failure.Status > 0 {
		return merged, conflict("changed on both sides")
	} else if err != nil {
		return merged, err
	}
	result, err := os.Open(m.scratch.Path("ours"))
	if err != nil {
		return merged, err
	}
	defer result.Close()
	info, err := result.Stat()
	if err != nil {
		return merged, err
	}
	return m.spool.add(mode, info.Size(), result)
}
