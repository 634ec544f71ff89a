package mcpapi

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/workflow"
	"github.com/berthworks/berth/internal/workflowfile"
)

const (
	// groupInput marks the runs that tools may see, as groupLabel does boxes.
	groupInput = "berth-mcp"
	// maxOutputs bounds the outputs of all the steps in one description of a run.
	maxOutputs = 16 << 10
)

const aboutWorkflows = `A workflow is YAML:

inputs: {ref: {default: main}}
boxes:
  ci: {}    # new, and removed with the run; or {from: SNAPSHOT}; or {use: BOX} for one of yours
steps:      # each follows the one above, unless it has needs: [ID, …]
  - id: test
    box: ci
    run: ./test.sh "$REF" "$N"    # sh -e; values reach a script only through env
    env: {REF: "${{ inputs.ref }}", N: "${{ matrix.n }}"}
    matrix: {n: [1, 2]}
    isolate: true                 # each attempt in a fork of the box
    timeout: 10m
    retry: {attempts: 3}
    outputs: {text: "${{ stdout }}"}
  - id: approve
    wait: {signal: approve, timeout: 1d}    # only a person can give it

A step has one of run, copy: {from: "BOX:PATH", to: "BOX:PATH"}, snapshot: {}, fork: NEW, sleep: 5s and wait, and perhaps if and optional. ` +
	`There may also be name, timeout, finally and outputs. Expressions are CEL, over inputs, matrix and steps.ID.outputs.`

// There is no tool for signals, since a model could then approve its own run.
func addWorkflowTools(t toolbox) {
	offer(t, about{"workflow_check", "Check a workflow", reads, manyBoxes,
		"List all the mistakes in a workflow with their lines, and run nothing. workflow_run describes the format."}, (*agent).checkWorkflow)
	offer(t, about{"workflow_run", "Run a workflow", runs, manyBoxes,
		"Start a durable run of steps over boxes, which goes on without this call and through restarts. Follow it with workflow_show. " + aboutWorkflows}, (*agent).runWorkflow)
	offer(t, about{"workflow_show", "Describe a run", reads, manyBoxes,
		"Say how a run and its steps stand, perhaps after waiting for its end. sandbox_output gives the output of a step's exec."}, (*agent).showRun)
	offer(t, about{"workflow_cancel", "Cancel a run", destroys, manyBoxes, "End a run's steps. Its finally still runs."}, (*agent).cancelRun)
}

type workflowInput struct {
	Workflow string `json:"workflow" jsonschema:"The YAML text."`
}

// prepare reads a workflow, and leaves it only the boxes and steps that the other tools have too.
func (a *agent) prepare(ctx context.Context, text string) (workflowfile.File, error) {
	file, err := workflowfile.ParsePlain([]byte(text))
	if err != nil {
		return file, err
	}
	w := &file.Workflow
	problems := slices.Concat(outsideSteps("steps", w.Steps), outsideSteps("finally", w.Finally))
	if w.On != nil {
		problems = append(problems, protocol.Problem{Field: "on", Message: "only a person can register a workflow, whose triggers then start it"})
	}
	if _, taken := w.Inputs[groupInput]; taken {
		problems = append(problems, protocol.Problem{Field: "inputs." + groupInput, Message: "is berth's own; choose another name"})
	}
	for _, name := range slices.Sorted(maps.Keys(w.Boxes)) {
		if w.Boxes[name], err = a.workflowBox(ctx, w.Boxes[name]); err == nil {
			continue
		}
		refusal, coded := errors.AsType[*protocol.Error](err)
		if !coded {
			return file, err
		}
		problems = append(problems, protocol.Problem{Field: "boxes." + name, Message: refusal.Message + "; " + refusal.Remedy})
	}
	if len(problems) > 0 {
		refusal := protocol.Errorf(protocol.CodeWorkflowInvalid, "correct it, or ask a person to run it with `berth workflow run`", "the workflow asks for what these tools do not have")
		refusal.Problems = file.Locate(problems)
		return file, refusal
	}
	return file, nil
}

// workflowBox pins a box that is used to its id, so that no expression and no later name can mean another.
func (a *agent) workflowBox(ctx context.Context, box protocol.WorkflowBox) (protocol.WorkflowBox, error) {
	if box.Boot == nil {
		used, err := a.enter(ctx, box.Use)
		return protocol.WorkflowBox{Use: used.ID}, err
	}
	boot, err := a.newBox(ctx, box.Boot.From)
	return protocol.WorkflowBox{Boot: &boot}, err
}

// outsideSteps finds those that would reach devices, workers, the log or other workflows. It names the kinds that do
// not, so that a new one is refused.
func outsideSteps(list string, steps []events.Step) (problems []protocol.Problem) {
	for i, step := range steps {
		kind := workflow.KindOf(&step)
		if step.Snapshot != nil && step.Snapshot.Name != "" {
			problems = append(problems, protocol.Problem{
				Field:   fmt.Sprintf("%s.%d.%s", list, i, kind),
				Message: "has a name, which only a person can give, since it is the whole server's and never expires; leave it out",
			})
		}
		if !slices.Contains([]string{"run", "copy", "snapshot", "fork", "sleep"}, kind) && (step.Wait == nil || step.Wait.Event != "") {
			problems = append(problems, protocol.Problem{
				Field:   fmt.Sprintf("%s.%d.%s", list, i, kind),
				Message: "reaches beyond the run's boxes; these tools have run, copy, snapshot, fork, sleep and a wait for a signal",
			})
		}
	}
	return problems
}

type verdict struct {
	Valid    bool               `json:"valid"`
	Problems []protocol.Problem `json:"problems,omitempty"`
	Warnings []protocol.Problem `json:"warnings,omitempty"`
}

func (a *agent) checkWorkflow(ctx context.Context, in workflowInput) (verdict, error) {
	file, err := a.prepare(ctx, in.Workflow)
	if protocol.CodeOf(err) == protocol.CodeWorkflowInvalid {
		return verdict{false, a.coded(err).Problems, file.Warnings}, nil
	}
	return verdict{Valid: true, Warnings: file.Warnings}, err
}

type runInput struct {
	workflowInput
	Inputs      map[string]any `json:"inputs,omitempty"`
	WaitSeconds int64          `json:"waitSeconds,omitzero" jsonschema:"Wait up to so long for it to end."`
}

func (a *agent) runWorkflow(ctx context.Context, in runInput) (runView, error) {
	wait, err := seconds("waitSeconds", in.WaitSeconds, maxWait)
	if err != nil {
		return runView{}, err
	} else if _, given := in.Inputs[groupInput]; given {
		return runView{}, protocol.Invalid("inputs."+groupInput, "leave it out", "is berth's own")
	}
	file, err := a.prepare(ctx, in.Workflow)
	if err != nil {
		return runView{}, err
	}
	inputs := map[string]events.Input{groupInput: {Default: a.group()}}
	maps.Copy(inputs, file.Workflow.Inputs)
	file.Workflow.Inputs = inputs
	run, err := a.service.StartRun(ctx, a.caller, protocol.StartRunRequest{Workflow: &file.Workflow, Inputs: in.Inputs})
	if err != nil {
		return runView{}, err
	}
	return a.awaitRun(ctx, protocol.RunQuery{Run: run.ID}, wait)
}

type runTarget struct {
	Run string `json:"run" jsonschema:"The run's id."`
}

func (a *agent) reachRun(ctx context.Context, ref string) (id string, _ error) {
	run, err := a.service.Run(ctx, a.caller, protocol.RunQuery{Run: ref})
	var inputs map[string]any
	_ = json.Unmarshal(run.Inputs, &inputs) // a run without any is none of the tools'
	if protocol.CodeOf(err) == protocol.CodeRunNotFound || err == nil && (run.Owner != a.caller.Actor || inputs[groupInput] != a.group()) {
		err = protocol.Errorf(protocol.CodeRunNotFound, "give the run of an answer of workflow_run", "no run of these tools has the id %.70q", ref)
	}
	return run.ID, err
}

type showRunInput struct {
	runTarget
	Step        string `json:"step,omitempty" jsonschema:"Give only this step, with the items of its matrix."`
	Offset      uint32 `json:"offset,omitzero" jsonschema:"How many of those items to pass over."`
	WaitSeconds int64  `json:"waitSeconds,omitzero" jsonschema:"Wait up to so long for the run to end."`
}

func (a *agent) showRun(ctx context.Context, in showRunInput) (runView, error) {
	wait, err := seconds("waitSeconds", in.WaitSeconds, maxWait)
	if err != nil {
		return runView{}, err
	}
	id, err := a.reachRun(ctx, in.Run)
	if err != nil {
		return runView{}, err
	}
	return a.awaitRun(ctx, protocol.RunQuery{Run: id, Step: in.Step, From: int(in.Offset) + 1}, wait)
}

func (a *agent) cancelRun(ctx context.Context, in runTarget) (runView, error) {
	id, err := a.reachRun(ctx, in.Run)
	if err != nil {
		return runView{}, err
	}
	run, err := a.service.CancelRun(ctx, a.caller, protocol.CancelRunRequest{Run: id})
	return viewOf(run, false), err
}

func (a *agent) awaitRun(ctx context.Context, r protocol.RunQuery, wait time.Duration) (runView, error) {
	if err := within(ctx, wait, func(ctx context.Context) error {
		_, err := a.service.Run(ctx, a.caller, protocol.RunQuery{Run: r.Run, Wait: true})
		return err
	}); err != nil {
		return runView{}, err
	}
	run, err := a.service.Run(ctx, a.caller, r)
	return viewOf(run, r.Step != ""), err
}

type runView struct {
	Run     string            `json:"run"`
	State   events.RunState   `json:"state"`
	Error   string            `json:"error,omitempty"`
	Outputs map[string]any    `json:"outputs,omitempty"`
	Boxes   map[string]string `json:"boxes,omitempty" jsonschema:"Their ids, by the workflow's names."`
	Steps   []stepView        `json:"steps"`
	Items   []stepView        `json:"items,omitempty" jsonschema:"Of the matrix of the one step that was asked for."`
	Note    string            `json:"note,omitempty"`
}

type stepView struct {
	ID        string          `json:"id"`
	Matrix    map[string]any  `json:"matrix,omitempty"`
	State     events.RunState `json:"state"`
	WaitsFor  string          `json:"waitsFor,omitempty"`
	Exec      string          `json:"exec,omitempty" jsonschema:"Its latest command, for sandbox_output."`
	Outputs   map[string]any  `json:"outputs,omitempty"`
	Error     string          `json:"error,omitempty"`
	Count     int             `json:"count,omitzero" jsonschema:"Of the items of its matrix, which workflow_show gives for this step."`
	Succeeded int             `json:"succeeded,omitzero"`
	Failed    int             `json:"failed,omitzero"`
}

func viewOf(run protocol.Run, withItems bool) runView {
	var n notes
	room, cut := maxOutputs, 0
	fitting := func(values []byte) (decoded map[string]any) {
		if len(values) > room {
			cut += len(values)
			return nil
		}
		room -= len(values)
		_ = json.Unmarshal(values, &decoded) // there may be none
		return decoded
	}
	view := func(s protocol.RunStep) stepView {
		if signal, waits := strings.CutPrefix(s.WaitsFor, "signal "); waits && s.Item == 0 {
			n.addf("Step %s waits for a person, who can run `berth workflow signal %s %s`.", s.ID, run.ID, signal)
		}
		return stepView{s.ID, fitting(s.Matrix), s.State, s.WaitsFor, s.Exec, fitting(s.Outputs), wordsOf(s.Error), s.Count, s.Succeeded, s.Failed}
	}
	out := runView{Run: run.ID, State: run.State, Error: wordsOf(run.Error), Outputs: fitting(run.Outputs), Boxes: run.Boxes}
	for _, step := range run.Steps {
		if out.Steps = append(out.Steps, view(step)); !withItems {
			continue
		}
		items := step.Items[:min(len(step.Items), maxListed)]
		for _, item := range items {
			out.Items = append(out.Items, view(item))
		}
		if len(items) > 0 && items[len(items)-1].Item < step.Count {
			n.addf("Cut: the step has %d items. Call again with offset %d for more.", step.Count, items[len(items)-1].Item)
		}
	}
	if cut > 0 {
		n.addf("Cut: %d bytes of outputs are left out. Ask for one step, or read its exec with sandbox_output.", cut)
	}
	out.Note = n.String()
	return out
}

func wordsOf(err *protocol.Error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
