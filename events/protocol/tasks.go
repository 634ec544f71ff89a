package protocol

import "encoding/json"

// OpTaskPoll is the one operation of a task worker.
const OpTaskPoll = "task.poll"

// PollRequest reports on the tasks that a worker has, and asks for more. Each part may be left out.
type PollRequest struct {
	Results []TaskResult `json:"results,omitempty" doc:"At most 64."`
	Renew   []string     `json:"renew,omitempty" doc:"The claims whose leases are to start afresh."`

	Names   []string `json:"names,omitempty" doc:"The tasks that it can do, of its own actor's runs."`
	Max     int      `json:"max,omitzero" doc:"How many it takes now, up to 64."`
	WaitMs  int64    `json:"waitMs,omitzero" doc:"For how long to wait if there is none, up to 30 seconds."`
	LeaseMs int64    `json:"leaseMs,omitzero" doc:"From 1 second to 1 day. The default is 30 seconds."`
	Worker  string   `json:"worker,omitzero" doc:"A name for the log."`
}

// TaskResult ends a claim. Giving it again is harmless.
type TaskResult struct {
	Claim  string          `json:"claim"`
	Output json.RawMessage `json:"output,omitzero" doc:"Any JSON value, which becomes the step's outputs."`
	Error  string          `json:"error,omitzero" doc:"Fails the attempt."`
	Final  bool            `json:"final,omitzero" doc:"With an error: the step is not tried again."`
}

// Polled is the answer to a PollRequest.
type Polled struct {
	Tasks []Task `json:"tasks"`
	// Lost has those claims of the request that no longer count.
	Lost []string `json:"lost,omitempty" doc:"Claims that no longer count, since the lease ran out or the step was ended."`
}

// Task is one attempt at a task step.
type Task struct {
	Claim   string          `json:"claim" doc:"Names this delivery."`
	Key     string          `json:"key" doc:"The same for every attempt and delivery of the step, to make its effects happen once."`
	Name    string          `json:"name"`
	Run     string          `json:"run"`
	Step    string          `json:"step"`
	Attempt int             `json:"attempt"`
	Input   json.RawMessage `json:"input,omitzero"`
}
