package workers

import (
	"context"
	"errors"
	"time"

	"github.com/berthworks/berth/internal/workers/docker"
	"github.com/berthworks/berth/internal/workers/remote"
	"github.com/berthworks/berth/workers/provider"
)

const daemonPatience = 5 * time.Second

// Abilities names the optional things that a node's provider can do. One that cannot be reached has none.
func (b *Boxes) Abilities(node, id string) []string {
	names := []string{}
	p, err := b.providerOn(node, id)
	if err != nil {
		return names
	}
	can := p.Abilities()
	for _, ability := range []struct {
		name string
		has  bool
	}{
		{"pause", can.Pause}, {"sleep", remote.Is[provider.Sleeper](p)}, {"memory", can.MemoryLimit}, {"cpus", can.CPULimit}, {"cpu-time", can.CPUTime},
		{"mounts", can.Mounts}, {"users", can.Users}, {"ports", can.Ports}, {"sync", can.Sync}, {"network", filters(p)},
		{"snapshots", can.Snapshots && remote.Is[provider.Keeper](p)}, {"images", remote.Is[provider.Imager](p)},
	} {
		if ability.has {
			names = append(names, ability.name)
		}
	}
	return names
}

// Problem says why a node's provider cannot boot anything now. Only docker depends on a program that may not be running.
func (b *Boxes) Problem(ctx context.Context, node, id string) error {
	if id != docker.ID {
		return nil
	}
	p, err := b.providerOn(node, id)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, daemonPatience)
	defer cancel()
	// Only a daemon that answers can say that it lacks a box.
	switch _, err = p.Probe(ctx, provider.Ref{Box: "none"}); {
	case errors.Is(err, provider.ErrNoBox):
		return nil
	case ctx.Err() != nil:
		return errors.New("the Docker daemon does not answer")
	}
	return err
}
