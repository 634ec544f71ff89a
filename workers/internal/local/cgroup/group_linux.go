package cgroup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	guestLeaf    = "guest"
	commandsLeaf = "commands"
	// cpuPeriod, in microseconds, is the kernel's default.
	cpuPeriod = 100_000
	// settleLimit bounds the wait for processes to freeze or leave.
	settleLimit = 30 * time.Second
)

// Limits bound a box's commands together. Zero is no limit.
type Limits struct {
	MemoryBytes int64
	CPUs        float64
	Processes   int
}

// Group names the cgroups of one box, whether or not they exist. It is stored, and later versions of berth read it.
type Group struct {
	Unified     string                `json:"unified,omitzero"`
	Controllers []Controller          `json:"controllers,omitzero"`
	Legacy      map[Controller]string `json:"legacy,omitzero"`
}

// Group names the cgroups that a box needs for those of its limits that the host can enforce.
func (h Host) Group(name string, limits Limits) Group {
	g := Group{Legacy: map[Controller]string{}}
	if h.Unified != "" {
		g.Unified = filepath.Join(h.Unified, name)
	}
	needed := map[Controller]bool{Memory: limits.MemoryBytes != 0, CPU: limits.CPUs != 0, Processes: limits.Processes != 0, freezer: h.Unified == ""}
	for _, c := range append(slices.Clone(limiters), freezer) {
		switch {
		case needed[c] && slices.Contains(h.Controllers, c):
			g.Controllers = append(g.Controllers, c)
		case needed[c] && h.Legacy[c] != "":
			g.Legacy[c] = filepath.Join(h.Legacy[c], name)
		}
	}
	return g
}

// Has reports whether the box has the controller.
func (g Group) Has(c Controller) bool { return slices.Contains(g.Controllers, c) || g.Legacy[c] != "" }

// Commands returns the version 2 cgroup that commands are to start in, if there is one.
func (g Group) Commands() string {
	if g.Unified == "" {
		return ""
	}
	return filepath.Join(g.Unified, commandsLeaf)
}

// legacyFolders lists each folder once, though controllers may share one.
func (g Group) legacyFolders() []string { return slices.Compact(slices.Sorted(maps.Values(g.Legacy))) }

// Create makes the cgroups, for a guest that runs as that user of the host.
func (g Group) Create(limits Limits, uid, gid int) error {
	for _, folder := range g.legacyFolders() {
		if err := unix.Mkdir(folder, 0o755); err != nil {
			return err
		}
	}
	if g.Unified != "" {
		if err := g.createUnified(uid, gid); err != nil {
			return err
		}
	}
	return g.limit(limits)
}

func (g Group) createUnified(uid, gid int) error {
	for _, folder := range []string{g.Unified, filepath.Join(g.Unified, guestLeaf), g.Commands()} {
		if err := unix.Mkdir(folder, 0o755); err != nil {
			return err
		}
	}
	for _, c := range g.Controllers {
		if err := write(g.Unified, "cgroup.subtree_control", "+"+string(c)); err != nil {
			return err
		}
	}
	return errors.Join(
		// The guest holds this folder open, and a cgroup that it was tricked into making there would block the removal.
		write(g.Commands(), "cgroup.max.depth", "0"),
		// To start a process in another cgroup, the guest needs these of the target and of the common parent.
		unix.Chown(filepath.Join(g.Unified, "cgroup.procs"), uid, gid),
		unix.Chown(filepath.Join(g.Commands(), "cgroup.procs"), uid, gid),
	)
}

func (g Group) limit(limits Limits) error {
	var failures []error
	set := func(dir, file string, value any) { failures = append(failures, write(dir, file, fmt.Sprint(value))) }
	// Swap must not stretch a memory limit, but the kernel may not be counting it.
	setIfThere := func(dir, file string, value any) {
		if exists(dir, file) {
			set(dir, file, value)
		}
	}
	quota := int64(limits.CPUs * cpuPeriod)
	for _, c := range g.Controllers {
		switch dir := g.Commands(); c {
		case Memory:
			set(dir, "memory.max", limits.MemoryBytes)
			setIfThere(dir, "memory.swap.max", 0)
		case CPU:
			set(dir, "cpu.max", fmt.Sprint(quota, cpuPeriod))
		case Processes:
			set(dir, "pids.max", limits.Processes)
		}
	}
	for c, dir := range g.Legacy {
		switch c {
		case Memory:
			set(dir, "memory.limit_in_bytes", limits.MemoryBytes)
			setIfThere(dir, "memory.memsw.limit_in_bytes", limits.MemoryBytes)
			set(dir, "memory.swappiness", 0)
			// A parent that has the killer turned off passes that on, and the box would hang at its limit.
			set(dir, "memory.oom_control", 0)
		case CPU:
			set(dir, "cpu.cfs_quota_us", quota)
		case Processes:
			set(dir, "pids.max", limits.Processes)
		}
	}
	return errors.Join(failures...)
}

// OpenForGuest opens the version 2 cgroup that the guest is to start in. Without one it returns nil.
func (g Group) OpenForGuest() (*os.File, error) {
	if g.Unified == "" {
		return nil, nil
	}
	return os.OpenFile(filepath.Join(g.Unified, guestLeaf), unix.O_PATH, 0)
}

// AddGuest puts the guest in the version 1 freezer, if the box has one.
func (g Group) AddGuest(pid int) error {
	if g.Legacy[freezer] == "" {
		return nil
	}
	return write(g.Legacy[freezer], "cgroup.procs", strconv.Itoa(pid))
}

// OpenTasks opens the files by which a thread joins the version 1 cgroups. Even on failure, close what it returns.
func (g Group) OpenTasks() (fds []int, err error) {
	for _, folder := range g.legacyFolders() {
		fd, err := unix.Open(filepath.Join(folder, "tasks"), unix.O_WRONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return fds, err
		}
		fds = append(fds, fd)
	}
	return fds, nil
}

// OpenMemoryEvents opens the file whose "oom_kill" line counts the commands that the memory limit has ended.
func (g Group) OpenMemoryEvents() (int, error) {
	path := filepath.Join(g.Commands(), "memory.events")
	if dir := g.Legacy[Memory]; dir != "" {
		path = filepath.Join(dir, "memory.oom_control")
	}
	return unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

// Remove deletes whichever of the cgroups exist, and ends any process still in them.
func (g Group) Remove(ctx context.Context) error {
	folders := g.legacyFolders()
	if g.Unified != "" {
		folders = append(folders, g.Commands(), filepath.Join(g.Unified, guestLeaf), g.Unified)
	}
	for _, folder := range folders {
		err := settle(ctx, func() (bool, error) {
			err := unix.Rmdir(folder)
			if errors.Is(err, unix.EBUSY) {
				// Most likely a guest that was never recorded, and is leaving by itself.
				if g.Unified != "" {
					_ = write(g.Unified, "cgroup.kill", "1")
				}
				return false, nil
			}
			if errors.Is(err, unix.ENOENT) {
				err = nil
			}
			return true, err
		})
		if err != nil {
			return fmt.Errorf("remove a cgroup: %w", err)
		}
	}
	return nil
}

// settle asks until done says yes or fails. The kernel's own notices are held back for longer than these waits usually take.
func settle(ctx context.Context, done func() (bool, error)) error {
	const firstWait, longestWait = 50 * time.Microsecond, 20 * time.Millisecond
	deadline := time.Now().Add(settleLimit)
	for wait := firstWait; ; wait = min(2*wait, longestWait) {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return errors.New("the box's processes do not respond")
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
