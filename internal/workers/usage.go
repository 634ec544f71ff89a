package workers

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/workers/remote"
	"github.com/berthworks/berth/workers/provider"
)

// usageWindow lies between the two readings that tell how busy a box is.
const usageWindow = 100 * time.Millisecond

// SizeOf returns a box's limits, and its machine's size where it has none. That is 0 while its node is out of reach.
func (b *Boxes) SizeOf(described protocol.Box) (cpus float64, memoryMB int64) {
	var machine provider.Abilities
	if p, err := b.providerOn(described.Node, described.Provider); err == nil {
		machine = p.Abilities()
	}
	return cmp.Or(described.CPUs, float64(machine.CPUs)), cmp.Or(described.MemoryMB, machine.MemoryMB)
}

// Usage measures a box, and wakes nothing. One without processes uses nothing.
func (b *Boxes) Usage(ctx context.Context, row box.Box) (protocol.Usage, error) {
	p, err := b.providerOf(row)
	if err != nil {
		return protocol.Usage{}, err
	}
	meter, can := remote.As[provider.Meter](p)
	if !can {
		return protocol.Usage{}, cannot(p, "measure a box", "use a box of the provider local")
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var last provider.Usage
	began := time.Now()
	first, err := meter.Measure(ctx, refOf(row))
	if err == nil {
		time.Sleep(usageWindow)
		last, err = meter.Measure(ctx, refOf(row))
	}
	if errors.Is(err, provider.ErrAsleep) || errors.Is(err, provider.ErrNoBox) {
		return protocol.Usage{At: time.Now().UTC()}, nil
	}
	usage := protocol.Usage{
		At: time.Now().UTC(), CPUs: float64(last.CPUs), CPUTimeMs: last.CPUTimeNs / int64(time.Millisecond), MemoryBytes: last.MemoryBytes,
		MemoryUsed: last.MemoryUsed, MemoryCached: last.MemoryCached, DiskBytes: last.DiskBytes, DiskUsed: last.DiskUsed,
	}
	if row.Spec.CPUs != 0 {
		usage.CPUs = min(usage.CPUs, row.Spec.CPUs)
	}
	if row.Spec.MemoryMB != 0 {
		usage.MemoryBytes = row.Spec.MemoryMB << 20
	}
	usage.CPUsUsed = min(float64(max(last.CPUTimeNs-first.CPUTimeNs, 0))/float64(time.Since(began)), usage.CPUs)
	return usage, err
}
