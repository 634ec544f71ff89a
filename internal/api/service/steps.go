package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/expr"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/environment"
	"github.com/berthworks/berth/internal/rules/workflow"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/workers"
)

// passing are the refusals that a step waits out, without using up an attempt.
var passing = []protocol.Code{protocol.CodeUnavailable, protocol.CodeOverloaded, protocol.CodeCapacity, protocol.CodeDiskFull, protocol.CodeDeviceUnreachable}

// Steps is a workers.Performer that does the steps of workflows and builds, and leaves all else to another. It is here, and
// not with the workers, since a step only gives the commands that its owner could.
type Steps struct {
	workers.Performer
	Service *Service
	// Ready is closed once the Service can be used.
	Ready chan struct{}
}

// Settled implements workers.Performer.
func (s *Steps) Settled(ctx context.Context, claim rules.Claim, outcome rules.Outcome) {
	if claim.Action.Set != workflow.Name && claim.Action.Set != environment.Name {
		s.Performer.Settled(ctx, claim, outcome)
	}
}

// Perform implements workers.Performer. After a crash, it finds in the rows what an earlier try had set going.
func (s *Steps) Perform(ctx context.Context, claim rules.Claim) rules.Outcome {
	if claim.Action.Set == environment.Name {
		select {
		case <-s.Ready:
			return s.Service.performForEnvironment(ctx, claim.Brief)
		case <-ctx.Done():
			return rules.Outcome{Err: Coded(ctx.Err()), Retryable: true}
		}
	}
	job, isStep := claim.Brief.(workflow.Job)
	if !isStep {
		return s.Performer.Perform(ctx, claim)
	}
	ending, err := events.StepFinished{State: events.RunSucceeded}, error(nil)
	select {
	case <-s.Ready:
		err = (&stepWork{Service: s.Service, job: job, ending: &ending}).do(ctx)
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err == nil {
		return rules.Outcome{Result: &ending}
	}
	_, crowded := errors.AsType[crowdedOut](err)
	return rules.Outcome{Err: Coded(err), Retryable: crowded || slices.Contains(passing, Coded(err).Code)}
}

// crowdedOut is a limit of what can be under way at once.
type crowdedOut struct{ error }

func (c crowdedOut) Unwrap() error { return c.error }

// stepWork is one try at an attempt.
type stepWork struct {
	*Service
	workflow.Place
	job    workflow.Job
	owner  Caller
	ending *events.StepFinished
}

func (w *stepWork) look(ctx context.Context, also func(*state.View) error) error {
	return w.Engine.ReadLocal(ctx, func(v *state.View) (err error) {
		if w.Place, err = w.job.Find(v); err == nil && also != nil {
			err = also(v)
		}
		return err
	})
}

func (w *stepWork) give(ctx context.Context, command rules.Command) error {
	_, err := engine.Do[any](ctx, w.Engine, engine.Request{Actor: w.owner.Actor, Command: command})
	crashpoint.Reach("step.launched")
	if protocol.CodeOf(err) == protocol.CodeLimitReached {
		return crowdedOut{err}
	} else if err != nil {
		return err
	}
	return w.look(ctx, nil)
}

// evaluate calls use with the step's scope.
func (w *stepWork) evaluate(ctx context.Context, use func(expr.Scope) error) error {
	return w.look(ctx, func(v *state.View) error {
		if err := use(w.Scope(v)); err != nil {
			return workflow.BadExpression(err)
		}
		return nil
	})
}

// render replaces templates by their texts.
func (w *stepWork) render(ctx context.Context, templates ...*string) error {
	return w.evaluate(ctx, func(scope expr.Scope) (err error) {
		for i := 0; i < len(templates) && err == nil; i++ {
			*templates[i], err = expr.Text(*templates[i], scope)
		}
		return err
	})
}

func (w *stepWork) output(outputs map[string]any) (err error) {
	w.ending.Outputs, err = expr.Encode(outputs)
	return err
}

func (w *stepWork) do(ctx context.Context) error {
	err := w.look(ctx, func(v *state.View) error {
		who := access.Of(v, w.Place.Run.Owner)
		if w.owner = (Caller{Session: &Session{Actor: who.Name, Role: who.Role, ended: ctx}}); !slices.Contains(Members, who.Role) {
			return protocol.Errorf(protocol.CodeForbidden, "give them a new one, and retry the run", "the run's owner, %s, has no token of a member", who.Name)
		}
		return nil
	})
	var in string
	if err == nil && w.Step.Box != "" && w.Attempt.Launched.Exec == "" {
		in, err = w.needBox(ctx, w.Step.Box)
	}
	if err != nil {
		return err
	}
	return map[string]func(context.Context, string) error{
		workflow.KindRun: w.runScript, workflow.KindCopy: w.copy, workflow.KindSnapshot: w.keepSnapshot, workflow.KindFork: w.fork,
		workflow.KindHold: w.hold, workflow.KindDevice: w.commandDevice, workflow.KindPublish: w.publish,
	}[workflow.KindOf(w.Step)](ctx, in)
}

func (w *stepWork) private() (part privatePart, err error) {
	return part, w.Vault.UnsealJSON(w.Definition.Private, &part)
}

func (w *stepWork) runScript(ctx context.Context, in string) error {
	if w.Attempt.Launched.Exec == "" {
		if err := w.launchScript(ctx, in); err != nil {
			return err
		}
	}
	row, err := w.awaitExec(ctx, w.Attempt.Launched.Exec)
	if err != nil {
		return err
	}
	if failure := failureOfExec(row.Describe(), w.Place.Run.ID, w.Ref.Step); failure != nil {
		w.ending.State, w.ending.Error = events.RunFailed, rules.FailureOf(failure)
		return nil
	} else if len(w.Step.Outputs) == 0 {
		return nil
	}
	return w.evaluate(ctx, func(scope expr.Scope) (err error) {
		scope = workflow.With(scope, "exitCode", func() (any, error) { return 0, nil })
		w.ending.Outputs, err = expr.JSON(w.Step.Outputs, workflow.With(scope, "stdout", func() (any, error) {
			stdout, err := w.Vault.Captured(row.Result.Stdout)
			if err == nil && int64(len(stdout.Data)) < stdout.Size {
				err = errors.New("the command printed more than the MiB that is kept")
			}
			return string(stdout.Data), err
		}))
		return err
	})
}

func failureOfExec(exec protocol.Exec, run, step string) *protocol.Error {
	remedy := "`berth workflow logs " + run + " " + step + "` shows its output"
	switch {
	case exec.Error != nil:
		return exec.Error
	case exec.TimedOut:
		return protocol.Errorf(protocol.CodeTimedOut, remedy, "its command had not ended at its time-out")
	case exec.OutOfMemory:
		return protocol.Errorf(protocol.CodeOutOfMemory, remedy, "its command ran out of memory")
	case exec.ExitCode == nil:
		return protocol.Errorf(protocol.CodeStepFailed, remedy, "its command was ended by signal %d", exec.Signal)
	case *exec.ExitCode != 0:
		return protocol.Errorf(protocol.CodeStepFailed, remedy, "its command exited with status %d", *exec.ExitCode)
	}
	return nil
}

func (w *stepWork) launchScript(ctx context.Context, in string) error {
	private, err := w.private()
	if err != nil {
		return err
	}
	script := private.Scripts[w.Ref.Step]
	r := protocol.ExecRequest{Args: []string{"sh", "-ec", script.Run}, Cwd: script.Cwd, TimeoutMs: w.Step.TimeoutMs}
	r.Env = []string{"BERTH_RUN=" + w.Place.Run.ID, "BERTH_STEP=" + w.Ref.Step, "BERTH_ATTEMPT=" + strconv.Itoa(w.Attempt.Number)}
	for _, name := range slices.Sorted(maps.Keys(script.Env)) {
		value := script.Env[name]
		err = cmp.Or(err, w.render(ctx, &value))
		r.Env = append(r.Env, name+"="+value)
	}
	if err = cmp.Or(err, w.render(ctx, &r.Cwd)); err == nil && w.Step.Isolate {
		in, err = w.isolate(ctx, in)
	}
	if r.Box = in; err != nil {
		return err
	}
	requested, err := w.admitExec(ctx, w.owner, r)
	if err != nil {
		return err
	}
	id := ident.New()
	return w.give(ctx, workflow.Launch{Job: w.job, Record: events.StepLaunched{Exec: id}, Command: box.StartExec{ID: id, Box: in, Request: requested}})
}

func (w *stepWork) hold(ctx context.Context, in string) error {
	err := w.give(ctx, workflow.Launch{Job: w.job, Command: w.Place.Run.SyncHold(in, w.Step.Hold == "lift")})
	if err != nil || w.Step.Hold == "lift" {
		return err
	}
	// The hold stands, so this only waits for the devices.
	_, err = w.HoldSync(ctx, w.owner, w.Place.Run.SyncHold(in, false).HoldSyncRequest)
	return err
}

// name tells an attempt from all others.
func (w *stepWork) name() string { return fmt.Sprint(w.Place.Run.ID, "-", w.job.Position) }

func (w *stepWork) commandDevice(ctx context.Context, in string) error {
	asked := *w.Step.Device
	if err := w.render(ctx, &asked.Device, &asked.LocalDir); err != nil {
		return err
	}
	r := protocol.DeviceCommandRequest{Device: asked.Device, Command: asked.Command, Mode: asked.Mode}
	if in != "" {
		r.Box = &in
	}
	if asked.Port != 0 {
		r.Port = &asked.Port
	}
	if asked.LocalDir != "" {
		r.LocalDir = &asked.LocalDir
	}
	reply, err := w.CommandDevice(ctx, Caller{Session: w.owner.Session, RequestKey: "run-" + w.name()}, r)
	if err == nil && !reply.OK {
		err = failureOfReply(reply)
	}
	return cmp.Or(err, w.output(map[string]any{"message": reply.Message}))
}

func (w *stepWork) publish(ctx context.Context, in string) error {
	r := protocol.PublishRequest{Type: w.Step.Publish.Type, Box: in, ID: w.name(), Source: workflow.SourcePrefix + w.Place.Run.ID}
	err := w.evaluate(ctx, func(scope expr.Scope) (err error) {
		r.Data, err = expr.JSON(w.Step.Publish.Data, scope)
		return err
	})
	if err != nil {
		return err
	}
	published, err := w.Publish(ctx, w.owner, r)
	crashpoint.Reach("step.published")
	return cmp.Or(err, w.output(map[string]any{"position": published.Position}))
}
