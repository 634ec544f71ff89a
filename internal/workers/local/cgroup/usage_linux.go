package cgroup

import (
	"strings"
	"time"
)

// CPUTime returns what the box's commands have used, if a cgroup counts that.
func (g Group) CPUTime() (used time.Duration, counted bool) {
	if g.Unified != "" {
		return time.Duration(counter(read(g.Commands(), "cpu.stat"), "usage_usec")) * time.Microsecond, true
	}
	if dir := g.Legacy[CPU]; dir != "" && exists(dir, "cpuacct.usage") {
		return time.Duration(number(read(dir, "cpuacct.usage"))), true
	}
	return 0, false
}

// MemoryUse returns what the box's commands hold, and the caches that the kernel can drop. The box must have Memory.
func (g Group) MemoryUse() (held, cached int64) {
	dir, total, prefix := g.folderOf(Memory), "memory.current", ""
	if g.Legacy[Memory] != "" {
		total, prefix = "memory.usage_in_bytes", "total_"
	}
	stat := read(dir, "memory.stat")
	cached = counter(stat, prefix+"active_file") + counter(stat, prefix+"inactive_file")
	return max(number(read(dir, total))-cached, 0), cached
}

func counter(stat, name string) int64 {
	for line := range strings.Lines(stat) {
		if count, found := strings.CutPrefix(line, name+" "); found {
			return number(count)
		}
	}
	return 0
}
