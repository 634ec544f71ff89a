//go:build amd64 || arm64

package local

import (
	"context"
	"errors"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/confine"
	"github.com/berthworks/berth/internal/workers/local/cgroup"
	"github.com/berthworks/berth/internal/workers/providerkit"
	"github.com/berthworks/berth/workers/provider"
)

const minMemoryBytes = 4 << 20

func (p *local) Reshape(ctx context.Context, spec provider.Spec) error {
	return p.whileRunning(ctx, spec.Ref, func(_ box, r run) error {
		if err := checkLimits(spec, r.Cgroups.Has); err != nil {
			return err
		}
		err := r.Cgroups.Reshape(cgroup.Limits{MemoryBytes: spec.MemoryBytes, CPUs: spec.CPUs})
		if errors.Is(err, cgroup.ErrMemoryInUse) {
			return providerkit.MemoryInUse(spec)
		}
		if err != nil {
			return explain(confine.Fail(confine.StepCgroups, "change the box's limits", err))
		}
		return nil
	})
}

func checkLimits(spec provider.Spec, has func(cgroup.Controller) bool) error {
	switch {
	case spec.MemoryBytes != 0 && !has(cgroup.Memory):
		return protocol.Errorf(protocol.CodeCannotEnforce, "leave the limit out, or "+cgroupRemedy, "there is no cgroup to limit memory with")
	case spec.CPUs != 0 && !has(cgroup.CPU):
		return protocol.Errorf(protocol.CodeCannotEnforce, "leave the limit out, or "+cgroupRemedy, "there is no cgroup to limit processors with")
	}
	return providerkit.CheckLimits(spec, minMemoryBytes)
}
