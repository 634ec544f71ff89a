package hostfs

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// SyncVolume writes out the whole file system that holds a folder, which for many files is far faster than each by itself.
func SyncVolume(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(folder.Fd())), folder.Close())
}
