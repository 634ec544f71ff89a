package service

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/expr"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/rules/workflow"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/vault"
	"github.com/berthworks/berth/internal/workflowfile"
)

func workflowOps() []Op {
	return []Op{
		define(protocol.OpWorkflowAdd, Command, Members, (*Service).AddWorkflow, "Register a workflow under its name, and start its triggers"),
		define(protocol.OpWorkflowList, Query, Readers, (*Service).ListWorkflows, "List registered workflows"),
		define(protocol.OpWorkflowRemove, Command, Members, (*Service).RemoveWorkflow, "End a workflow's registration; its runs go on"),
		define(protocol.OpRunStart, Command, Members, (*Service).StartRun, "Start a run of a workflow"),
		define(protocol.OpRunGet, Query, Readers, (*Service).Run, "Describe a run, perhaps once it has changed or ended"),
		define(protocol.OpRunList, Query, Readers, (*Service).ListRuns, "List runs"),
		define(protocol.OpRunSignal, Command, Members, (*Service).SignalRun, "Give a run a signal, which is kept until a step waits for it"),
		define(protocol.OpRunCancel, Command, Members, (*Service).CancelRun, "End a run's steps"),
		define(protocol.OpRunRetry, Command, Members, (*Service).RetryRun, "Have a run go on from the steps that did not succeed"),
		define(protocol.OpTaskPoll, Control, Members, (*Service).PollTasks, "Report on tasks, and take more"),
	}
}

// privatePart is what of a workflow is sealed.
type privatePart struct {
	Boots   map[string]protocol.BootRequest `json:"boots,omitempty"`
	Scripts map[string]script               `json:"scripts,omitempty"`
}

type script struct {
	Run string            `json:"run"`
	Env map[string]string `json:"env,omitempty"`
	Cwd string            `json:"cwd,omitempty"`
}

func (p *privatePart) takeScripts(steps []events.Step) []events.Step {
	steps = slices.Clone(steps)
	for i, step := range steps {
		if step.Run != "" {
			p.Scripts[step.ID] = script{step.Run, step.Env, step.Cwd}
			steps[i].Run, steps[i].Env, steps[i].Cwd = "sealed", nil, ""
		}
	}
	return steps
}

// define checks and seals a workflow. One with nothing private gets the same id each time, and so is stored once.
func (s *Service) define(ctx context.Context, caller Caller, w protocol.Workflow) (define workflow.Define, _ error) {
	if problems := workflowfile.Check(w); len(problems) > 0 {
		refusal := protocol.Errorf(protocol.CodeWorkflowInvalid, "`berth workflow check FILE` gives each problem's line", "%s", strings.TrimPrefix(problems[0].Field+": "+problems[0].Message, ": "))
		refusal.Problems = problems
		return define, refusal
	}
	private := privatePart{Boots: map[string]protocol.BootRequest{}, Scripts: map[string]script{}}
	define.Workflow, define.Node, define.Boxes = w.Workflow, s.Via(ctx), map[string]string{}
	define.Workflow.Steps, define.Workflow.Finally = private.takeScripts(w.Steps), private.takeScripts(w.Finally)
	for _, name := range slices.Sorted(maps.Keys(w.Boxes)) {
		boot := w.Boxes[name].Boot
		if define.Boxes[name] = w.Boxes[name].Use; boot == nil {
			continue
		}
		if _, _, err := s.checkBoot(*boot); err != nil {
			refusal := *Coded(err)
			refusal.Message = "box " + name + ": " + refusal.Message
			return define, &refusal
		}
		if private.Boots[name] = *boot; boot.Upload != "" && !slices.Contains(define.Uploads, boot.Upload) {
			define.Uploads = append(define.Uploads, boot.Upload)
		}
	}
	if len(private.Boots)+len(private.Scripts) > 0 {
		sealed, err := s.Vault.SealJSON(caller.Actor, vault.Commands, private)
		define.ID, define.Private = ident.New(), &sealed
		return define, err
	}
	encoded, err := Encode(define.WorkflowDefined)
	sum := sha256.Sum256(append(encoded, caller.Actor...))
	define.ID = hex.EncodeToString(sum[:16])
	return define, err
}

// asRepeated returns a workflow as a repeat of its request would give it, which uploads its folders again.
func asRepeated(w protocol.Workflow) *protocol.Workflow {
	w.Boxes = maps.Clone(w.Boxes)
	for name, box := range w.Boxes {
		if box.Boot != nil && box.Boot.Upload != "" {
			boot := *box.Boot
			boot.Upload = "any"
			w.Boxes[name] = protocol.WorkflowBox{Boot: &boot}
		}
	}
	return &w
}

// AddWorkflow implements protocol.OpWorkflowAdd.
func (s *Service) AddWorkflow(ctx context.Context, caller Caller, w protocol.Workflow) (protocol.RegisteredWorkflow, error) {
	define, err := s.define(ctx, caller, w)
	if err != nil {
		return protocol.RegisteredWorkflow{}, err
	}
	return submit[protocol.RegisteredWorkflow](ctx, s, caller, change{op: protocol.OpWorkflowAdd, request: asRepeated(w), private: define.Private != nil, command: workflow.Register(define)})
}

// ListWorkflows implements protocol.OpWorkflowList.
func (s *Service) ListWorkflows(ctx context.Context, caller Caller, _ protocol.Empty) (list protocol.RegisteredWorkflows, err error) {
	err = s.Engine.Read(ctx, func(v *state.View) error {
		list.Workflows = workflow.Registered(v, caller.Actor)
		return nil
	})
	return list, err
}

// RemoveWorkflow implements protocol.OpWorkflowRemove.
func (s *Service) RemoveWorkflow(ctx context.Context, caller Caller, r protocol.WorkflowRequest) (protocol.RegisteredWorkflow, error) {
	return submit[protocol.RegisteredWorkflow](ctx, s, caller, change{op: protocol.OpWorkflowRemove, request: r, command: workflow.Unregister(r)})
}

// StartRun implements protocol.OpRunStart.
func (s *Service) StartRun(ctx context.Context, caller Caller, r protocol.StartRunRequest) (protocol.Run, error) {
	start, c := workflow.Start{ID: ident.New(), Name: r.Name, Inputs: r.Inputs}, change{op: protocol.OpRunStart}
	if (r.Workflow == nil) == (r.Name == "") {
		return protocol.Run{}, protocol.Invalid("workflow", "give a definition, or else the name of one that is registered", "or else the field name is needed, and not both")
	} else if r.Workflow != nil {
		define, err := s.define(ctx, caller, *r.Workflow)
		if err != nil {
			return protocol.Run{}, err
		}
		start.Define, c.private, r.Workflow = &define, define.Private != nil, asRepeated(*r.Workflow)
	}
	wait := r.Wait
	r.Wait = false // which a repeat may choose anew
	c.request, c.command = r, start
	return s.changeRun(ctx, caller, c, wait)
}

func (s *Service) changeRun(ctx context.Context, caller Caller, c change, wait bool) (protocol.Run, error) {
	id, err := submit[string](ctx, s, caller, c)
	if err != nil {
		return protocol.Run{}, err
	}
	return s.awaitRun(ctx, protocol.RunQuery{Run: id, Wait: wait})
}

func (s *Service) awaitRun(ctx context.Context, r protocol.RunQuery) (described protocol.Run, err error) {
	awaited := engine.AnyType
	if r.Wait {
		awaited = (*events.RunFinished)(nil).EventType()
	}
	err = s.Engine.AwaitGlance(ctx, workflow.Subject(r.Run), awaited, func(v *state.View) (_ bool, err error) {
		run, _ := workflow.Runs.Get(v, r.Run)
		if run.Result == nil && (r.Wait || run.Latest.Position <= r.After) {
			return false, nil
		}
		described, err = run.Describe(v, r)
		return true, err
	})
	return described, err
}

// Run implements protocol.OpRunGet.
func (s *Service) Run(ctx context.Context, caller Caller, r protocol.RunQuery) (protocol.Run, error) {
	if err := s.Engine.Read(ctx, func(v *state.View) error {
		run, err := workflow.Reach(v, caller.Actor, r.Run)
		r.Run = run.ID
		return err
	}); err != nil {
		return protocol.Run{}, err
	}
	return s.awaitRun(ctx, r)
}

// ListRuns implements protocol.OpRunList.
func (s *Service) ListRuns(ctx context.Context, caller Caller, r protocol.RunListRequest) (page protocol.RunPage, err error) {
	err = s.Engine.Read(ctx, func(v *state.View) error {
		page = workflow.List(v, caller.Actor, r)
		return nil
	})
	return page, err
}

// SignalRun implements protocol.OpRunSignal.
func (s *Service) SignalRun(ctx context.Context, caller Caller, r protocol.SignalRequest) (_ protocol.Run, err error) {
	if r.Data, err = expr.Normal(r.Data); err != nil {
		return protocol.Run{}, protocol.Invalid("data", "put large content in a box, and give its path", "cannot be stored: %v", err)
	}
	return s.changeRun(ctx, caller, change{op: protocol.OpRunSignal, request: r, command: workflow.Signal(r)}, false)
}

// CancelRun implements protocol.OpRunCancel.
func (s *Service) CancelRun(ctx context.Context, caller Caller, r protocol.CancelRunRequest) (protocol.Run, error) {
	return s.changeRun(ctx, caller, change{op: protocol.OpRunCancel, request: r, command: workflow.Cancel(r)}, false)
}

// RetryRun implements protocol.OpRunRetry.
func (s *Service) RetryRun(ctx context.Context, caller Caller, r protocol.RunRequest) (protocol.Run, error) {
	return s.changeRun(ctx, caller, change{op: protocol.OpRunRetry, request: r, command: workflow.Retry(r)}, false)
}

func (s *Service) openArtifact(ctx context.Context, actor, ref, name string) (artifact events.Artifact, content io.ReadCloser, err error) {
	err = s.Engine.Read(ctx, func(v *state.View) error {
		run, err := workflow.Reach(v, actor, ref)
		var kept bool
		if artifact, kept = workflow.Artifacts.Get(v, run.ID+"/"+name); err == nil && !kept {
			return protocol.Errorf(protocol.CodeFileNotFound, "`berth workflow show` lists them", "run %s has no artifact named %.70q", run.ID, name)
		}
		return err
	})
	if err == nil {
		content, err = s.Vault.UnsealStream(artifact.Content)
	}
	return artifact, content, err
}

// WriteArtifact writes a file that a run has kept, or a folder as a tar archive.
func (s *Service) WriteArtifact(ctx context.Context, caller Caller, run, name string, to io.Writer) error {
	_, content, err := s.openArtifact(ctx, caller.Actor, run, name)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(to, content)
	return err
}
