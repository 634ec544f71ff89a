package events

import "time"

// LogEpochStarted says that a node took over deciding, as it does each time a server starts.
type LogEpochStarted struct {
	Installation string `json:"installation"` // the same in every epoch, and in a restored copy
	Epoch        uint64 `json:"epoch"`
	Node         string `json:"node"`
}

// LogRepaired says which parts of the log `berth repair` had to give up.
type LogRepaired struct {
	Lost []LostRange `json:"lost"`
}

// LostRange is a run of lost commits and the positions that they held. It held none if FirstPosition is past LastPosition.
type LostRange struct {
	FirstCommit   uint64 `json:"firstCommit"`
	LastCommit    uint64 `json:"lastCommit"`
	FirstPosition uint64 `json:"firstPosition"`
	LastPosition  uint64 `json:"lastPosition"`
}

// ActionClaimed gives one attempt at an action to a worker. The subject is "action/" and the position of the event that
// asked for the action.
type ActionClaimed struct {
	Kind    string `json:"kind"`
	Attempt int    `json:"attempt"`
	Worker  string `json:"worker"`
	LeaseMs int64  `json:"leaseMs"`
	// Fence ties the attempt to one state of the world. For an exec it is the boot of the guest that may run it.
	Fence string `json:"fence,omitempty"`
}

// ActionCompleted says that an attempt succeeded.
type ActionCompleted struct {
	Kind    string `json:"kind"`
	Attempt int    `json:"attempt"`
}

// FailureClass says what a failed attempt means for the next.
type FailureClass string

// The classes of failure.
const (
	FailureRetryable FailureClass = "retryable"
	FailurePermanent FailureClass = "permanent"
	FailureUnknown   FailureClass = "unknown" // the worker was lost, so the next attempt looks before it acts
)

// ActionFailed says that an attempt failed.
type ActionFailed struct {
	Kind    string       `json:"kind"`
	Attempt int          `json:"attempt"`
	Class   FailureClass `json:"class"`
	Error   Failure      `json:"error"`
	RetryAt time.Time    `json:"retryAt,omitzero"` // absent when the action is given up
}

// EventType returns "log.epoch_started".
func (*LogEpochStarted) EventType() string { return "log.epoch_started" }

// EventType returns "log.repaired".
func (*LogRepaired) EventType() string { return "log.repaired" }

// EventType returns "action.claimed".
func (*ActionClaimed) EventType() string { return "action.claimed" }

// EventType returns "action.completed".
func (*ActionCompleted) EventType() string { return "action.completed" }

// EventType returns "action.failed".
func (*ActionFailed) EventType() string { return "action.failed" }
