package changes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/worktree/git"
)

// swap changes the user's files by renames alone, and can take each back.
type swap struct {
	*Work
	root    *os.Root
	staging string // a folder inside root, for the new files and the old ones
	undo    []func() error
}

// checkOut carries out the steps and then finish. If any of it fails, the files are as they were.
func (w *Work) checkOut(steps []step, finish func() error) error {
	root, err := os.OpenRoot(w.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	staging, err := git.NewScratch(w.dir)
	if err != nil {
		return err
	}
	s := &swap{Work: w, root: root, staging: filepath.Base(string(staging))}
	if err = s.run(steps); err == nil {
		err = finish()
	}
	if err == nil {
		s.prune(steps)
		return staging.Remove()
	}
	var stuck error
	for _, undo := range slices.Backward(s.undo) {
		stuck = errors.Join(stuck, undo())
	}
	if stuck != nil {
		return protocol.Errorf(protocol.CodeFileRefused, fmt.Sprintf("your own versions are in %s, as old-*; move them back", staging),
			"the checkout failed (%v), and could not be taken back: %v", err, stuck)
	}
	return errors.Join(err, staging.Remove())
}

func (s *swap) run(steps []step) error {
	staged := func(kind string, i int) string { return fmt.Sprintf("%s/%s-%d", s.staging, kind, i) }
	// All the writing comes first, so that a full disk stops it before anything has changed.
	for i, step := range steps {
		if err := errors.Join(s.stage(staged("new", i), step), s.ctx.Err()); err != nil {
			return err
		}
	}
	// Backwards, so that a folder goes after what it held.
	for i, step := range slices.Backward(steps) {
		if step.found == nil {
			continue
		}
		info, err := s.root.Lstat(step.name)
		if err != nil || !os.SameFile(info, step.found) || !info.IsDir() && (info.Size() != step.found.Size() || !info.ModTime().Equal(step.found.ModTime())) {
			return cannotCheckOut(fmt.Sprintf("%.200q (changed here just now)", step.name))
		}
		if err := s.move(step.name, staged("old", i)+"-"+plain(filepath.Base(step.name))); err != nil {
			return err
		}
	}
	for i, step := range steps {
		if !step.put.exists() {
			continue
		}
		if err := s.makeWay(step.name); err != nil {
			return err
		}
		if err := s.move(staged("new", i), step.name); err != nil {
			return err
		}
	}
	return nil
}

func (s *swap) stage(name string, step step) error {
	if !step.put.exists() {
		return nil
	} else if step.put.mode == modeLink {
		target, err := s.spool.text(step.put)
		if err != nil {
			return err
		}
		return s.root.Symlink(target, name)
	}
	executable, mode := step.put.mode == modeExecutable, fs.FileMode(0o666)
	if executable {
		mode = 0o777
	}
	out, err := s.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if step.found != nil && step.found.Mode().IsRegular() { // a private file stays private
		if mode = step.found.Mode().Perm(); !executable {
			mode &^= 0o111
		} else if mode&0o100 == 0 {
			mode |= 0o100 | mode&0o044>>2
		}
		err = out.Chmod(mode)
	}
	return errors.Join(err, s.spool.copy(out, step.put), out.Close())
}

// makeWay creates a file's folders. It looks again, since two of the box's names may be one on this file system.
func (s *swap) makeWay(name string) error {
	taken := cannotCheckOut(fmt.Sprintf("%.200q (something else has taken its place)", name))
	for parent := range parents(name) {
		switch info, err := s.root.Lstat(parent); {
		case errors.Is(err, fs.ErrNotExist):
			if err := s.root.Mkdir(parent, 0o777); err != nil {
				return err
			}
			s.undo = append(s.undo, func() error { return s.root.Remove(parent) })
		case err != nil:
			return err
		case !info.IsDir():
			return taken
		}
	}
	if _, err := s.root.Lstat(name); err == nil {
		return taken
	}
	return nil
}

func (s *swap) move(from, to string) error {
	if err := s.root.Rename(from, to); err != nil {
		return err
	}
	s.undo = append(s.undo, func() error { return s.root.Rename(to, from) })
	return nil
}

// prune removes the folders that the box deleted, where they are empty here too.
func (s *swap) prune(steps []step) {
	for _, step := range steps {
		for _, parent := range slices.Backward(slices.Collect(parents(step.name))) {
			if step.put.exists() || s.now.folders[parent] {
				break
			}
			if info, err := s.root.Lstat(parent); err != nil || !info.IsDir() || s.root.Remove(parent) != nil {
				break
			}
		}
	}
}
