package reserve

import (
	"os"

	"golang.org/x/sys/unix"
)

func allocate(file *os.File, size int64) error {
	if unix.Fallocate(int(file.Fd()), 0, 0, size) == nil {
		return nil
	}
	return fill(file, size)
}
