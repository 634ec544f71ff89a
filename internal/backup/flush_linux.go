package backup

import (
	"os"

	"golang.org/x/sys/unix"
)

// Flush returns once all that was restored into a folder is on disk. For many files, the whole file system at once is
// far faster than each by itself.
func Flush(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return unix.Syncfs(int(folder.Fd()))
}
