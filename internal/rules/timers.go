package rules

import (
	"time"

	"github.com/berthworks/berth/internal/state"
)

// Timer is a stored deadline. Evolve sets and clears timers, and the sequencer fires them.
type Timer struct {
	Set    string    `json:"set"`
	Kind   string    `json:"kind"`
	Target string    `json:"target"`
	Due    time.Time `json:"due"`
	// LeaseMs makes the timer a lease: a heartbeat, or an outage of berth itself, moves it to that long from then.
	LeaseMs int64  `json:"leaseMs,omitzero"`
	Cause   uint64 `json:"cause"`
}

// Timers holds every timer that has not fired, by TimerKey.
var Timers = state.NewLargeWorkingSet[Timer]("timer")

// TimerKey names the one timer of a kind that a target can have.
func TimerKey(kind, target string) string { return kind + "/" + target }

// SetTimer sets or moves a timer.
func SetTimer(tx *state.Tx, timer Timer) { Timers.Put(tx, TimerKey(timer.Kind, timer.Target), timer) }

// ClearTimer removes a timer, if it is set.
func ClearTimer(tx *state.Tx, kind, target string) { Timers.Delete(tx, TimerKey(kind, target)) }
