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
	// maxMeters bounds the cgroups that the guest makes below commandsLeaf, one for each command whose time is limited.
	maxMeters = 8192
	// settleLimit bounds the wait for processes to freeze or leave.
	settleLimit = 30 * time.Second
)

// Group names the cgroups of one box, whether or not they exist. It is stored, and later versions of berth read it.
type Group struct {
	Unified     string                `json:"unified,omitzero"`
	Controllers []Controller          `json:"controllers,omitzero"`
	Legacy      map[Controller]string `json:"legacy,omitzero"`
}

// Group names a box's cgroups. It has every controller from the start, since memory that is in use cannot be moved
// under a limit that comes later.
func (h Host) Group(name string) Group {
	g := Group{Legacy: map[Controller]string{}}
	if h.Unified != "" {
		g.Unified = filepath.Join(h.Unified, name)
	}
	for _, c := range append(slices.Clone(limiters), freezer) {
		switch {
		case slices.Contains(h.Controllers, c):
			g.Controllers = append(g.Controllers, c)
		case h.Legacy[c] != "" && (c != freezer || h.Unified == ""):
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

// CreateForGuest makes only what the guest starts in.
func (g Group) CreateForGuest() error {
	if g.Unified == "" {
		return nil
	}
	if err := unix.Mkdir(g.Unified, 0o755); err != nil {
		return err
	}
	return unix.Mkdir(filepath.Join(g.Unified, guestLeaf), 0o755)
}

// CreateForCommands makes the rest, for a guest that runs as that user of the host.
func (g Group) CreateForCommands(limits Limits, uid, gid int) error {
	for _, folder := range g.legacyFolders() {
		if err := unix.Mkdir(folder, 0o755); err != nil {
			return err
		}
	}
	if g.Unified != "" {
		if err := g.createCommands(uid, gid); err != nil {
			return err
		}
	}
	return g.limitNew(limits)
}

func (g Group) createCommands(uid, gid int) error {
	if err := unix.Mkdir(g.Commands(), 0o755); err != nil {
		return err
	}
	if len(g.Controllers) > 0 {
		var enable string
		for _, c := range g.Controllers {
			enable += "+" + string(c) + " "
		}
		if err := write(g.Unified, "cgroup.subtree_control", enable); err != nil {
			return err
		}
	}
	return errors.Join(
		// The guest makes meters here, and must not be tricked into making what would block the removal.
		write(g.Commands(), "cgroup.max.depth", "1"),
		write(g.Commands(), "cgroup.max.descendants", strconv.Itoa(maxMeters)),
		unix.Chown(g.Commands(), uid, gid),
		// To start a process in another cgroup, the guest needs these of the target and of the common parent.
		unix.Chown(filepath.Join(g.Unified, "cgroup.procs"), uid, gid),
		unix.Chown(filepath.Join(g.Commands(), "cgroup.procs"), uid, gid),
	)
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
				// Meters, or a guest that was never recorded and is leaving by itself.
				if g.Unified != "" {
					_ = write(g.Unified, "cgroup.kill", "1")
					g.removeMeters()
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

func (g Group) removeMeters() {
	entries, _ := os.ReadDir(g.Commands())
	for _, entry := range entries {
		if entry.IsDir() {
			_ = unix.Rmdir(filepath.Join(g.Commands(), entry.Name()))
		}
	}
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
