package docker

import (
	"cmp"
	"context"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/providerkit"
	"github.com/berthworks/berth/workers/provider"
)

const (
	// minMemoryBytes has room for the guest and its relay, which count against a container's limit.
	minMemoryBytes = 24 << 20
	cpuPeriod      = 100_000
	noQuota        = -1
)

func (d daemon) limits(spec provider.Spec) (r resources, err error) {
	const remedy = "leave the limit out, or give Docker the cgroup controller that `docker info` warns of"
	switch {
	case spec.MemoryBytes != 0 && !d.MemoryLimit:
		return r, protocol.Errorf(protocol.CodeCannotEnforce, remedy, "the Docker daemon cannot limit memory")
	case spec.CPUs != 0 && !d.CPULimit:
		return r, protocol.Errorf(protocol.CodeCannotEnforce, remedy, "the Docker daemon cannot limit processors")
	}
	if err := providerkit.CheckLimits(spec, minMemoryBytes); err != nil {
		return r, err
	}
	if spec.CPUs != 0 {
		r.CPUPeriod, r.CPUQuota = cpuPeriod, int64(spec.CPUs*cpuPeriod)
	}
	r.Memory, r.MemorySwap = spec.MemoryBytes, spec.MemoryBytes
	return r, nil
}

// limit changes a container's limits. Docker cannot take one on memory away, so all of the machine's stands for none.
func (p *docker) limit(ctx context.Context, d daemon, c container, to resources) error {
	was := c.HostConfig.resources
	if to.Memory == 0 && was.Memory != 0 {
		to.Memory, to.MemorySwap = d.MemTotal, d.MemTotal
	}
	if to.CPUQuota == 0 && was.CPUQuota != 0 {
		to.CPUPeriod, to.CPUQuota = cpuPeriod, noQuota
	}
	if to.Memory == was.Memory && to.CPUQuota == was.CPUQuota {
		return nil
	}
	return p.do(ctx, "POST /containers/"+c.ID+"/update", to, nil)
}

func (p *docker) Reshape(ctx context.Context, spec provider.Spec) error {
	return p.whileRunning(ctx, spec.Ref, func(c container) error {
		d, err := p.info(ctx)
		if err != nil {
			return err
		}
		to, err := d.limits(spec)
		if err != nil {
			return err
		} else if c.HostConfig.Runtime == gVisor {
			return protocol.Errorf(protocol.CodeCannotEnforce, "save the shape with --next-restart", "gVisor cannot change the limits of a box that runs")
		}
		if to.Memory != 0 && to.Memory < cmp.Or(c.HostConfig.Memory, d.MemTotal) {
			if usage, err := p.usage(ctx, c); err != nil {
				return err
			} else if usage.MemoryUsed > to.Memory {
				return providerkit.MemoryInUse(spec)
			}
		}
		return p.limit(ctx, d, c, to)
	})
}

// Measure leaves the disk out, of which Docker says nothing.
func (p *docker) Measure(ctx context.Context, ref provider.Ref) (provider.Usage, error) {
	c, err := p.running(ctx, box(ref))
	if err != nil {
		return provider.Usage{}, err
	}
	d, err := p.info(ctx)
	if err != nil {
		return provider.Usage{}, err
	}
	usage, err := p.usage(ctx, c)
	usage.CPUs, usage.MemoryBytes = d.NCPU, d.MemTotal
	return usage, err
}

func (p *docker) usage(ctx context.Context, c container) (provider.Usage, error) {
	var stats struct {
		CPU struct {
			Usage struct {
				Total int64 `json:"total_usage"`
			} `json:"cpu_usage"`
		} `json:"cpu_stats"`
		Memory struct {
			Usage int64
			Stats struct {
				Active   int64 `json:"active_file"`
				Inactive int64 `json:"inactive_file"`
			}
		} `json:"memory_stats"`
	}
	err := p.do(ctx, "GET /containers/"+c.ID+"/stats?stream=0&one-shot=1", nil, &stats)
	cached := stats.Memory.Stats.Active + stats.Memory.Stats.Inactive
	return provider.Usage{CPUTimeNs: stats.CPU.Usage.Total, MemoryUsed: max(0, stats.Memory.Usage-cached), MemoryCached: cached}, err
}
