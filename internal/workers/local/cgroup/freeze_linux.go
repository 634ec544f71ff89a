package cgroup

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// CanFreeze reports whether the box has a cgroup to be frozen with.
func (g Group) CanFreeze() bool { return g.Unified != "" || g.Legacy[freezer] != "" }

// freezeSwitch returns the file that freezes the box, and what to write there.
func (g Group) freezeSwitch() (dir, file, on, off string) {
	if g.Unified != "" {
		return g.Unified, "cgroup.freeze", "1", "0"
	}
	return g.Legacy[freezer], "freezer.state", "FROZEN", "THAWED"
}

// Frozen reports whether the box is frozen or on its way there.
func (g Group) Frozen() (bool, error) {
	dir, file, _, off := g.freezeSwitch()
	state, err := os.ReadFile(filepath.Join(dir, file))
	return err == nil && strings.TrimSpace(string(state)) != off, err
}

// SetFrozen returns once all the box's processes stand still, or are free to go on.
func (g Group) SetFrozen(ctx context.Context, frozen bool) error {
	dir, file, on, off := g.freezeSwitch()
	if !frozen {
		return write(dir, file, off)
	}
	return settle(ctx, func() (bool, error) {
		// Version 1 needs asking again for the processes that were busy.
		if err := write(dir, file, on); err != nil {
			return false, err
		}
		if g.Unified != "" {
			return strings.Contains(read(dir, "cgroup.events"), "frozen 1"), nil
		}
		return read(dir, file) == on, nil
	})
}

// KillFrozen lets the processes in a version 1 freezer die, which they do only when thawed. Each has its SIGKILL by
// then, so none runs again.
func (g Group) KillFrozen() error {
	dir := g.Legacy[freezer]
	if dir == "" {
		return nil
	}
	// Only while they are frozen can these pids not pass to other processes.
	if read(dir, "freezer.state") == "FROZEN" {
		for text := range strings.FieldsSeq(read(dir, "cgroup.procs")) {
			if pid, err := strconv.Atoi(text); err == nil && pid > 0 {
				_ = unix.Kill(pid, unix.SIGKILL)
			}
		}
	}
	if err := write(dir, "freezer.state", "THAWED"); !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil
}
