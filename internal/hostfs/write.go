// Package hostfs holds the two ways in which berth changes files on the host: one guarded delete, and one write that is
// atomic and durable.
//
//	err := hostfs.RemoveAll(home, filepath.Join(home, "projections"))
package hostfs

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// WriteFile replaces the file in one step, and returns once its content and its name are on disk.
// A crash leaves the old file or the new one, and at worst a hidden temporary file beside it.
func WriteFile(path string, data []byte, perm fs.FileMode) error {
	return WriteFileIn(filepath.Dir(path), perm, func(to io.Writer) (string, error) {
		_, err := to.Write(data)
		return filepath.Base(path), err
	})
}

// WriteFileIn is WriteFile for a file whose name is known only once it has been written.
func WriteFileIn(dir string, perm fs.FileMode, write func(io.Writer) (name string, _ error)) error {
	staged, err := os.CreateTemp(dir, ".staged-")
	if err != nil {
		return err
	}
	name, err := write(staged)
	if err == nil {
		err = errors.Join(staged.Chmod(perm), staged.Sync())
	}
	if err = cmp.Or(err, staged.Close()); err == nil {
		err = os.Rename(staged.Name(), filepath.Join(dir, name))
	}
	if err != nil {
		_ = os.Remove(staged.Name())
		return err
	}
	return SyncDir(dir)
}

// MakeDir makes a private folder and those above it, and returns once the names that are new are on disk.
func MakeDir(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return os.MkdirAll(dir, 0o700) // which says what is in the way
	}
	if err := MakeDir(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := SyncDir(parent); !errors.Is(err, fs.ErrPermission) { // one may be allowed to add to a folder, and not to open it
		return err
	}
	return nil
}

// SyncDir returns once the names in a folder are on disk.
func SyncDir(dir string) error {
	if runtime.GOOS == "windows" {
		// Windows cannot flush a folder, and NTFS journals renames.
		return nil
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
