package events

import (
	"encoding/json"
)

var workflowTypes = []func() Payload{
	of[WorkflowDefined], of[WorkflowRegistered], of[WorkflowUnregistered], of[WorkflowFired], of[WorkflowSkipped],
	of[RunStarted], of[RunWoken], of[RunSignalled], of[RunBoxAdded], of[RunStopRequested], of[RunRetried], of[RunFinished],
	of[StepFannedOut], of[StepStarted], of[StepLaunched], of[StepClaimed], of[StepReleased], of[StepFinished],
}

// RunState says how far a run, or one of its steps, has come.
type RunState string

// The states of a run and of a step.
const (
	RunRunning   RunState = "running"
	RunWaiting   RunState = "waiting" // for nothing but a time, a signal or an event
	RunSucceeded RunState = "succeeded"
	RunFailed    RunState = "failed"
	RunCancelled RunState = "cancelled"
	StepPending  RunState = "pending"
	StepSkipped  RunState = "skipped"
)

// Ended reports whether nothing more happens, unless the run is retried.
func (s RunState) Ended() bool { return s != RunRunning && s != RunWaiting && s != StepPending }

// StepRef names a step of a run, or one combination of its matrix.
type StepRef struct {
	Step string `json:"step"`
	Item int    `json:"item,omitzero"` // from 1
}

// ParentRun is the step that has started a child workflow.
type ParentRun struct {
	Run string `json:"run"`
	StepRef
}

// RunStarted begins a run. The subject is "run/" and its id.
type RunStarted struct {
	Definition string          `json:"definition"`
	Owner      string          `json:"owner"`
	Inputs     json.RawMessage `json:"inputs,omitzero"`
	Trigger    string          `json:"trigger,omitzero"` // event or cron; its cause is then that event
	Parent     *ParentRun      `json:"parent,omitzero"`
	Depth      int             `json:"depth,omitzero"` // how many runs have led to this one
}

// RunWoken has a run go on after something outside it has happened.
type RunWoken struct{}

// RunSignalled keeps a signal until a step waits for it.
type RunSignalled struct {
	Name string          `json:"name"`
	Data json.RawMessage `json:"data,omitzero"`
}

// RunBoxAdded says which box a run knows by a name.
type RunBoxAdded struct {
	Name string `json:"name"`
	Box  string `json:"box"`
	Used bool   `json:"used,omitzero"` // it was there before, and is not removed with the run
}

// RunStopRequested ends a run's steps.
type RunStopRequested struct {
	Reason Reason `json:"reason"`         // requested, or expired for its time-out
	Force  bool   `json:"force,omitzero"` // also those of finally
}

// RunRetried has the steps that did not succeed run again, and finally after them.
type RunRetried struct{}

// RunFinished ends a run, and lets its boxes go.
type RunFinished struct {
	State   RunState        `json:"state"`
	Outputs json.RawMessage `json:"outputs,omitzero"`
	Error   *Failure        `json:"error,omitzero"`
}

// StepFannedOut gives the number of combinations of a step's matrix.
type StepFannedOut struct {
	Step  string `json:"step"`
	Count int    `json:"count"`
}

// StepStarted begins an attempt.
type StepStarted struct {
	StepRef
	Attempt int `json:"attempt"`
}

// StepLaunched names what an attempt has set going, in the same commit, so that it never does so twice.
type StepLaunched struct {
	StepRef
	Fork     string `json:"fork,omitzero"` // the box of an attempt that is isolated
	Snapshot string `json:"snapshot,omitzero"`
	Exec     string `json:"exec,omitzero"`
	Child    string `json:"child,omitzero"`
}

// StepClaimed gives a task to a worker, for as long as that renews its lease.
type StepClaimed struct {
	StepRef
	Worker  string `json:"worker,omitzero"`
	LeaseMs int64  `json:"leaseMs"`
}

// StepReleased takes a task from a worker that has gone silent. Its result no longer counts.
type StepReleased struct {
	StepRef
}

// StepFinished ends an attempt, and unless it has retryInMs, the step.
type StepFinished struct {
	StepRef
	State     RunState        `json:"state"`
	Outputs   json.RawMessage `json:"outputs,omitzero"`
	Error     *Failure        `json:"error,omitzero"`
	RetryInMs int64           `json:"retryInMs,omitzero"`
	// Heard says that the outputs are those of a signal, or of the event that is this one's cause.
	Heard    bool      `json:"heard,omitzero"`
	Artifact *Artifact `json:"artifact,omitzero"`
}

// Artifact is a file, or a folder as a tar archive, that a run keeps under a name.
type Artifact struct {
	Name    string `json:"name"`
	Tree    bool   `json:"tree,omitzero"`
	Mode    uint32 `json:"mode,omitzero"`
	Content Sealed `json:"content"`
}

// EventType returns "run.started".
func (*RunStarted) EventType() string { return "run.started" }

// EventType returns "run.woken".
func (*RunWoken) EventType() string { return "run.woken" }

// EventType returns "run.signalled".
func (*RunSignalled) EventType() string { return "run.signalled" }

// EventType returns "run.box_added".
func (*RunBoxAdded) EventType() string { return "run.box_added" }

// EventType returns "run.stop_requested".
func (*RunStopRequested) EventType() string { return "run.stop_requested" }

// EventType returns "run.retried".
func (*RunRetried) EventType() string { return "run.retried" }

// EventType returns "run.finished".
func (*RunFinished) EventType() string { return "run.finished" }

// EventType returns "run.step_fanned_out".
func (*StepFannedOut) EventType() string { return "run.step_fanned_out" }

// EventType returns "run.step_started".
func (*StepStarted) EventType() string { return "run.step_started" }

// EventType returns "run.step_launched".
func (*StepLaunched) EventType() string { return "run.step_launched" }

// EventType returns "run.step_claimed".
func (*StepClaimed) EventType() string { return "run.step_claimed" }

// EventType returns "run.step_released".
func (*StepReleased) EventType() string { return "run.step_released" }

// EventType returns "run.step_finished".
func (*StepFinished) EventType() string { return "run.step_finished" }
