package memcap

import (
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func find() int64 {
	least := uint64(ofCgroups(os.DirFS("/")))
	var data unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_DATA, &data) == nil {
		least = min(least, data.Cur)
	}
	var machine unix.Sysinfo_t
	if unix.Sysinfo(&machine) == nil {
		least = min(least, uint64(machine.Totalram)*uint64(machine.Unit)) //nolint:unconvert // it has 32 bits on some machines
	}
	return int64(least)
}

// ofCgroups returns the least limit of the process's cgroup and those above it. In a container, the top one is its own.
func ofCgroups(root fs.FS) int64 {
	least := int64(math.MaxInt64)
	memberships, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(memberships)) {
		_, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		controllers, own, _ := strings.Cut(rest, ":")
		mount, file := "sys/fs/cgroup", "memory.max"
		if slices.Contains(strings.Split(controllers, ","), "memory") {
			mount, file = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
		} else if controllers != "" {
			continue
		}
		for dir := path.Join(mount, own); strings.HasPrefix(dir, mount); dir = path.Dir(dir) {
			text, _ := fs.ReadFile(root, path.Join(dir, file))
			if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
				least = min(least, limit)
			}
		}
	}
	return least
}
