package environment

import (
	"cmp"
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

// Describe returns a box's environment, without the texts and the hash that follows from them.
func Describe(v *state.View, id string) protocol.Environment {
	described, _ := DescribeWithTexts(v, id)
	return described
}

// DescribeWithTexts also returns the text of each block.
func DescribeWithTexts(v *state.View, id string) (protocol.Environment, []events.Sealed) {
	row, _ := box.Boxes.Get(v, id)
	env := Of(v, id)
	running, _ := versions.Get(v, row.Spec.Environment)
	timer, _ := rules.Timers.Get(v, rules.TimerKey(timerPrepare, id))
	described := protocol.Environment{
		Box: id, Status: env.status(v, row), Base: env.Recipe(v, row).Base, Blocks: []protocol.Block{}, RunningHash: running.Hash, Running: running.Sections,
		Pinned: env.Pinned, RolledBack: env.wasRolledBack(), CanRollBack: env.canRollBack(v, row), Build: env.Build.describe(),
		Swapping: row.Swap != nil, RebuildError: rules.ErrorOf(env.RebuildError),
	}
	if version, prepared := env.prepared(v, row); prepared {
		described.PreparedHash = version.Hash
	}
	if !env.Pinned && !described.RolledBack && env.needsBuild(v, row) {
		described.PrepareAt = timer.Due
	}
	var sealed []events.Sealed
	for _, b := range env.listed(running.Blocks) {
		sealed = append(sealed, b.Text(v))
		described.Blocks = append(described.Blocks, protocol.Block{
			Name: b.Name, Hash: b.Hash, Status: b.status, ProposedBy: b.Actor, Through: b.Through, ProposedAt: b.Proposal.Time,
		})
	}
	return described, sealed
}

func (e Environment) status(v *state.View, row box.Box) protocol.EnvironmentStatus {
	switch {
	case len(e.Proposed) > 0:
		return protocol.EnvironmentProposed
	case !e.IsApplied(v, row):
		return protocol.EnvironmentPending
	case !e.Recipe(v, row).CanBeBuilt():
		return protocol.EnvironmentNone
	}
	return protocol.EnvironmentApplied
}

type listed struct {
	Block
	status protocol.EnvironmentStatus
}

func (e Environment) listed(running []Block) (all []listed) {
	has := func(blocks []Block, block Block) bool {
		other, _ := find(blocks, block.Name)
		return other.Section == block.Section
	}
	for _, block := range running {
		if !has(e.Approved, block) {
			all = append(all, listed{block, protocol.BlockRemoved})
		}
	}
	for _, block := range e.Approved {
		if has(running, block) {
			all = append(all, listed{block, protocol.EnvironmentApplied})
		} else {
			all = append(all, listed{block, protocol.EnvironmentPending})
		}
	}
	for _, block := range e.Proposed {
		all = append(all, listed{block, protocol.EnvironmentProposed})
	}
	slices.SortStableFunc(all, func(a, b listed) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

func (b *Build) describe() *protocol.Build {
	if b == nil {
		return nil
	}
	described := &protocol.Build{
		State: protocol.Building, RequestedAt: b.Requested.Time, Unattended: b.Unattended, Hash: b.Hash, Builder: b.Builder, Steps: b.Steps, Error: rules.ErrorOf(b.Error),
	}
	if b.Error != nil {
		described.State = protocol.BuildFailed
	} else if b.Ended {
		described.State = protocol.Built
	}
	return described
}
