package filesync

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

const flushesVolumes = false

func (*dir) flushVolume() error { return errors.ErrUnsupported }

// finishFlush empties the drive's own cache, which fsync leaves alone here. Not every file system can.
func (d *dir) finishFlush() { _, _ = unix.FcntlInt(uintptr(d.fd), unix.F_FULLFSYNC, 0) }

func renameExclusive(from int, name string, to int, toName string) error {
	return unix.RenameatxNp(from, name, to, toName, unix.RENAME_EXCL)
}

func renameSwap(from int, name string, to int, toName string) error {
	return unix.RenameatxNp(from, name, to, toName, unix.RENAME_SWAP)
}

func (d *dir) identity() (string, error) {
	var raw unix.Stat_t
	err := unix.Fstat(d.fd, &raw)
	return fmt.Sprintf("%x-%x", raw.Ino, raw.Btim.Nano()), err
}
