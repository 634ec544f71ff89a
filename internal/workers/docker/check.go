package docker

import (
	"context"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/providerkit"
	"github.com/berthworks/berth/workers/provider"
)

// Check boots a trial box with no system, which needs no image. It fails only where docker is the default.
func (p *docker) Check(ctx context.Context) []protocol.Check {
	if !p.config.IsDefault && !p.hasBeenUsed() {
		return nil
	}
	broken := protocol.CheckLimited
	if p.config.IsDefault {
		broken = protocol.CheckFailed
	}
	trial := provider.Spec{Ref: provider.Ref{Box: "trial", Installation: digestOf(p.config.Dir)}, Image: emptyImage}
	d, err := p.use(ctx)
	if err == nil {
		defer p.undo(ctx, box(trial.Ref), true)
		_, err = p.Boot(ctx, trial)
	}
	if err != nil {
		return []protocol.Check{finding("docker", broken, "", err)}
	}
	_, limitErr := d.limits(provider.Spec{MemoryBytes: minMemoryBytes, CPUs: 1})
	return []protocol.Check{
		{Name: "docker", Status: protocol.CheckOK, Detail: "a trial box booted on Docker " + d.ServerVersion},
		finding("docker egress", protocol.CheckLimited, "boxes can reach the hosts that their rules allow", p.tryNetwork(ctx, trial.Ref)),
		finding("docker limits", protocol.CheckLimited, "memory and processors can be limited", limitErr),
	}
}

func finding(name string, otherwise protocol.CheckStatus, fine string, err error) protocol.Check {
	if err != nil {
		return providerkit.Finding(name, otherwise, err, "try again, and look at the Docker daemon's log")
	}
	return protocol.Check{Name: name, Status: protocol.CheckOK, Detail: fine}
}

func (p *docker) tryNetwork(ctx context.Context, ref provider.Ref) error {
	n, err := p.OpenNetwork(ctx, ref)
	if err != nil {
		return err
	}
	defer n.Close()
	_, err = n.Listen(ctx)
	return err
}
