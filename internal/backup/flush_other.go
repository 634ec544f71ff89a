//go:build !linux

package backup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berthworks/berth/internal/hostfs"
)

// Flush returns once all that was restored into a folder is on disk.
func Flush(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if entry.IsDir() {
			return hostfs.SyncDir(path)
		}
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(file.Sync(), file.Close())
	})
}
