package tartree

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
)

// ErrNotAFile marks a path that names a folder, a device or the like where a file is needed.
var ErrNotAFile = errors.New("it is not a regular file")

// WriteFile creates the parents of path, and replaces the file in one step once content has reached io.EOF.
// A link to a file is followed. Only the permission bits of mode count.
func WriteFile(path string, mode fs.FileMode, content io.Reader) error {
	return WriteMarkedFile(path, mode, content, func(*os.File) error { return nil })
}

// WriteMarkedFile is WriteFile, and first lets mark set the new file's attributes.
func WriteMarkedFile(path string, mode fs.FileMode, content io.Reader, mark func(*os.File) error) error {
	if info, err := os.Stat(path); err == nil {
		if !info.Mode().IsRegular() {
			return &fs.PathError{Op: "write", Path: path, Err: ErrNotAFile}
		}
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
	}
	dir, name := filepath.Split(path)
	if name == "" {
		return &fs.PathError{Op: "write", Path: path, Err: ErrNotAFile}
	}
	dir += "."
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	parent, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer parent.Close()
	return replace(parent, name, func(staged string) error {
		return create(parent, staged, mode.Perm(), func(file *os.File) error {
			if err := mark(file); err != nil {
				return err
			}
			if _, err := io.Copy(file, content); err != nil {
				return err
			}
			return file.Sync()
		})
	})
}

const stagedPrefix, newSuffix, stagedDigits = ".berth-", "-new", 16

// StagedName returns a temporary name for something that will replace another, or is new.
func StagedName(isNew bool) string {
	name := fmt.Sprintf("%s%0*x", stagedPrefix, stagedDigits, rand.Uint64())
	if isNew {
		name += newSuffix
	}
	return name
}

// IsStaged tells a watcher of a folder what StagedName was given.
func IsStaged(name string) (staged, isNew bool) {
	name, staged = strings.CutPrefix(name, stagedPrefix)
	name, isNew = strings.CutSuffix(name, newSuffix)
	return staged && len(name) == stagedDigits && strings.Trim(name, "0123456789abcdef") == "", isNew
}

// replace has stage make something under a temporary name, and then renames it.
func replace(parent *os.Root, name string, stage func(staged string) error) error {
	_, missing := parent.Lstat(name)
	staged := StagedName(missing != nil)
	// Also after success: renaming a hard link onto its twin leaves both.
	defer parent.Remove(staged) //nolint:errcheck // usually it is gone
	if err := stage(staged); err != nil {
		return err
	}
	return parent.Rename(staged, name)
}

func create(parent *os.Root, name string, mode fs.FileMode, fill func(*os.File) error) error {
	file, err := parent.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = fill(file); err == nil {
		err = file.Chmod(mode)
	}
	return errors.Join(err, file.Close())
}
