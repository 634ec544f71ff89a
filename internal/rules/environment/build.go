package environment

import (
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/egress"
	"github.com/berthworks/berth/internal/rules/retention"
	"github.com/berthworks/berth/internal/state"
)

// The kinds of this set's actions. Beside each is what its worker returns as rules.Outcome.Result.
const (
	ActionBuild  = "build"        // EnvironmentBuilt
	ActionDelete = "delete-image" // nothing
)

// maxFailures lasts for about two minutes.
const maxFailures = 16

// Job is what the worker of a build is told. It reads the rest as it goes.
type Job struct {
	Box      string
	Position uint64
}

// Deletion is what the worker of a deletion is told.
type Deletion struct{ Node, Provider, Image string }

// Find returns the build, unless it has ended.
func (j Job) Find(v *state.View) (Build, error) {
	if env := Of(v, j.Box); env.IsBuilding() && env.Build.Requested.Position == j.Position {
		return *env.Build, nil
	}
	return Build{}, protocol.Errorf(protocol.CodeBuildFailed, "`berth env status` says why", "the build has ended")
}

// Brief implements rules.Set.
func (Rules) Brief(v *state.View, action rules.Action) any {
	if action.Kind == ActionBuild {
		return Job{action.Box, action.ID}
	}
	version, _ := versions.Get(v, action.Fence)
	return Deletion{version.Node, version.Provider, version.Image}
}

// Advance records how far a build has come, in the same commit as the command that takes it there. It does nothing if
// an earlier attempt has done that.
type Advance struct {
	Job
	// Record is an EnvironmentComposed, the EnvironmentStepStarted with the index Step, or an EnvironmentCommitStarted.
	Record  events.Payload
	Step    int
	Command rules.Command
}

// Decide implements rules.Command.
func (c Advance) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	build, err := c.Find(v)
	if err != nil {
		return rules.Decision{}, err
	}
	done := build.Committing
	switch p := c.Record.(type) {
	case *events.EnvironmentComposed:
		done, c.Command = build.Builder != "", bootBuilder{c.Command, c.Box, p.Builder}
	case *events.EnvironmentStepStarted:
		done = len(build.Steps) > c.Step
	case *events.EnvironmentCommitStarted:
		err = retention.CheckKeys(v, p.Env)
	}
	if done || err != nil {
		return rules.Decision{}, err
	}
	return rules.Decision{Events: about(c.Box, c.Record), Then: c.Command}, nil
}

// bootBuilder gives the builder the network rules that its origin has now, denials too.
type bootBuilder struct {
	boot            rules.Command
	origin, builder string
}

func (c bootBuilder) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	decision, err := c.boot.Decide(v, call)
	decision.Events = append(decision.Events, egress.Repeat(v, c.origin, c.builder)...)
	return decision, err
}

// Settle implements rules.Set.
func (Rules) Settle(v *state.View, action rules.Action, outcome rules.Outcome) []rules.NewEvent {
	switch {
	case action.Kind == ActionDelete && outcome.Err != nil:
		return about(action.Box, &events.EnvironmentImageKept{Builder: action.Fence, Error: *rules.FailureOf(outcome.Err)})
	case action.Kind == ActionDelete:
		return about(action.Box, &events.EnvironmentImageDeleted{Builder: action.Fence})
	case outcome.Err != nil:
		return Of(v, action.Box).fail(outcome.Err)
	}
	return about(action.Box, outcome.Result)
}

// Superseded implements rules.Set. An attempt makes nothing that has not been recorded first.
func (Rules) Superseded(*state.View, rules.Action) []rules.NewEvent { return nil }

// Vet implements rules.Guard.
func (Rules) Vet(v *state.View, _ rules.Call, newEvent rules.NewEvent) error {
	return box.CheckNotSwapping(v, newEvent)
}

func (e Environment) fail(why *protocol.Error) []rules.NewEvent {
	return about(e.Box, &events.EnvironmentBuildFailed{Error: *rules.FailureOf(why)})
}

// React implements rules.Set.
func (Rules) React(v *state.View, fact rules.Fact) []rules.NewEvent {
	switch fact.Payload.(type) {
	case *events.EnvironmentApproved, *events.EnvironmentRemoved:
		if env := Of(v, fact.Box); env.canBeCutShort() && !same(env.Build.Blocks, env.Approved) {
			return env.fail(blocksChanged())
		}
	case *events.BoxRemoveRequested, *events.BoxDisowned:
		return abandon(v, fact.Box)
	case *events.BoxGone, *events.BoxRemoved, *events.BoxForgotten:
		if row, _ := box.Boxes.Get(v, fact.Box); row.Spec.PinnedImage != "" || Of(v, fact.Box).Build != nil {
			return append(abandon(v, fact.Box), release(v)...)
		}
	case *events.EnvironmentBuilt:
		env := Of(v, fact.Box)
		return slices.Concat(env.dismissBuilder(v), env.swapIfAsked(v), release(v))
	case *events.EnvironmentBuildFailed:
		return Of(v, fact.Box).dismissBuilder(v)
	case *events.BoxSwapped, *events.EnvironmentImageDeleted, *events.SnapshotDropped, *events.NodeRemoved:
		return release(v)
	case *events.EgressRuleSet, *events.EgressRuleRemoved:
		if env := Of(v, fact.Box); env.canBeCutShort() && env.Build.Builder != "" {
			return []rules.NewEvent{{Subject: egress.Subject(env.Build.Builder), Box: env.Build.Builder, Payload: fact.Payload}}
		}
	}
	return nil
}

func blocksChanged() *protocol.Error {
	return protocol.Errorf(protocol.CodeBlockChanged, "build it again", "the blocks were changed while they were being built")
}

func (e Environment) canBeCutShort() bool { return e.IsBuilding() && !e.Build.Committing }

// abandon ends the build of a box that is no longer ours to swap. After a restore, its action has ended already.
func abandon(v *state.View, id string) []rules.NewEvent {
	env := Of(v, id)
	if !env.IsBuilding() {
		return nil
	}
	if row, _ := box.Boxes.Get(v, id); row.Disowned {
		return env.fail(row.NotAdopted())
	} else if env.canBeCutShort() {
		return env.fail(row.EndError())
	}
	return nil
}

func (e Environment) dismissBuilder(v *state.View) []rules.NewEvent {
	if builder, booted := box.Boxes.Get(v, e.Build.Builder); booted && !builder.Leaving() && !builder.Disowned {
		return aboutBox(builder.ID, &events.BoxRemoveRequested{Reason: events.ReasonBuildEnded, Purge: true})
	}
	return nil
}

func (e Environment) swapIfAsked(v *state.View) []rules.NewEvent {
	if !e.Rebuild {
		return nil
	}
	row, _ := box.Boxes.Get(v, e.Box)
	refusal := row.CheckSwap()
	if _, prepared := e.prepared(v, row); !prepared && !same(e.Build.Blocks, e.Approved) {
		refusal = blocksChanged()
	} else if !prepared {
		refusal = protocol.Errorf(protocol.CodeBuildFailed, "rebuild it again", "the box moved to another node during the build")
	}
	if refusal != nil {
		return aboutBox(e.Box, &events.BoxSwapFailed{Error: *rules.FailureOf(refusal)})
	}
	return e.swap(v, row)
}
