//go:build amd64 || arm64

package local

import (
	"context"
	"errors"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/local/cgroup"
	"github.com/berthworks/berth/workers/provider"
)

func (p *local) Measure(ctx context.Context, ref provider.Ref) (usage provider.Usage, err error) {
	err = p.whileRunning(ctx, ref, func(b box, r run) error {
		cpuTime, counted := r.Cgroups.CPUTime()
		if !counted || !r.Cgroups.Has(cgroup.Memory) {
			return protocol.Errorf(protocol.CodeCannotEnforce, cgroupRemedy, "there is no cgroup that counts what the box uses")
		}
		var machine unix.Sysinfo_t
		var disk unix.Statfs_t
		if err := errors.Join(unix.Sysinfo(&machine), unix.Statfs(string(b), &disk)); err != nil {
			return err
		}
		usage = provider.Usage{
			CPUs: runtime.NumCPU(), CPUTimeNs: int64(cpuTime), MemoryBytes: int64(machine.Totalram) * int64(machine.Unit),
			DiskBytes: int64(disk.Blocks) * disk.Frsize, DiskUsed: int64(disk.Blocks-disk.Bfree) * disk.Frsize,
		}
		usage.MemoryUsed, usage.MemoryCached = r.Cgroups.MemoryUse()
		return nil
	})
	return usage, err
}
