package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/envfile"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/environment"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/vault"
)

func environmentOps() []Op {
	return []Op{
		define(protocol.OpEnvPropose, Command, Members, (*Service).ProposeBlock, "Offer a block for a box's environment, for its owner to approve"),
		define(protocol.OpEnvApprove, Command, Members, (*Service).ApproveBlock, "Approve a proposal, if it is still the text with that hash"),
		define(protocol.OpEnvStatus, Query, Readers, (*Service).Environment, "List a box's blocks and proposals, and say which the box has"),
		define(protocol.OpEnvCompose, Query, Readers, (*Service).ComposeEnvironment, "Put together the Dockerfile of a box's approved blocks"),
		define(protocol.OpEnvPrepare, Command, Members, (*Service).PrepareEnvironment, "Build a box's environment without touching the box, and answer once that has ended"),
		define(protocol.OpEnvRebuild, Command, Members, (*Service).Rebuild, "Restart a box on its approved blocks, with its workspace and homes"),
		define(protocol.OpEnvRollback, Command, Members, (*Service).Rollback, "Restart a box on the system that it had before its latest rebuild"),
		define(protocol.OpEnvPin, Command, Members, (*Service).PinEnvironment, "Leave a box out of unattended preparation, or take that back"),
		define(protocol.OpEnvRemove, Command, Members, (*Service).RemoveBlock, "Remove a block, or turn a proposal down"),
	}
}

// ProposeBlock implements protocol.OpEnvPropose.
func (s *Service) ProposeBlock(ctx context.Context, caller Caller, r protocol.ProposeRequest) (answer protocol.Environment, _ error) {
	text, err := envfile.Clean(r.Text)
	if err = cmp.Or(envfile.CheckName(r.Name), err); err != nil {
		return answer, err
	}
	var row box.Box
	if err := s.Engine.Read(ctx, func(v *state.View) (err error) {
		row, _, err = environment.Reach(v, caller.Actor, r.Box, box.MayExec)
		return err
	}); err != nil {
		return answer, err
	} else if err := s.Boxes.AdmitBuild(row); err != nil {
		return answer, err
	}
	propose := environment.Propose{Box: row.ID}
	propose.Section = events.Section{Name: r.Name, Hash: envfile.Hash(text)}
	if propose.Text, err = s.Vault.Seal(caller.Actor, vault.Manifests, []byte(text)); err != nil {
		return answer, err
	}
	return submit[protocol.Environment](ctx, s, caller, change{protocol.OpEnvPropose, r, true, propose})
}

// ApproveBlock implements protocol.OpEnvApprove.
func (s *Service) ApproveBlock(ctx context.Context, caller Caller, r protocol.ApproveRequest) (protocol.Environment, error) {
	return submit[protocol.Environment](ctx, s, caller, change{op: protocol.OpEnvApprove, request: r, command: environment.Approve(r)})
}

// RemoveBlock implements protocol.OpEnvRemove.
func (s *Service) RemoveBlock(ctx context.Context, caller Caller, r protocol.RemoveBlockRequest) (protocol.Environment, error) {
	return submit[protocol.Environment](ctx, s, caller, change{op: protocol.OpEnvRemove, request: r, command: environment.Remove(r)})
}

// PinEnvironment implements protocol.OpEnvPin.
func (s *Service) PinEnvironment(ctx context.Context, caller Caller, r protocol.PinRequest) (protocol.Environment, error) {
	return submit[protocol.Environment](ctx, s, caller, change{op: protocol.OpEnvPin, request: r, command: environment.Pin(r)})
}

// sealedRecipe is a recipe with its blocks' texts, which are unsealed outside the view.
type sealedRecipe struct {
	environment.Recipe
	texts []events.Sealed
}

func sealedRecipeOf(v *state.View, recipe environment.Recipe) sealedRecipe {
	r := sealedRecipe{Recipe: recipe}
	for _, block := range recipe.Blocks {
		r.texts = append(r.texts, block.Text(v))
	}
	return r
}

func (s *Service) compose(r sealedRecipe) (envfile.Composition, error) {
	blocks := make([]envfile.Section, len(r.Blocks))
	for i, block := range r.Blocks {
		text, err := s.Vault.Unseal(r.texts[i])
		if err != nil {
			return nil, err
		}
		blocks[i] = envfile.Section{Name: block.Name, Text: string(text)}
	}
	return envfile.Compose(r.Base, r.Packages, blocks), nil
}

// Environment implements protocol.OpEnvStatus.
func (s *Service) Environment(ctx context.Context, caller Caller, r protocol.BoxRequest) (described protocol.Environment, _ error) {
	var texts []events.Sealed
	var recipe sealedRecipe
	err := s.Engine.Read(ctx, func(v *state.View) error {
		row, err := box.Reach(v, caller.Actor, r.Box, box.MayShow)
		if err != nil {
			return err
		}
		if described, texts = environment.DescribeWithTexts(v, row.ID); environment.MayRead(v, caller.Actor, row) {
			recipe = sealedRecipeOf(v, environment.Of(v, row.ID).Recipe(v, row))
		} else {
			texts = nil
		}
		return nil
	})
	// The blocks of a box that has ended may have been erased, and the rest can still be told.
	for i, sealed := range texts {
		text, _ := s.Vault.Unseal(sealed)
		described.Blocks[i].Text = string(text)
	}
	if composition, erased := s.compose(recipe); erased == nil && recipe.CanBeBuilt() {
		described.Hash = envfile.Hash(composition.String())
	}
	return described, err
}

// ComposeEnvironment implements protocol.OpEnvCompose.
func (s *Service) ComposeEnvironment(ctx context.Context, caller Caller, r protocol.BoxRequest) (protocol.Composition, error) {
	var recipe sealedRecipe
	answer := protocol.Composition{Compose: 1}
	err := s.Engine.Read(ctx, func(v *state.View) error {
		row, err := box.Reach(v, caller.Actor, r.Box, box.MayShow)
		if err == nil && !environment.MayRead(v, caller.Actor, row) {
			_, err = box.Reach(v, caller.Actor, r.Box, box.MayLogs)
		}
		recipe = sealedRecipeOf(v, environment.Of(v, row.ID).Recipe(v, row))
		return err
	})
	if err != nil || !recipe.CanBeBuilt() {
		return answer, err
	}
	composition, err := s.compose(recipe)
	answer.Overlay = new(composition.String())
	answer.Hash = envfile.Hash(*answer.Overlay)
	return answer, err
}

// PrepareEnvironment implements protocol.OpEnvPrepare. The build goes on if the caller leaves.
func (s *Service) PrepareEnvironment(ctx context.Context, caller Caller, r protocol.PrepareRequest) (protocol.Environment, error) {
	var prepare rules.Command = environment.Prepare{Box: r.Box}
	if r.Unattended {
		prepare = environment.PrepareUnattended{Box: r.Box}
	}
	answer, err := submit[protocol.Environment](ctx, s, caller, change{op: protocol.OpEnvPrepare, request: r, command: prepare})
	if err != nil || !isBuilding(answer) {
		return answer, err
	}
	err = s.Engine.Await(ctx, engine.BoxScope(answer.Box), func(v *state.View) (bool, error) {
		answer = environment.Describe(v, answer.Box)
		build := environment.Of(v, answer.Box).Build
		if build.Error != nil && (!r.Unattended || !build.WaitsForRoom()) {
			return true, rules.ErrorOf(build.Error)
		}
		return build.Ended, nil
	})
	return answer, err
}

func isBuilding(env protocol.Environment) bool {
	return env.Build != nil && env.Build.State == protocol.Building
}

// Rebuild implements protocol.OpEnvRebuild.
func (s *Service) Rebuild(ctx context.Context, caller Caller, r protocol.BoxRequest) (protocol.Environment, error) {
	answer, err := submit[protocol.Environment](ctx, s, caller, change{op: protocol.OpEnvRebuild, request: r, command: environment.Rebuild(r)})
	isPending := func(b protocol.Block) bool {
		return b.Status == protocol.EnvironmentPending || b.Status == protocol.BlockRemoved
	}
	if err != nil || !slices.ContainsFunc(answer.Blocks, isPending) {
		return answer, err
	}
	return s.onceSwapped(ctx, answer)
}

// Rollback implements protocol.OpEnvRollback.
func (s *Service) Rollback(ctx context.Context, caller Caller, r protocol.BoxRequest) (protocol.Environment, error) {
	answer, err := submit[protocol.Environment](ctx, s, caller, change{op: protocol.OpEnvRollback, request: r, command: environment.Rollback(r)})
	if err != nil {
		return answer, err
	}
	return s.onceSwapped(ctx, answer)
}

// onceSwapped holds back an answer until the box runs again, on its new system or its old one.
func (s *Service) onceSwapped(ctx context.Context, answer protocol.Environment) (protocol.Environment, error) {
	err := s.Engine.Await(ctx, engine.BoxScope(answer.Box), func(v *state.View) (bool, error) {
		row, _ := box.Boxes.Get(v, answer.Box)
		env := environment.Of(v, row.ID)
		switch absence := row.Absence(v); {
		case row.Leaving():
			return true, row.EndError()
		case absence != nil:
			return true, absence
		case env.Rebuild || row.Swap != nil || row.Step != 0:
			return false, nil
		case env.RebuildError != nil:
			failure := rules.ErrorOf(env.RebuildError)
			if failure.Code != protocol.CodeBuildFailed { // whose remedy says as much
				failure.Message = "the box keeps the system that it had: " + failure.Message
			}
			return true, failure
		}
		answer = environment.Describe(v, row.ID)
		return true, nil
	})
	return answer, err
}
