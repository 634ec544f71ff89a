package hostfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
)

const (
	// maxDepth bounds the descriptors that one removal holds, however deeply a box has nested its folders.
	maxDepth = 32
	// namesPerRead bounds the memory for listing one folder.
	namesPerRead = 1024
)

// ErrRefused marks a target that RemoveAll will not touch.
var ErrRefused = errors.New("refusing to delete")

// RemoveAll deletes target and all that it holds, folders without permissions included. A missing target is a success.
//
// The target must be an absolute path strictly below root, also once links on the way to it are followed. It must not
// be a home, system or program folder, or lie above one. A link is unlinked, and what it points to is left alone.
func RemoveAll(root, target string) error {
	if !filepath.IsAbs(root) || !filepath.IsAbs(target) {
		return fmt.Errorf("%w %q: it and its root %q must be absolute paths", ErrRefused, target, root)
	}
	target = filepath.Clean(target)
	if !below(root, target) {
		return fmt.Errorf("%w %q: it is not below %q", ErrRefused, target, root)
	}
	realRoot, err := filepath.EvalSymlinks(root)
	if err != nil {
		return unlessMissing(err)
	}
	realParent, err := filepath.EvalSymlinks(filepath.Dir(target))
	if err != nil {
		return unlessMissing(err)
	}
	realTarget := filepath.Join(realParent, filepath.Base(target))
	if !below(realRoot, realTarget) {
		return fmt.Errorf("%w %q: a link leads it out of %q", ErrRefused, target, root)
	}
	if folder, found := protectedWithin(target, realTarget); found {
		return fmt.Errorf("%w %q: that would delete %q", ErrRefused, target, folder)
	}

	// Going by way of the root keeps a link that appears after the checks from leading out of it.
	within, err := os.OpenRoot(realRoot)
	if err != nil {
		return unlessMissing(err)
	}
	defer within.Close()
	way, err := filepath.Rel(realRoot, realParent)
	if err != nil {
		return err
	}
	parent, err := within.OpenRoot(way)
	if err != nil {
		return unlessMissing(err)
	}
	defer parent.Close()
	if err := remove(parent, filepath.Base(target), place{}); err != nil {
		return fmt.Errorf("delete %q: %w", target, err)
	}
	return nil
}

// place locates a folder within the tree that is being removed.
type place struct {
	top   *os.Root
	path  string
	depth int
}

func remove(parent *os.Root, name string, at place) error {
	failure := unlessMissing(parent.Remove(name))
	if failure == nil {
		return nil
	}
	info, err := parent.Lstat(name)
	if err != nil {
		return unlessMissing(err)
	}
	if !info.IsDir() {
		return failure
	}
	if info.Mode().Perm()&0o700 != 0o700 {
		// Where this fails, the next step says what is in the way.
		_ = parent.Chmod(name, 0o700)
	}
	if at.depth == maxDepth {
		// The top folder is listed until it is empty, so it will come to this one again.
		return at.top.Rename(at.path, fmt.Sprintf("deep-%x", rand.Uint64()))
	}
	folder, err := parent.OpenRoot(name)
	if err != nil {
		return unlessMissing(err)
	}
	if at.top == nil {
		at.top = folder
	}
	if err := errors.Join(empty(folder, at), folder.Close()); err != nil {
		return err
	}
	return unlessMissing(parent.Remove(name))
}

func empty(folder *os.Root, at place) error {
	for {
		// Deleting may reorder a folder, so each batch is read from its start.
		listing, err := folder.Open(".")
		if err != nil {
			return unlessMissing(err)
		}
		names, err := listing.Readdirnames(namesPerRead)
		_ = listing.Close()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return unlessMissing(err)
		}
		for _, name := range names {
			if err := remove(folder, name, place{at.top, filepath.Join(at.path, name), at.depth + 1}); err != nil {
				return err
			}
		}
	}
}

func below(root, path string) bool {
	way, err := filepath.Rel(root, path)
	return err == nil && way != "." && filepath.IsLocal(way)
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
