package cgroup

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// cpuPeriod, in microseconds, is the kernel's default.
const cpuPeriod = 100_000

// ErrMemoryInUse means that a box holds more memory than a new limit allows.
var ErrMemoryInUse = errors.New("the box uses more memory than that")

// Limits bound a box's commands together. Zero is no limit.
type Limits struct {
	MemoryBytes int64
	CPUs        float64
	Processes   int
}

type setting struct{ dir, file, value string }

func (g Group) folderOf(c Controller) string { return cmp.Or(g.Legacy[c], g.Commands()) }

// limitNew writes only what differs from a new cgroup's settings.
func (g Group) limitNew(limits Limits) error {
	var settings []setting
	if limits.Processes != 0 && g.Has(Processes) {
		settings = append(settings, setting{g.folderOf(Processes), "pids.max", strconv.Itoa(limits.Processes)})
	}
	if limits.CPUs != 0 {
		settings = append(settings, g.cpuSetting(limits.CPUs))
	}
	if limits.MemoryBytes != 0 {
		settings = append(settings, g.memorySettings(limits.MemoryBytes)...)
	}
	for _, s := range settings {
		if err := write(s.dir, s.file, s.value); err != nil {
			return err
		}
	}
	return nil
}

// Reshape changes the limits on memory and processors: both, or on failure neither.
func (g Group) Reshape(limits Limits) error {
	var settings []setting
	if g.Has(CPU) {
		settings = append(settings, g.cpuSetting(limits.CPUs))
	}
	if g.Has(Memory) {
		// Version 1 refuses by itself. Version 2 would kill until the rest fits.
		if limits.MemoryBytes != 0 && g.Legacy[Memory] == "" && heldMemory(g.Commands()) > limits.MemoryBytes {
			return ErrMemoryInUse
		}
		settings = append(settings, g.memorySettings(limits.MemoryBytes)...)
	}
	var undo []setting
	for _, s := range settings {
		before := read(s.dir, s.file)
		if err := write(s.dir, s.file, s.value); err != nil {
			for _, s := range slices.Backward(undo) {
				_ = write(s.dir, s.file, s.value)
			}
			if errors.Is(err, unix.EBUSY) {
				return ErrMemoryInUse
			}
			return err
		}
		undo = append(undo, setting{s.dir, s.file, before})
	}
	return nil
}

func (g Group) cpuSetting(cpus float64) setting {
	quota := int64(cpus * cpuPeriod)
	if dir := g.Legacy[CPU]; dir != "" {
		return setting{dir, "cpu.cfs_quota_us", numberOr(quota, "-1")}
	}
	return setting{g.Commands(), "cpu.max", numberOr(quota, "max") + " " + strconv.Itoa(cpuPeriod)}
}

// memorySettings keep swap from stretching the limit, where the kernel counts it.
func (g Group) memorySettings(bytes int64) []setting {
	dir := g.folderOf(Memory)
	if g.Legacy[Memory] == "" {
		settings := []setting{{dir, "memory.max", numberOr(bytes, "max")}}
		if swap := (setting{dir, "memory.swap.max", "0"}); exists(dir, swap.file) {
			if bytes == 0 {
				swap.value = "max"
			}
			settings = slices.Insert(settings, 0, swap)
		}
		return settings
	}
	limits := []setting{{dir, "memory.limit_in_bytes", numberOr(bytes, "-1")}}
	if withSwap := "memory.memsw.limit_in_bytes"; exists(dir, withSwap) {
		limits = append(limits, setting{dir, withSwap, limits[0].value})
		// The limit with swap may never be the lower one.
		if bytes == 0 || bytes > number(read(dir, withSwap)) {
			slices.Reverse(limits)
		}
	}
	// A parent that has the killer turned off passes that on, and the box would hang at its limit.
	return append([]setting{{dir, "memory.swappiness", "0"}, {dir, "memory.oom_control", "0"}}, limits...)
}

// heldMemory is what a version 2 cgroup uses, less the caches that the kernel can drop.
func heldMemory(dir string) int64 {
	held := number(read(dir, "memory.current")) + number(read(dir, "memory.swap.current"))
	for line := range strings.Lines(read(dir, "memory.stat")) {
		if name, count, _ := strings.Cut(line, " "); name == "active_file" || name == "inactive_file" || name == "slab_reclaimable" {
			held -= number(count)
		}
	}
	return held
}

func number(text string) int64 {
	n, _ := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	return n
}

func numberOr(n int64, unlimited string) string {
	if n == 0 {
		return unlimited
	}
	return strconv.FormatInt(n, 10)
}
