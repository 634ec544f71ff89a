package protocol

import (
	"encoding/json"
	"time"

	"github.com/berthworks/berth/events"
)

// The names of the operations on workflows and their runs.
const (
	OpWorkflowAdd    = "workflow.add"
	OpWorkflowList   = "workflow.list"
	OpWorkflowRemove = "workflow.remove"
	OpRunStart       = "run.start"
	OpRunGet         = "run.get"
	OpRunList        = "run.list"
	OpRunSignal      = "run.signal"
	OpRunCancel      = "run.cancel"
	OpRunRetry       = "run.retry"
)

// RouteArtifact gives an artifact of a run: a file, or a folder as a tar archive.
const RouteArtifact = "/v1/artifact"

// Codes about workflows.
const (
	CodeWorkflowInvalid  Code = "workflow_invalid"
	CodeWorkflowNotFound Code = "workflow_not_found"
	CodeRunNotFound      Code = "run_not_found"
	CodeRunEnded         Code = "run_ended"
	CodeExpressionFailed Code = "expression_failed"
	CodeStepFailed       Code = "step_failed"
)

// Workflow is a whole definition.
type Workflow struct {
	events.Workflow
	Boxes map[string]WorkflowBox `json:"boxes,omitempty" doc:"By the names that steps use. Each is booted when a step first needs it."`
}

// WorkflowBox has one of boot and use.
type WorkflowBox struct {
	Boot *BootRequest `json:"boot,omitzero" doc:"Without a name or a holder."`
	Use  string       `json:"use,omitzero" doc:"A template for the name or id of a box that is there already."`
}

// WorkflowRequest names one of the caller's registered workflows.
type WorkflowRequest struct {
	Name string `json:"name"`
}

// RegisteredWorkflow is one that has a name, and whose triggers are active.
type RegisteredWorkflow struct {
	Name         string                  `json:"name"`
	Owner        string                  `json:"owner"`
	Yours        bool                    `json:"yours,omitzero" doc:"In a list: the caller is its owner, and so can start it by name."`
	Definition   string                  `json:"definition" doc:"The id, which each run keeps."`
	Inputs       map[string]events.Input `json:"inputs,omitempty"`
	On           *events.Triggers        `json:"on,omitzero"`
	RegisteredAt time.Time               `json:"registeredAt"`
	NextAt       time.Time               `json:"nextAt,omitzero"`
}

// RegisteredWorkflows lists them by owner and name.
type RegisteredWorkflows struct {
	Workflows []RegisteredWorkflow `json:"workflows"`
}

// StartRunRequest has one of workflow and name.
type StartRunRequest struct {
	Workflow *Workflow      `json:"workflow,omitzero"`
	Name     string         `json:"name,omitzero" doc:"Of a registered workflow."`
	Inputs   map[string]any `json:"inputs,omitempty"`
	Wait     bool           `json:"wait,omitzero" doc:"Answer only once the run has ended."`
}

// RunQuery asks how a run stands.
type RunQuery struct {
	Run   string `json:"run" doc:"An id, or a unique start of one."`
	Wait  bool   `json:"wait,omitzero" doc:"Answer only once it has ended."`
	After uint64 `json:"after,omitzero" doc:"Answer only once its position is past this, or it has ended."`
	Step  string `json:"step,omitzero" doc:"Give only this step, with up to 1,000 of its items."`
	From  int    `json:"from,omitzero" doc:"The first of those items."`
}

// RunRequest names a run.
type RunRequest struct {
	Run string `json:"run"`
}

// CancelRunRequest ends a run's steps. Its finally still runs, unless force is set.
type CancelRunRequest struct {
	Run   string `json:"run"`
	Force bool   `json:"force,omitzero"`
}

// SignalRequest gives a run a signal, which is kept until a step waits for it.
type SignalRequest struct {
	Run  string          `json:"run"`
	Name string          `json:"name"`
	Data json.RawMessage `json:"data,omitzero"`
}

// RunListRequest asks for a page of runs, newest first.
type RunListRequest struct {
	All    bool   `json:"all,omitzero" doc:"Also those that have ended."`
	Before uint64 `json:"before,omitzero" doc:"The next of the page before."`
}

// RunPage has runs without their inputs and outputs, and of each step only its id, kind, state and attempts.
type RunPage struct {
	Runs []Run  `json:"runs"`
	Next uint64 `json:"next,omitzero"`
}

// Run describes one execution of a workflow.
type Run struct {
	ID         string            `json:"id"`
	Workflow   string            `json:"workflow" doc:"The name."`
	Definition string            `json:"definition"`
	Owner      string            `json:"owner"`
	State      events.RunState   `json:"state"`
	Position   uint64            `json:"position" doc:"Of its latest event."`
	StartedAt  time.Time         `json:"startedAt"`
	EndedAt    time.Time         `json:"endedAt,omitzero"`
	Trigger    string            `json:"trigger,omitzero"`
	Parent     string            `json:"parent,omitzero"`
	Inputs     json.RawMessage   `json:"inputs,omitzero"`
	Outputs    json.RawMessage   `json:"outputs,omitzero"`
	Error      *Error            `json:"error,omitzero"`
	Boxes      map[string]string `json:"boxes,omitempty" doc:"The id of each that it has had, by the workflow's name for it."`
	Artifacts  []RunArtifact     `json:"artifacts,omitempty"`
	Steps      []RunStep         `json:"steps"`
}

// RunArtifact describes what a copy step has kept.
type RunArtifact struct {
	Name string `json:"name"`
	Tree bool   `json:"tree,omitzero"`
	Mode uint32 `json:"mode,omitzero" doc:"A file's permission bits."`
	Size int    `json:"size"`
}

// RunStep describes a step, or one item of its matrix.
type RunStep struct {
	ID        string          `json:"id"`
	Kind      string          `json:"kind" doc:"run, copy, snapshot, fork, sleep, wait, hold, device, publish, workflow or task."`
	Finally   bool            `json:"finally,omitzero"`
	Needs     []string        `json:"needs,omitempty"`
	State     events.RunState `json:"state"`
	Attempts  int             `json:"attempts"`
	StartedAt time.Time       `json:"startedAt,omitzero"`
	EndedAt   time.Time       `json:"endedAt,omitzero"`
	WaitsFor  string          `json:"waitsFor,omitzero" doc:"In words, such as: signal approve."`
	Until     time.Time       `json:"until,omitzero" doc:"When its sleep, its backoff or its time-out ends."`
	Box       string          `json:"box,omitzero"`
	Exec      string          `json:"exec,omitzero" doc:"The command of its latest attempt, whose output exec.get gives."`
	Child     string          `json:"child,omitzero"`
	Outputs   json.RawMessage `json:"outputs,omitzero"`
	Error     *Error          `json:"error,omitzero"`

	// Of a step with a matrix:
	Count     int       `json:"count,omitzero"`
	Succeeded int       `json:"succeeded,omitzero"`
	Failed    int       `json:"failed,omitzero"`
	Items     []RunStep `json:"items,omitempty" doc:"The first 32, unless the step is asked for by itself."`
	// Of an item:
	Item   int             `json:"item,omitzero" doc:"From 1."`
	Matrix json.RawMessage `json:"matrix,omitzero"`
}
