// Package errand decides the commands that are given to devices.
//
// What a command changes about a pairing is stored with its request, and the device replies once it has converged on that.
// Only sync-install waits for the device's consent, and so stores its pairing with its result.
package errand

import (
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

const (
	// Name is the name of this package's rules.Set.
	Name = "errand"

	subjectPrefix = "command/"
	timerDeadline = "errand"
	workspace     = "/workspace"
)

// Rules is the rules.Set of device commands.
type Rules struct{ rules.Passive }

// Errand is one device command, kept after it has ended.
type Errand struct {
	events.DeviceCommandRequested
	ID     string                        `json:"id"`
	Box    string                        `json:"box,omitzero"`
	Result *events.DeviceCommandFinished `json:"result,omitzero"`
}

var (
	// Errands holds them by id.
	Errands = state.NewTable[Errand]("errand")

	underWay = state.NewWorkingSet[[]string]("errand-open") // by device
)

// Subject returns the subject of a command's events.
func Subject(id string) string { return subjectPrefix + id }

func (e Errand) event(payload events.Payload) rules.NewEvent {
	return rules.NewEvent{Subject: Subject(e.ID), Box: e.Box, Payload: payload}
}

// Evolve implements rules.Set.
func (Rules) Evolve(tx *state.Tx, fact rules.Fact) {
	id := strings.TrimPrefix(fact.Subject, subjectPrefix)
	switch p := fact.Payload.(type) {
	case *events.DeviceCommandRequested:
		row := Errand{DeviceCommandRequested: *p, ID: id, Box: fact.Box}
		Errands.Put(tx, id, row)
		rules.Enter(tx, underWay, row.Device, id)
		rules.SetTimer(tx, rules.Timer{Set: Name, Kind: timerDeadline, Target: id, Due: p.Deadline, Cause: fact.Position})
	case *events.DeviceCommandFinished:
		if row, known := Errands.Get(&tx.View, id); known {
			row.Result = p
			Errands.Put(tx, id, row)
			rules.Strike(tx, underWay, row.Device, id)
			rules.ClearTimer(tx, timerDeadline, id)
		}
	}
}

// Fire implements rules.Set. It also ends a command whose server was killed.
func (Rules) Fire(v *state.View, timer rules.Timer, _ time.Time) []rules.NewEvent {
	row, _ := Errands.Get(v, timer.Target)
	return []rules.NewEvent{row.event(&events.DeviceCommandFinished{Message: "the device gave no reply in time, and may have done all or part of it"})}
}
