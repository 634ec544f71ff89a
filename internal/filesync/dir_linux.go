package filesync

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// flushesVolumes says that flushVolume alone puts all on disk.
const flushesVolumes = true

func (d *dir) flushVolume() error { return unix.Syncfs(d.fd) }

// finishFlush has nothing to add to fsync.
func (*dir) finishFlush() {}

func renameExclusive(from int, name string, to int, toName string) error {
	return unix.Renameat2(from, name, to, toName, unix.RENAME_NOREPLACE)
}

func renameSwap(from int, name string, to int, toName string) error {
	return unix.Renameat2(from, name, to, toName, unix.RENAME_EXCHANGE)
}

// identity tells a folder from one that was made in its place. Device numbers change at a boot, and inodes are reused.
func (d *dir) identity() (string, error) {
	found, err := d.stat(".")
	if err != nil {
		return "", err
	}
	var extended unix.Statx_t
	if unix.Statx(d.fd, ".", 0, unix.STATX_BTIME, &extended) != nil || extended.Mask&unix.STATX_BTIME == 0 {
		extended = unix.Statx_t{}
	}
	identity := fmt.Sprintf("%x-%x.%x", found.inode, extended.Btime.Sec, extended.Btime.Nsec)
	// An overlay may disregard flushes, so what it lacks after a power cut must not pass for deletions.
	var volume unix.Statfs_t
	if unix.Fstatfs(d.fd, &volume) == nil && volume.Type == unix.OVERLAYFS_SUPER_MAGIC {
		boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
		identity += fmt.Sprintf("-%.8s", boot)
	}
	return identity, nil
}
