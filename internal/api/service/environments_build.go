package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/envfile"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/environment"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/vault"
)

const (
	// builderLabel marks a builder with the id of the box that it builds for.
	builderLabel     = "builds-for"
	buildStepTimeout = time.Hour
)

// performForEnvironment attempts one of the actions of environments.
func (s *Service) performForEnvironment(ctx context.Context, brief any) rules.Outcome {
	var outcome rules.Outcome
	var err error
	if image, deletes := brief.(environment.Deletion); deletes {
		if err = s.Boxes.DeleteBuilt(ctx, image.Node, image.Provider, image.Image); err != nil {
			outcome.Err, outcome.Retryable = Coded(err), true // a box that has just ended may still have it
		}
		return outcome
	}
	w := buildWork{Service: s, job: brief.(environment.Job)}
	if outcome.Result, err = w.do(ctx); err != nil {
		passing := []protocol.Code{protocol.CodeUnavailable, protocol.CodeOverloaded, protocol.CodeNodeSilent}
		// A commit that was cut off may have made an image, which only another try can learn the name of.
		unsure := w.build.Committing && Coded(err).Code == protocol.CodeProviderFailed
		return rules.Outcome{Err: Coded(err), Retryable: unsure || slices.Contains(passing, Coded(err).Code)}
	}
	return outcome
}

// buildWork is one attempt at a build. It gives commands as the box's owner, and after a crash it finds in the rows what
// an earlier attempt had set going.
type buildWork struct {
	*Service
	job    environment.Job
	build  environment.Build
	origin box.Box
	owner  Caller
	steps  int // that this attempt has come past
}

func (w *buildWork) do(ctx context.Context) (events.Payload, error) {
	var recipe sealedRecipe
	var builder box.Box
	err := w.Engine.ReadLocal(ctx, func(v *state.View) (err error) {
		w.build, err = w.job.Find(v)
		w.origin, _ = box.Boxes.Get(v, w.job.Box)
		builder, _ = box.Boxes.Get(v, w.build.Builder)
		who := access.Of(v, w.origin.Owner)
		recipe, w.owner = sealedRecipeOf(v, w.build.Recipe), Caller{Session: &Session{Actor: w.origin.Owner, Role: who.Role, ended: ctx}}
		return err
	})
	if err == nil && !w.build.Committing {
		builder, err = w.runSteps(ctx, recipe)
	}
	if err != nil {
		return nil, err
	}
	image, err := w.Boxes.Commit(ctx, builder)
	crashpoint.Reach("build.committed")
	return &events.EnvironmentBuilt{Image: image}, err
}

func (w *buildWork) advance(ctx context.Context, record events.Payload, command rules.Command) error {
	advance := environment.Advance{Job: w.job, Record: record, Step: w.steps, Command: command}
	if _, err := engine.Do[any](ctx, w.Engine, engine.Request{Actor: w.owner.Actor, Command: advance}); err != nil {
		return err
	}
	crashpoint.Reach("build.advanced")
	return w.Engine.ReadLocal(ctx, func(v *state.View) (err error) {
		w.build, err = w.job.Find(v)
		return err
	})
}

// runSteps returns the builder once it is asleep, and the ledger knows that it is being committed.
func (w *buildWork) runSteps(ctx context.Context, recipe sealedRecipe) (builder box.Box, _ error) {
	composition, err := w.compose(recipe)
	if err == nil {
		err = w.bootBuilder(ctx, composition)
	}
	if err != nil {
		return builder, err
	}
	env, err := composition.Run(func(step envfile.Step) ([]byte, error) { return w.runStep(ctx, step) })
	if err != nil {
		return builder, err
	}
	if _, err := power(protocol.OpBoxSleep, events.PowerAsleep)(w.Service, ctx, w.owner, protocol.BoxRequest{Box: w.build.Builder}); err != nil {
		return builder, err
	}
	commit := &events.EnvironmentCommitStarted{}
	if len(env) > 0 {
		sealed, err := w.Vault.SealJSON(w.owner.Actor, vault.Manifests, env)
		if commit.Env = &sealed; err != nil {
			return builder, err
		}
	}
	if err := w.advance(ctx, commit, nil); err != nil {
		return builder, err
	}
	row, err := w.awaitSettled(ctx, w.build.Builder, func(seenBox) bool { return true })
	return row.Box, err
}

// bootBuilder gives the builder none of its origin's variables, secrets, mounts and files, which could end up in the image.
func (w *buildWork) bootBuilder(ctx context.Context, composition envfile.Composition) error {
	if w.build.Builder == "" {
		from := w.origin.Spec
		boot, err := w.prepareBoot(w.owner, from.Node, protocol.BootRequest{
			Provider: from.Provider, Node: from.Node, Image: w.build.Base, CPUs: from.CPUs, MemoryMB: from.MemoryMB, EgressIP: from.EgressIP,
			Labels: map[string]string{builderLabel: w.origin.ID},
		})
		if boot.Manifest = from.Manifest; err == nil { // for the provider's config, such as a runtime
			err = w.advance(ctx, &events.EnvironmentComposed{Hash: envfile.Hash(composition.String()), Sections: composition.Hashes(), Builder: boot.ID}, boot)
		}
		if err != nil {
			return err
		}
	}
	return w.awaitBooted(ctx, w.build.Builder)
}

func (w *buildWork) runStep(ctx context.Context, step envfile.Step) ([]byte, error) {
	if w.steps == len(w.build.Steps) {
		r := protocol.ExecRequest{Box: w.build.Builder, Args: step.Args, Env: step.Env, Cwd: step.Dir, TimeoutMs: buildStepTimeout.Milliseconds()}
		start := box.StartExec{ID: ident.New(), Box: r.Box}
		var err error
		if start.Request, err = w.admitExec(ctx, w.owner, r); err == nil {
			err = w.advance(ctx, &events.EnvironmentStepStarted{Exec: start.ID, Section: step.Section, Line: step.Line}, start)
		}
		if err != nil {
			return nil, err
		}
	}
	row, err := w.awaitExec(ctx, w.build.Steps[w.steps].Exec)
	if w.steps++; err != nil {
		return nil, err
	}
	if failure := failureOfExec(row.Describe(), "", ""); failure != nil {
		remedy := fmt.Sprintf("the box is as it was; `berth env logs %s` shows the build's output, and `berth egress log %s` any host that it was denied",
			cmp.Or(w.origin.Spec.Name, w.origin.ID), w.build.Builder)
		return nil, protocol.Errorf(protocol.CodeBuildFailed, remedy, "line %d of block %s failed: %s", step.Line, step.Section, failure.Message)
	} else if !step.Reads {
		return nil, nil
	}
	stdout, err := w.Vault.Captured(row.Result.Stdout)
	return stdout.Data, err
}
