package rules

import (
	"strconv"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/state"
)

// ActionLease is the kind of the timer that takes an attempt away from a silent worker.
const ActionLease = "action"

// Action is work outside the engine that an event has asked for and that has not ended.
type Action struct {
	ID      uint64 `json:"id"` // the position of the event that asked for it
	Set     string `json:"set"`
	Kind    string `json:"kind"`
	Subject string `json:"subject"` // of that event
	Box     string `json:"box,omitempty"`
	Node    string `json:"node"` // where it must be done, or empty for wherever the leader is
	Fence   string `json:"fence,omitempty"`
	// MaxFailures is how many retryable failures end the action. With 0 it is tried until it succeeds.
	MaxFailures int `json:"maxFailures,omitzero"`

	Attempt  int       `json:"attempt,omitzero"` // the latest
	Failures int       `json:"failures,omitzero"`
	Worker   string    `json:"worker,omitempty"` // who holds the latest attempt; empty between attempts
	Due      time.Time `json:"due,omitzero"`     // when the next attempt may start
	Claim    uint64    `json:"claim,omitzero"`   // the position of the latest claim
	// LastError is why the latest attempt that ended failed.
	LastError *events.Failure `json:"lastError,omitempty"`
}

// Actions holds the pending actions by ActionKey.
var Actions = state.NewWorkingSet[Action]("action")

// ActionKey is an action's key in Actions, the target of its lease, and the end of its events' subject.
func ActionKey(id uint64) string { return strconv.FormatUint(id, 10) }

// AddAction makes an action pending.
func AddAction(tx *state.Tx, action Action) { Actions.Put(tx, ActionKey(action.ID), action) }

// DropAction ends or supersedes an action. An attempt that is under way is told to stop, and its result is discarded.
func DropAction(tx *state.Tx, id uint64) {
	key := ActionKey(id)
	action, pending := Actions.Get(&tx.View, key)
	if !pending {
		return
	}
	Actions.Delete(tx, key)
	if action.Worker != "" {
		ClearTimer(tx, ActionLease, key)
	}
}

// Outcome is how an attempt ended.
type Outcome struct {
	// Result is what the worker found, for the set that asked to judge.
	Result events.Payload
	// Err is set when the attempt failed. It is tried again only if Retryable.
	Err       *protocol.Error
	Retryable bool
}

// Claim is one attempt at an action, as a worker gets it.
type Claim struct {
	Action Action
	Brief  any
}
