// Package action decides the life of an action: claims, leases, results and retries.
//
// At most one attempt holds an action, and only that attempt's result counts.
package action

import (
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// Lease is how long a worker may be silent before its attempt is given to another.
const Lease = 30 * time.Second

const subjectPrefix = "action/"

func newEvent(action rules.Action, cause uint64, payload events.Payload) rules.NewEvent {
	return rules.NewEvent{Subject: subjectPrefix + rules.ActionKey(action.ID), Box: action.Box, Payload: payload, Cause: cause}
}

// Claim gives the next attempt to a worker.
func Claim(action rules.Action, worker string) rules.NewEvent {
	return newEvent(action, action.ID, &events.ActionClaimed{
		Kind: action.Kind, Attempt: action.Attempt + 1, Worker: worker, LeaseMs: Lease.Milliseconds(), Fence: action.Fence,
	})
}

// WorkerLost takes an attempt from a worker that will not report. It is no fault of the action's, so the next attempt is
// due at once and nothing counts toward giving up.
func WorkerLost(action rules.Action, now time.Time) rules.NewEvent {
	return newEvent(action, action.Claim, &events.ActionFailed{
		Kind: action.Kind, Attempt: action.Attempt, Class: events.FailureUnknown, RetryAt: now,
		Error: events.Failure{
			Code:    string(protocol.CodeUnavailable),
			Message: "the worker stopped before it reported",
			Remedy:  "none is needed: the next attempt finds out what was done",
		},
	})
}

// Abandon ends an action that was pending when a backup was taken.
func Abandon(action rules.Action) rules.NewEvent {
	return newEvent(action, action.ID, &events.ActionFailed{
		Kind: action.Kind, Attempt: action.Attempt, Class: events.FailurePermanent,
		Error: events.Failure{
			Code:    string(protocol.CodeBoxNotAdopted),
			Message: "the action was pending when the backup was taken",
			Remedy:  "none is needed: it was left to the original server",
		},
	})
}

// Report is a worker's word on how an attempt ended. Its answer is whether that word counted.
type Report struct {
	Sets    rules.Sets
	Action  rules.Action // as it was claimed
	Outcome rules.Outcome
	Backoff time.Duration // the wait before the next attempt, should there be one
}

// Essential implements rules.Essential.
func (Report) Essential() {}

// Decide implements rules.Command.
func (r Report) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	set := r.Sets.Named(r.Action.Set)
	action, pending := rules.Actions.Get(v, rules.ActionKey(r.Action.ID))
	if !pending {
		return rules.Decision{Events: causedBy(r.Action.Claim, set.Superseded(v, r.Action))}, nil
	}
	if !holds(action, r.Action) {
		return rules.Decision{}, nil
	}
	ending, final := r.ending(action, call.Now)
	newEvents := []rules.NewEvent{newEvent(action, action.Claim, ending)}
	if final {
		newEvents = append(newEvents, causedBy(action.ID, set.Settle(v, action, r.Outcome))...)
	}
	return rules.Decision{Events: newEvents, Answer: func(*state.View) any { return true }}, nil
}

func (r Report) ending(action rules.Action, now time.Time) (payload events.Payload, final bool) {
	if r.Outcome.Err == nil {
		return &events.ActionCompleted{Kind: action.Kind, Attempt: action.Attempt}, true
	}
	failed := &events.ActionFailed{
		Kind: action.Kind, Attempt: action.Attempt, Class: events.FailurePermanent, Error: *rules.FailureOf(r.Outcome.Err),
	}
	if !r.Outcome.Retryable {
		return failed, true
	}
	failed.Class = events.FailureRetryable
	if action.MaxFailures > 0 && action.Failures+1 >= action.MaxFailures {
		return failed, true
	}
	failed.RetryAt = now.Add(r.Backoff.Truncate(time.Millisecond))
	return failed, false
}

// Heartbeat renews the leases of the attempts that a worker is still busy with.
type Heartbeat struct {
	Actions []rules.Action // as they were claimed
}

// Essential implements rules.Essential.
func (Heartbeat) Essential() {}

// Decide implements rules.Command.
func (h Heartbeat) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	var decision rules.Decision
	for _, claimed := range h.Actions {
		key := rules.ActionKey(claimed.ID)
		if action, pending := rules.Actions.Get(v, key); pending && holds(action, claimed) {
			decision.Heartbeats = append(decision.Heartbeats, rules.TimerKey(rules.ActionLease, key))
		}
	}
	return decision, nil
}

// holds compares claims and not attempt numbers, which start again when rules drop an action and ask for it anew.
func holds(current, claimed rules.Action) bool {
	return current.Worker != "" && current.Claim == claimed.Claim
}

func causedBy(cause uint64, newEvents []rules.NewEvent) []rules.NewEvent {
	for i := range newEvents {
		if newEvents[i].Cause == 0 {
			newEvents[i].Cause = cause
		}
	}
	return newEvents
}

// Fire returns the event for an expired rules.ActionLease.
func Fire(v *state.View, timer rules.Timer, now time.Time) []rules.NewEvent {
	action, pending := rules.Actions.Get(v, timer.Target)
	if !pending {
		return nil
	}
	return []rules.NewEvent{WorkerLost(action, now)}
}

// Evolve folds the events of actions.
func Evolve(tx *state.Tx, fact rules.Fact) {
	key, ours := strings.CutPrefix(fact.Subject, subjectPrefix)
	if !ours {
		return
	}
	action, pending := rules.Actions.Get(&tx.View, key)
	if !pending {
		return
	}
	switch e := fact.Payload.(type) {
	case *events.ActionClaimed:
		action.Attempt, action.Worker, action.Claim = e.Attempt, e.Worker, fact.Position
		rules.Actions.Put(tx, key, action)
		rules.SetTimer(tx, rules.Timer{
			Kind: rules.ActionLease, Target: key, Due: fact.Time.Add(rules.Millis(e.LeaseMs)), LeaseMs: e.LeaseMs, Cause: fact.Position,
		})
	case *events.ActionCompleted:
		rules.DropAction(tx, action.ID)
	case *events.ActionFailed:
		rules.DropAction(tx, action.ID)
		if e.RetryAt.IsZero() {
			return
		}
		if e.Class == events.FailureRetryable {
			action.Failures++
		}
		action.Worker, action.Due, action.LastError = "", e.RetryAt, &e.Error
		rules.AddAction(tx, action)
	}
}
