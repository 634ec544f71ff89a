package workers

import (
	"github.com/berthworks/berth/internal/workers/remote"
	"github.com/berthworks/berth/workers/provider"
)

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
		{"snapshots", remote.Is[provider.Keeper](p)}, {"images", remote.Is[provider.Imager](p)},
	} {
		if ability.has {
			names = append(names, ability.name)
		}
	}
	return names
}
