package cgroup

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Controller is the kernel's name for one kind of control.
type Controller string

// The controllers that boxes use.
const (
	Memory    Controller = "memory"
	CPU       Controller = "cpu"
	Processes Controller = "pids"
	freezer   Controller = "freezer" // version 1 only; every version 2 cgroup can freeze
)

// serverLeaf is where the server moves to when the cgroup delegated to it has to be emptied.
const serverLeaf = "berth-server"

var limiters = []Controller{Memory, CPU, Processes}

// Host says where this process may create cgroups. The zero value says nowhere.
type Host struct {
	Unified     string                // the version 2 parent, or empty
	Controllers []Controller          // those that its children have
	Legacy      map[Controller]string // the version 1 parents
}

// Has reports whether boxes can have the controller.
func (h Host) Has(c Controller) bool { return slices.Contains(h.Controllers, c) || h.Legacy[c] != "" }

// Discover finds the cgroups that this process may use. On version 2 it may enable controllers, and move the process
// into a leaf of its own cgroup to make that possible.
func Discover() Host {
	memberships, _ := os.ReadFile("/proc/self/cgroup")
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	return discover(string(memberships), string(mounts))
}

func discover(memberships, mounts string) Host {
	host := Host{Legacy: map[Controller]string{}}
	for line := range strings.Lines(memberships) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) != 3 {
			continue
		}
		if fields[1] == "" {
			if own := locate(mounts, "cgroup2", "", fields[2]); own != "" {
				host.Unified = chooseParent(own)
				host.Controllers = listed(host.Unified, "cgroup.subtree_control")
			}
			continue
		}
		for name := range strings.SplitSeq(fields[1], ",") {
			if c := Controller(name); c == freezer || slices.Contains(limiters, c) {
				// Only ever below the server's own, so that its limits bind its boxes too.
				if own := locate(mounts, "cgroup", name, fields[2]); own != "" && isWritable(own) {
					host.Legacy[c] = own
				}
			}
		}
	}
	return host
}

// locate finds a cgroup's folder. A container may have only part of a hierarchy mounted.
func locate(mounts, fsType, controller, path string) string {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(mounts) {
		before, after, _ := strings.Cut(line, " - ")
		mount, system := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(system) < 3 || system[0] != fsType ||
			(controller != "" && !slices.Contains(strings.Split(system[2], ","), controller)) {
			continue
		}
		below, err := filepath.Rel(unescape.Replace(mount[3]), path)
		if err == nil && filepath.IsLocal(below) && !strings.HasPrefix(path, "/..") {
			return filepath.Join(unescape.Replace(mount[4]), below)
		}
	}
	return ""
}

// chooseParent picks the version 2 cgroup that boxes go in. A cgroup that holds processes cannot pass controllers on,
// unless it is the root, and the server's own holds at least the server.
func chooseParent(own string) string {
	if !isDelegated(own) {
		return ""
	}
	if len(listed(own, "cgroup.controllers")) == 0 {
		return own
	}
	if isRoot := !exists(own, "cgroup.type"); isRoot {
		enableControllers(own)
		return own
	}
	// Beside the server is as good as below it, provided that this steps out of no limit.
	if parent := filepath.Dir(own); isDelegated(parent) && !hasLimits(own) {
		enableControllers(parent)
		return parent
	}
	if self := strconv.Itoa(os.Getpid()); read(own, "cgroup.procs") == self {
		leaf := filepath.Join(own, serverLeaf)
		if _ = os.Mkdir(leaf, 0o755); write(leaf, "cgroup.procs", self) == nil {
			enableControllers(own)
		}
	}
	return own
}

func hasLimits(dir string) bool {
	return slices.ContainsFunc([]string{"memory.max", "memory.high", "cpu.max"}, func(file string) bool {
		limit := read(dir, file)
		return limit != "" && !strings.HasPrefix(limit, "max")
	})
}

// enableControllers tries each by itself, as any of them may be refused.
func enableControllers(dir string) {
	enabled := listed(dir, "cgroup.subtree_control")
	for _, c := range listed(dir, "cgroup.controllers") {
		if !slices.Contains(enabled, c) {
			_ = write(dir, "cgroup.subtree_control", "+"+string(c))
		}
	}
}

// listed returns the limiters that a file names.
func listed(dir, file string) []Controller {
	if dir == "" {
		return nil
	}
	names := strings.Fields(read(dir, file))
	return slices.DeleteFunc(slices.Clone(limiters), func(c Controller) bool { return !slices.Contains(names, string(c)) })
}

// isDelegated reports whether this process may create cgroups in dir and start processes in them.
func isDelegated(dir string) bool {
	return isWritable(dir) && isWritable(filepath.Join(dir, "cgroup.procs"))
}

func isWritable(path string) bool { return unix.Access(path, unix.W_OK) == nil }

func exists(dir, file string) bool { return unix.Access(filepath.Join(dir, file), unix.F_OK) == nil }

// read returns nothing for a file that cannot be read.
func read(dir, file string) string {
	text, _ := os.ReadFile(filepath.Join(dir, file))
	return strings.TrimSpace(string(text))
}

func write(dir, file, text string) error {
	fd, err := unix.Open(filepath.Join(dir, file), unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	_, err = unix.Write(fd, []byte(text))
	return err
}
