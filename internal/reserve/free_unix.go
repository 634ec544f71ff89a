//go:build unix

package reserve

import "golang.org/x/sys/unix"

// Space returns how many bytes of a folder's drive this user can still fill, and how many it has.
func Space(dir string) (free, total uint64, _ error) {
	var stat unix.Statfs_t
	err := unix.Statfs(dir, &stat)
	return stat.Bavail * uint64(stat.Bsize), stat.Blocks * uint64(stat.Bsize), err
}
