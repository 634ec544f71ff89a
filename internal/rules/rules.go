// Package rules is the contract between the engine and the deciders in the packages below it.
//
// A decider is a pure function of the rows, a command and the time. It reads no clock, draws no random numbers and does no
// I/O: ids are chosen and private content is sealed before a command is submitted. Evolve is the only writer of rows. It
// enforces no policy, and it tolerates rows that are missing, because a repaired log has holes.
package rules

import (
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/state"
)

// Version names the layout and meaning of all rows. Raise it with any change to either, and stores of other versions are
// rebuilt from the log.
const Version = 15

// Command is a request that may be refused.
type Command interface {
	Decide(v *state.View, call Call) (Decision, error)
}

// Essential marks a Command that is accepted even when the disk is nearly full, since it ends something.
type Essential interface {
	Essential()
}

// Call is all that a decider knows besides the rows.
type Call struct {
	Now   time.Time
	Actor string
	// Due returns when a timer really fires, which for a lease also depends on heartbeats and outages. It is only for
	// answers: what rules decide must follow from the log.
	Due func(key string, timer Timer) time.Time
}

// Decision is what an accepted command brings about.
type Decision struct {
	Events []NewEvent
	// Answer, if set, reads the caller's answer once the events and all reactions to them have been folded.
	Answer func(v *state.View) any
	// Heartbeats names leases whose holders have just been heard from. They are renewed without an event.
	Heartbeats []string
	// Then, if set, is decided once the events and all reactions to them have been folded, and gives the answer. The two are
	// stored together or not at all.
	Then Command
}

// NewEvent is an event that has no place in the log yet.
type NewEvent struct {
	Subject string
	Box     string
	Payload events.Payload
	Cause   uint64 // when 0, the engine fills in the event that is being reacted to, or that set the timer
}

// Fact is an event that has its place, with its data decoded.
type Fact struct {
	*events.Event
	Payload     events.Payload
	Incarnation string
}

// Set is the rules of one part of the product.
type Set interface {
	// Evolve folds an event into the rows. It sees the events of every set.
	Evolve(tx *state.Tx, fact Fact)
	// React returns the events that must follow one, in the same commit. The view may already hold later events.
	React(v *state.View, fact Fact) []NewEvent
	// Fire returns the events for one of this set's timers that is due. Folding them must clear or move the timer.
	Fire(v *state.View, timer Timer, now time.Time) []NewEvent
	// Brief returns all that a worker needs to know to attempt one of this set's actions.
	Brief(v *state.View, action Action) any
	// Settle returns the events that follow from the end of one of this set's actions.
	Settle(v *state.View, action Action, outcome Outcome) []NewEvent
	// Superseded returns the events that undo an attempt which ended after its action had been dropped.
	Superseded(v *state.View, action Action) []NewEvent
}

// Guard is a Set that can refuse a command of any set, for an event that it would store.
type Guard interface {
	// Vet sees the rows as they were before the command.
	Vet(v *state.View, call Call, newEvent NewEvent) error
}

// Sets holds the rules by name, in the order in which they see each event.
type Sets []NamedSet

// NamedSet is a Set with the name by which its timers and actions find it.
type NamedSet struct {
	Name string
	Set
}

// Named returns the set with that name. The name comes from a row that the set itself wrote.
func (sets Sets) Named(name string) Set {
	for _, set := range sets {
		if set.Name == name {
			return set.Set
		}
	}
	panic("rules: no set is named " + name)
}

// Vet returns the first refusal by a Guard.
func (sets Sets) Vet(v *state.View, call Call, newEvents []NewEvent) error {
	for _, set := range sets {
		if guard, guards := set.Set.(Guard); guards {
			for _, newEvent := range newEvents {
				if err := guard.Vet(v, call, newEvent); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// Passive is the part of a Set that only keeps rows: it has no reactions, timers or actions.
type Passive struct{}

// React implements Set.
func (Passive) React(*state.View, Fact) []NewEvent { return nil }

// Fire implements Set.
func (Passive) Fire(*state.View, Timer, time.Time) []NewEvent { return nil }

// Brief implements Set.
func (Passive) Brief(*state.View, Action) any { return nil }

// Settle implements Set.
func (Passive) Settle(*state.View, Action, Outcome) []NewEvent { return nil }

// Superseded implements Set.
func (Passive) Superseded(*state.View, Action) []NewEvent { return nil }

// capacityRetry is the wait that a caller is advised when a node has no room.
const capacityRetry = 5 * time.Second

// FailureOf returns err in the form that events store.
func FailureOf(err *protocol.Error) *events.Failure {
	if err == nil {
		return nil
	}
	// The system's messages may quote file names, which need not be UTF-8.
	return &events.Failure{Code: string(err.Code), Message: strings.ToValidUTF8(err.Message, "?"), Remedy: strings.ToValidUTF8(err.Remedy, "?"), Shortage: err.Shortage}
}

// ErrorOf undoes FailureOf.
func ErrorOf(failure *events.Failure) *protocol.Error {
	if failure == nil {
		return nil
	}
	err := &protocol.Error{Code: protocol.Code(failure.Code), Message: failure.Message, Remedy: failure.Remedy, Shortage: failure.Shortage}
	if err.Shortage != nil {
		err.RetryAfterMs = capacityRetry.Milliseconds()
	}
	return err
}

// Millis turns a stored number of milliseconds into a duration.
func Millis(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }

// Use is sealed content that berth still needs, and where it is.
type Use struct {
	Subject, Box, Field string
	Owner               string // who it belongs to
	Content             events.Sealed
}

// IsOf reports whether the use is of that very content, which may be nil.
func (u Use) IsOf(content *events.Sealed) bool {
	return content != nil && content.Key == u.Content.Key && content.Blob == u.Content.Blob && slices.Equal(content.Data, u.Content.Data)
}
