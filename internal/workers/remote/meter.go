package remote

import (
	"context"

	"github.com/berthworks/berth/workers/provider"
)

const callMeasure method = "provider.measure"

// Measure implements provider.Meter.
func (p *Provider) Measure(ctx context.Context, ref provider.Ref) (u provider.Usage, _ error) {
	err := p.ask(ctx, callMeasure, request{Ref: ref}, &u)
	return checked(u, err, min(int64(u.CPUs), u.CPUTimeNs, u.MemoryBytes, u.MemoryUsed, u.MemoryCached, u.DiskBytes, u.DiskUsed) >= 0)
}
