package events

import "time"

// Workflow is a definition of steps, without its boxes. A text that is marked as a template may hold ${{ expressions }},
// and so may each text inside a value of any shape.
type Workflow struct {
	Name   string           `json:"name"`
	Inputs map[string]Input `json:"inputs,omitempty"`
	// On starts runs of a workflow that is registered.
	On        *Triggers `json:"on,omitzero"`
	TimeoutMs int64     `json:"timeoutMs,omitzero"` // for the steps, and not for finally
	Steps     []Step    `json:"steps"`
	// Finally runs one by one when the steps have ended, however they and it have fared.
	Finally []Step `json:"finally,omitempty"`
	// Outputs is evaluated when a run has succeeded.
	Outputs map[string]any `json:"outputs,omitempty"`
}

// Input is a value that a run is started with. One without a default must be given.
type Input struct {
	Default     any    `json:"default,omitzero"`
	Description string `json:"description,omitzero"`
}

// Triggers says when a workflow starts by itself.
type Triggers struct {
	Event    string `json:"event,omitzero"` // the type of a published event, or conversation.sent
	If       string `json:"if,omitzero"`    // a condition on that event
	Cron     string `json:"cron,omitzero"`
	Timezone string `json:"timezone,omitzero"` // the default is UTC
}

// Step has exactly one of run, copy, snapshot, fork, sleepMs, wait, hold, device, publish, workflow and task.
type Step struct {
	ID string `json:"id"`
	// Needs names the steps that come first. Without it, that is the step above; an empty list names none.
	Needs []string `json:"needs,omitzero"`
	If    string   `json:"if,omitzero"` // a condition; a step that is skipped holds no other up
	// Matrix runs the step once for each combination. Each value is a list, or a template that gives one.
	Matrix    map[string]any `json:"matrix,omitempty"`
	Parallel  int            `json:"parallel,omitzero"`  // how many combinations run at once; the default is 8
	TimeoutMs int64          `json:"timeoutMs,omitzero"` // for each attempt
	Retry     *Retry         `json:"retry,omitzero"`
	Optional  bool           `json:"optional,omitzero"` // its failure does not fail the run

	Box string `json:"box,omitzero"` // one of the workflow's, for run, snapshot, fork, hold, and perhaps publish and device

	Run     string            `json:"run,omitzero"` // a script for sh -e, and no template
	Env     map[string]string `json:"env,omitempty"`
	Cwd     string            `json:"cwd,omitzero"`
	Isolate bool              `json:"isolate,omitzero"` // each attempt runs in a fork of the box, which ends with it
	Outputs map[string]any    `json:"outputs,omitempty"`

	Copy     *CopyStep     `json:"copy,omitzero"`
	Snapshot *SnapshotStep `json:"snapshot,omitzero"`
	Fork     string        `json:"fork,omitzero"` // the name by which later steps know the new box
	SleepMs  int64         `json:"sleepMs,omitzero"`
	Wait     *WaitStep     `json:"wait,omitzero"`
	Hold     string        `json:"hold,omitzero"` // place or lift
	Device   *DeviceStep   `json:"device,omitzero"`
	Publish  *PublishStep  `json:"publish,omitzero"`
	Workflow *ChildStep    `json:"workflow,omitzero"`
	Task     *TaskStep     `json:"task,omitzero"`
}

// Retry has a step that fails tried again.
type Retry struct {
	Attempts  int   `json:"attempts"`           // in all
	BackoffMs int64 `json:"backoffMs,omitzero"` // the first wait, which doubles up to an hour; the default is a second
}

// CopyStep copies a file or a folder. Each side is BOX:PATH or artifact:NAME, and is a template after its colon.
type CopyStep struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// SnapshotStep keeps a copy of the box's files.
type SnapshotStep struct {
	Name string `json:"name,omitzero"` // a template
}

// WaitStep has one of signal and event.
type WaitStep struct {
	Signal string `json:"signal,omitzero"`
	Event  string `json:"event,omitzero"` // a type
	If     string `json:"if,omitzero"`    // a condition on that event
}

// DeviceStep gives a device a command, about the step's box if it has one.
type DeviceStep struct {
	Device   string      `json:"device"` // a template
	Command  string      `json:"command"`
	Port     int         `json:"port,omitzero"`
	Mode     PairingMode `json:"mode,omitzero"`
	LocalDir string      `json:"localDir,omitzero"` // a template
}

// PublishStep publishes an event, for the step's box if it has one.
type PublishStep struct {
	Type string `json:"type"`
	Data any    `json:"data,omitzero"`
}

// ChildStep runs a workflow that its owner has registered.
type ChildStep struct {
	Name   string         `json:"name"`
	Inputs map[string]any `json:"inputs,omitempty"`
}

// TaskStep is done by an outside worker.
type TaskStep struct {
	Name  string `json:"name"`
	Input any    `json:"input,omitzero"`
}

// WorkflowDefined stores a definition for runs to name. The subject is "workflow/" and the definition's id.
type WorkflowDefined struct {
	// Workflow has "sealed" in the place of each script, and no variables or folders of commands.
	Workflow Workflow `json:"workflow"`
	// Boxes has the name of each, with the template of one that is there already and is only used.
	Boxes   map[string]string `json:"boxes,omitempty"`
	Node    string            `json:"node"` // where its steps are worked on
	Uploads []string          `json:"uploads,omitempty"`
	Private *Sealed           `json:"private,omitzero"` // the scripts, and how to boot the boxes
}

// WorkflowRegistered gives a definition its name among its owner's, and starts its triggers.
type WorkflowRegistered struct {
	NextAt time.Time `json:"nextAt,omitzero"` // by its schedule
}

// WorkflowUnregistered takes the name away. Runs go on.
type WorkflowUnregistered struct {
	Reason Reason `json:"reason"`
}

// WorkflowFired says that a schedule has come due.
type WorkflowFired struct {
	At     time.Time `json:"at"`
	Missed int       `json:"missed,omitzero"` // earlier firings that passed while the server was down
	NextAt time.Time `json:"nextAt,omitzero"`
}

// WorkflowSkipped says why a trigger has started no run.
type WorkflowSkipped struct {
	Error Failure `json:"error"`
}

// EventType returns "workflow.defined".
func (*WorkflowDefined) EventType() string { return "workflow.defined" }

// EventType returns "workflow.registered".
func (*WorkflowRegistered) EventType() string { return "workflow.registered" }

// EventType returns "workflow.unregistered".
func (*WorkflowUnregistered) EventType() string { return "workflow.unregistered" }

// EventType returns "workflow.fired".
func (*WorkflowFired) EventType() string { return "workflow.fired" }

// EventType returns "workflow.skipped".
func (*WorkflowSkipped) EventType() string { return "workflow.skipped" }
