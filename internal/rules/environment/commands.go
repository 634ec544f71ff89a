package environment

import (
	"cmp"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/retention"
	"github.com/berthworks/berth/internal/state"
)

const remedyList = "`berth env ls BOX` lists the blocks and proposals"

// Reach finds a box whose environment an actor may change, or with box.MayExec make proposals for.
func Reach(v *state.View, actor, ref string, right box.Right) (box.Box, Environment, error) {
	row, err := box.Usable(v, actor, ref, right)
	if protocol.CodeOf(err) == protocol.CodeForbidden && right == box.MayManage {
		err = protocol.Errorf(protocol.CodeForbidden, "leave that to the box's owner, or an admin; `berth env propose` offers them a block",
			"%s may not change the environment of box %.70s", actor, ref)
	} else if err == nil && row.Spec.ReadOnly {
		err = protocol.Errorf(protocol.CodeReadOnly, "boot a box without read_only", "box %s takes no commands and no writes", row.ID)
	}
	return row, Of(v, row.ID), err
}

func decided(id string, newEvents []rules.NewEvent) (rules.Decision, error) {
	return rules.Decision{Events: newEvents, Answer: func(v *state.View) any { return Describe(v, id) }}, nil
}

// Propose offers a block that has been checked and sealed. It approves nothing, whoever gives it.
type Propose struct {
	Box string
	events.EnvironmentProposed
}

// Decide implements rules.Command.
func (c Propose) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	row, env, err := Reach(v, call.Actor, c.Box, box.MayExec)
	if err = cmp.Or(err, retention.CheckKeys(v, &c.Text)); err != nil {
		return rules.Decision{}, err
	}
	earlier, replaces := find(env.Proposed, c.Name)
	approved, _ := find(env.Approved, c.Name)
	switch {
	case earlier.Hash == c.Hash, approved.Hash == c.Hash && !replaces:
		return decided(row.ID, nil)
	case approved.Hash == c.Hash:
		return decided(row.ID, about(row.ID, &events.EnvironmentRemoved{Name: c.Name, Proposal: true}))
	case !replaces && len(env.Proposed) >= maxBlocks:
		return rules.Decision{}, protocol.Errorf(protocol.CodeLimitReached, "its owner can approve or remove some", "a box may have %d proposals", maxBlocks)
	}
	return decided(row.ID, about(row.ID, &c.EnvironmentProposed))
}

// Approve makes a proposal a block, if it is still the text that was read.
type Approve protocol.ApproveRequest

// Decide implements rules.Command.
func (c Approve) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	row, env, err := Reach(v, call.Actor, c.Box, box.MayManage)
	if err != nil {
		return rules.Decision{}, err
	}
	proposal, proposed := find(env.Proposed, c.Name)
	approved, replaces := find(env.Approved, c.Name)
	switch {
	case len(c.Hash) != hashDigits:
		return rules.Decision{}, protocol.Invalid("hash", "give the one that `berth env show` prints beside the text", "must be a whole SHA-256, of %d digits", hashDigits)
	case replaces && approved.Hash == c.Hash:
		return decided(row.ID, nil)
	case !proposed:
		return rules.Decision{}, protocol.Errorf(protocol.CodeBlockNotFound, remedyList, "box %s has no proposal named %.70q", c.Box, c.Name)
	case proposal.Hash != c.Hash:
		return rules.Decision{}, protocol.Errorf(protocol.CodeBlockChanged, "read it again with `berth env show`, and approve that",
			"proposal %s is not the text with that hash, and may have been replaced since it was read", c.Name)
	case !replaces && len(env.Approved) >= maxBlocks:
		return rules.Decision{}, protocol.Errorf(protocol.CodeLimitReached, "join some, or remove some with `berth env rm`", "an environment may have %d blocks", maxBlocks)
	}
	return decided(row.ID, about(row.ID, &events.EnvironmentApproved{Section: proposal.Section}))
}

// Remove takes a block away, or a proposal.
type Remove protocol.RemoveBlockRequest

// Decide implements rules.Command.
func (c Remove) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	row, env, err := Reach(v, call.Actor, c.Box, box.MayManage)
	if err != nil {
		return rules.Decision{}, err
	}
	_, proposed := find(env.Proposed, c.Name)
	_, approved := find(env.Approved, c.Name)
	if onlyProposal := c.Proposal || !approved; proposed || !onlyProposal {
		return decided(row.ID, about(row.ID, &events.EnvironmentRemoved{Name: c.Name, Proposal: onlyProposal}))
	}
	return rules.Decision{}, protocol.Errorf(protocol.CodeBlockNotFound, remedyList, "box %s has nothing named %.70q to remove", c.Box, c.Name)
}

// Pin says whether a box is left out of unattended preparation.
type Pin protocol.PinRequest

// Decide implements rules.Command.
func (c Pin) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	row, env, err := Reach(v, call.Actor, c.Box, box.MayManage)
	if err != nil {
		return rules.Decision{}, err
	} else if env.Pinned == c.Pinned {
		return decided(row.ID, nil)
	}
	return decided(row.ID, about(row.ID, &events.EnvironmentPinSet{Pinned: c.Pinned}))
}

// needsBuild reports whether the approved blocks have no image that the box has, or could be swapped onto.
func (e Environment) needsBuild(v *state.View, row box.Box) bool {
	_, prepared := e.prepared(v, row)
	return !prepared && !e.IsApplied(v, row) && !e.Recipe(v, row).IsEmpty()
}

// build returns the event, if any is needed, after which the approved blocks are being built.
func (e Environment) build(v *state.View, row box.Box) ([]rules.NewEvent, error) {
	switch {
	case !e.needsBuild(v, row), e.IsBuilding() && same(e.Build.Blocks, e.Approved):
		return nil, nil
	case e.IsBuilding():
		return nil, protocol.Errorf(protocol.CodeUnavailable, "try again shortly", "an earlier build for box %s is being made into an image", row.ID)
	}
	return about(row.ID, &events.EnvironmentBuildRequested{}), nil
}

// Prepare has the approved blocks built.
type Prepare protocol.BoxRequest

// Decide implements rules.Command.
func (c Prepare) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	row, env, err := Reach(v, call.Actor, c.Box, box.MayManage)
	if err != nil {
		return rules.Decision{}, err
	}
	newEvents, err := env.build(v, row)
	if err != nil {
		return rules.Decision{}, err
	}
	return decided(row.ID, newEvents)
}

// PrepareUnattended does now what the timer would.
type PrepareUnattended protocol.BoxRequest

// Essential implements rules.Essential, so that it can wait out a low disk. Its builder does not boot on one.
func (PrepareUnattended) Essential() {}

// Decide implements rules.Command.
func (c PrepareUnattended) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	row, env, err := Reach(v, call.Actor, c.Box, box.MayManage)
	if err != nil {
		return rules.Decision{}, err
	}
	return decided(row.ID, env.prepareUnattended(v, row))
}

// Fire implements rules.Set.
func (Rules) Fire(v *state.View, timer rules.Timer, _ time.Time) []rules.NewEvent {
	row, _ := box.Boxes.Get(v, timer.Target)
	return Of(v, timer.Target).prepareUnattended(v, row)
}

func (e Environment) prepareUnattended(v *state.View, row box.Box) []rules.NewEvent {
	var reason events.Reason
	switch {
	case e.Pinned:
		reason = events.ReasonPinned
	case e.wasRolledBack():
		reason = events.ReasonRolledBack
	case e.IsBuilding() || !e.needsBuild(v, row):
		reason = events.ReasonNeedless
	default:
		return about(e.Box, &events.EnvironmentBuildRequested{Unattended: true})
	}
	return about(e.Box, &events.EnvironmentPreparationSkipped{Reason: reason})
}

// Rebuild swaps a box onto the approved blocks, once those are built.
type Rebuild protocol.BoxRequest

// Decide implements rules.Command.
func (c Rebuild) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	row, env, err := Reach(v, call.Actor, c.Box, box.MayManage)
	if err != nil {
		return rules.Decision{}, err
	} else if refusal := row.CheckSwap(); refusal != nil {
		return rules.Decision{}, refusal
	}
	switch {
	case env.IsApplied(v, row), env.Rebuild && same(env.Build.Blocks, env.Approved):
		return decided(row.ID, nil)
	case !env.needsBuild(v, row):
		return decided(row.ID, env.swap(v, row))
	}
	newEvents, err := env.build(v, row)
	if err != nil {
		return rules.Decision{}, err
	}
	return decided(row.ID, append(newEvents, about(row.ID, &events.EnvironmentRebuildRequested{})...))
}

// swap is for an environment that needs no build.
func (e Environment) swap(v *state.View, row box.Box) []rules.NewEvent {
	to := events.System{Image: e.Recipe(v, row).Base}
	if version, prepared := e.prepared(v, row); prepared {
		to = version.system()
	}
	return aboutBox(row.ID, &events.BoxSwapRequested{System: to})
}

// Rollback swaps a box onto the system that it had before its latest rebuild.
type Rollback protocol.BoxRequest

// Decide implements rules.Command.
func (c Rollback) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	row, env, err := Reach(v, call.Actor, c.Box, box.MayManage)
	switch refusal := row.CheckSwap(); {
	case err != nil:
		return rules.Decision{}, err
	case refusal != nil:
		return rules.Decision{}, refusal
	case env.Rebuild:
		return rules.Decision{}, protocol.Errorf(protocol.CodeNoRollback, "wait for that to end", "box %s is being rebuilt", c.Box)
	case !env.canRollBack(v, row):
		return rules.Decision{}, protocol.Errorf(protocol.CodeNoRollback, "change its blocks, and run `berth env rebuild`",
			"box %s has no earlier system: only the one before its latest rebuild is kept, on the node where it was", c.Box)
	}
	return decided(row.ID, aboutBox(row.ID, &events.BoxSwapRequested{System: *env.Previous, Rollback: true}))
}

func (e Environment) canRollBack(v *state.View, row box.Box) bool {
	if e.Previous == nil {
		return false
	}
	version, _ := versions.Get(v, e.Previous.Environment)
	return e.Previous.Environment == "" || version.Node == row.Spec.Node
}

// MayRead reports whether an actor may read the text of a box's blocks.
func MayRead(v *state.View, actor string, row box.Box) bool {
	who := access.Of(v, actor)
	return row.Allows(who, box.MayExec) || row.Allows(who, box.MayLogs)
}
