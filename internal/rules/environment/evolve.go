package environment

import (
	"slices"
	"strconv"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

// evolution is one event being folded into one environment.
type evolution struct {
	Environment
	tx   *state.Tx
	fact rules.Fact
	row  box.Box
}

// Evolve implements rules.Set.
func (Rules) Evolve(tx *state.Tx, fact rules.Fact) {
	switch p := fact.Payload.(type) {
	case *events.BoxBootRequested:
		// A fork, or a box from a snapshot, has the blocks that its system was built of.
		if p.Environment != "" {
			version, _ := versions.Get(&tx.View, p.Environment)
			environments.Put(tx, fact.Box, Environment{Box: fact.Box, Approved: version.Blocks})
		}
		return
	case *events.BoxSwapRequested, *events.BoxSwapped, *events.BoxSwapFailed, *events.BoxRemoveRequested, *events.BoxGone, *events.BoxDisowned:
		if _, has := environments.Get(&tx.View, fact.Box); !has {
			return
		}
	default:
		if !strings.HasPrefix(fact.Subject, Subject("")) {
			return
		}
	}
	e := evolution{Environment: Of(&tx.View, fact.Box), tx: tx, fact: fact}
	e.row, _ = box.Boxes.Get(&tx.View, fact.Box)
	e.blocks()
	e.building()
	e.swapping()
	e.images()
	environments.Put(tx, e.Box, e.Environment)
}

func (e *evolution) prepareLater() {
	rules.SetTimer(e.tx, rules.Timer{Set: Name, Kind: timerPrepare, Target: e.Box, Due: e.fact.Time.Add(prepareAfter), Cause: e.fact.Position})
}

func (e *evolution) blocks() {
	switch p := e.fact.Payload.(type) {
	case *events.EnvironmentProposed:
		e.dropProposal(p.Name)
		texts.Put(e.tx, state.NumberKey(e.fact.Position), text{e.Box, e.fact.Actor, p.Text})
		e.Proposed = with(e.Proposed, Block{Section: p.Section, Proposal: e.fact.Ref(), Actor: e.fact.Actor, Through: e.fact.Through})
	case *events.EnvironmentApproved:
		if block, proposed := find(e.Proposed, p.Name); proposed {
			e.Proposed, e.Approved = without(e.Proposed, p.Name), with(e.Approved, block)
			e.prepareLater()
		}
	case *events.EnvironmentRemoved:
		if e.dropProposal(p.Name); !p.Proposal {
			e.Approved = without(e.Approved, p.Name)
			e.prepareLater()
		}
	case *events.EnvironmentPinSet:
		if e.Pinned = p.Pinned; !p.Pinned {
			e.prepareLater()
		}
	case *events.ContentResealed:
		e.reseal(p)
	}
}

func (e *evolution) dropProposal(name string) {
	if block, proposed := find(e.Proposed, name); proposed {
		texts.Delete(e.tx, state.NumberKey(block.Proposal.Position))
		e.Proposed = without(e.Proposed, name)
	}
}

func (e *evolution) building() {
	switch p := e.fact.Payload.(type) {
	case *events.EnvironmentPreparationSkipped:
		rules.ClearTimer(e.tx, timerPrepare, e.Box)
	case *events.EnvironmentRebuildRequested:
		e.Rebuild, e.RebuildError = true, nil
	case *events.EnvironmentBuildRequested:
		rules.ClearTimer(e.tx, timerPrepare, e.Box)
		e.Build = &Build{Requested: e.fact.Ref(), Unattended: p.Unattended, Recipe: e.Recipe(&e.tx.View, e.row)}
		rules.AddAction(e.tx, rules.Action{ID: e.fact.Position, Set: Name, Kind: ActionBuild, Subject: e.fact.Subject, Box: e.Box, MaxFailures: maxFailures})
	}
	if !e.IsBuilding() {
		return
	}
	build := *e.Build
	switch e.Build = &build; p := e.fact.Payload.(type) {
	case *events.EnvironmentComposed:
		build.EnvironmentComposed = *p
	case *events.EnvironmentStepStarted:
		build.Steps = append(slices.Clip(build.Steps), *p)
	case *events.EnvironmentCommitStarted:
		build.Committing = true
		box.Stamps.Put(e.tx, build.Builder, box.Stamp{Hash: build.Hash, Env: p.Env})
	case *events.EnvironmentBuilt:
		builder, _ := box.Boxes.Get(&e.tx.View, build.Builder)
		versions.Put(e.tx, build.Builder, Version{
			Recipe: build.Recipe, EnvironmentComposed: build.EnvironmentComposed, Box: e.Box,
			Image: p.Image, Node: builder.Spec.Node, Provider: builder.Spec.Provider, Incarnation: e.fact.Incarnation,
		})
		if build.Ended = true; !e.row.Leaving() {
			e.Prepared = build.Builder
		}
	case *events.EnvironmentBuildFailed:
		rules.DropAction(e.tx, build.Requested.Position)
		box.Stamps.Delete(e.tx, build.Builder)
		if e.Rebuild {
			e.RebuildError = &p.Error
		}
		if build.Ended, build.Error, e.Rebuild = true, &p.Error, false; build.WaitsForRoom() && !e.row.Leaving() {
			e.prepareLater()
		}
	}
}

// WaitsForRoom reports whether the build has failed in a way after which it is tried again.
func (b Build) WaitsForRoom() bool {
	full := []protocol.Code{protocol.CodeDiskFull, protocol.CodeCapacity, protocol.CodeQuotaExceeded}
	return b.Unattended && b.Error != nil && slices.Contains(full, protocol.Code(b.Error.Code))
}

func (e *evolution) swapping() {
	switch p := e.fact.Payload.(type) {
	case *events.BoxSwapRequested:
		e.Swap, e.RebuildError, e.Rebuild = &Swap{From: e.row.System(), Rollback: p.Rollback}, nil, false
	case *events.BoxSwapFailed:
		if e.Swap != nil && !e.Swap.Rollback && p.Error.Code == string(protocol.CodeImageNotFound) {
			e.Prepared = "" // someone has deleted its image, so the next rebuild builds
		}
		e.Swap, e.RebuildError, e.Rebuild = nil, &p.Error, false
	case *events.BoxSwapped:
		if e.Swap != nil {
			e.swapped(*e.Swap)
		}
	case *events.BoxRemoveRequested, *events.BoxGone, *events.BoxDisowned:
		rules.ClearTimer(e.tx, timerPrepare, e.Box)
		e.Swap, e.Rebuild, e.Prepared, e.Previous = nil, false, "", nil
	}
}

func (e *evolution) swapped(swap Swap) {
	if e.Swap = nil; !swap.Rollback {
		e.RolledBack = slices.DeleteFunc(slices.Clone(e.RolledBack), func(blocks []Block) bool { return e.isRunning(blocks) })
		e.Prepared, e.Previous = "", &swap.From
		rules.ClearTimer(e.tx, timerPrepare, e.Box)
		if !e.IsApplied(&e.tx.View, e.row) {
			e.prepareLater()
		}
		return
	}
	left, _ := versions.Get(&e.tx.View, swap.From.Environment)
	e.RolledBack = append(slices.Clone(e.RolledBack[max(0, len(e.RolledBack)+1-maxRolledBack):]), left.Blocks)
	if e.Previous = nil; same(left.Blocks, e.Approved) {
		e.Prepared = left.Builder
	}
}

func (e *evolution) isRunning(blocks []Block) bool {
	running, _ := versions.Get(&e.tx.View, e.row.Spec.Environment)
	return same(running.Blocks, blocks)
}

func (e *evolution) images() {
	setDeleting := func(builder string, action uint64) Version {
		version, has := versions.Get(&e.tx.View, builder)
		if has {
			rules.DropAction(e.tx, version.Deleting)
			version.Deleting = action
			versions.Put(e.tx, builder, version)
		}
		return version
	}
	switch p := e.fact.Payload.(type) {
	case *events.EnvironmentImageReleased:
		version := setDeleting(p.Builder, e.fact.Position)
		rules.AddAction(e.tx, rules.Action{
			ID: e.fact.Position, Set: Name, Kind: ActionDelete, Subject: e.fact.Subject, Box: e.Box, Node: version.Node, Fence: p.Builder, MaxFailures: maxFailures,
		})
	case *events.EnvironmentImageKept:
		setDeleting(p.Builder, 0)
	case *events.EnvironmentImageDeleted:
		setDeleting(p.Builder, 0)
		versions.Delete(e.tx, p.Builder)
		box.Stamps.Delete(e.tx, p.Builder)
	}
}

// The sealed fields that can be in use. Each is followed by the key of its row.
const (
	fieldText = "text/"
	fieldEnv  = "env/"
)

func (e *evolution) reseal(p *events.ContentResealed) {
	if builder, is := strings.CutPrefix(p.Field, fieldEnv); is {
		if stamp, has := box.Stamps.Get(&e.tx.View, builder); has {
			box.Stamps.Put(e.tx, builder, box.Stamp{Hash: stamp.Hash, Env: &p.Content})
		}
		return
	}
	position, _ := strconv.ParseUint(strings.TrimPrefix(p.Field, fieldText), 10, 64)
	if kept, has := texts.Get(&e.tx.View, state.NumberKey(position)); has {
		kept.Content = p.Content
		texts.Put(e.tx, state.NumberKey(position), kept)
	}
}

// Uses returns the blocks of boxes that live or can be undeleted, and the blocks and variables of images.
func Uses(v *state.View) (uses []rules.Use) {
	added := map[uint64]bool{}
	add := func(blocks []Block) {
		for _, block := range blocks {
			position := block.Proposal.Position
			if kept, has := texts.Get(v, state.NumberKey(position)); has && !added[position] {
				added[position] = true
				field := fieldText + strconv.FormatUint(position, 10)
				uses = append(uses, rules.Use{Subject: Subject(kept.Box), Box: kept.Box, Field: field, Owner: kept.Actor, Content: kept.Content})
			}
		}
	}
	addStamp := func(id, builder string) {
		if stamp, _ := box.Stamps.Get(v, builder); stamp.Env != nil {
			row, _ := box.Boxes.Get(v, id)
			uses = append(uses, rules.Use{Subject: Subject(id), Box: id, Field: fieldEnv + builder, Owner: row.Owner, Content: *stamp.Env})
		}
	}
	addBox := func(id string) {
		env := Of(v, id)
		if add(slices.Concat(env.Proposed, env.Approved)); env.IsBuilding() {
			add(env.Build.Blocks)
			addStamp(id, env.Build.Builder)
		}
	}
	for _, id := range box.Live.Scan(v, "", "") {
		addBox(id)
	}
	for _, id := range box.Kept.Scan(v, "", "") {
		if snapshot, _ := box.Snapshots.Get(v, id); snapshot.RestorePoint {
			addBox(snapshot.Box)
		}
	}
	for builder, version := range versions.Scan(v, "", "") {
		add(version.Blocks)
		addStamp(version.Box, builder)
	}
	return uses
}
