// Package pairing keeps which device is tied to which box, and the holds under which their sync stands still.
//
// The rows are the truth, and a device only converges on them. Each hold is placed and lifted by its own cause alone.
package pairing

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/device"
	"github.com/berthworks/berth/internal/state"
)

const (
	// Name is the name of this package's rules.Set.
	Name = "pairing"

	subjectPrefix = "pairing/"

	timerUnreachable = "pairing-unreachable"
	timerRetire      = "pairing-retire"
	timerTransfer    = "pairing-transfer"

	unreachableAfter = time.Hour
	retireAfter      = 7 * 24 * time.Hour
)

// Rules is the rules.Set of pairings.
type Rules struct{ rules.Passive }

// Pairing is one that has not ended.
type Pairing struct {
	events.PairingStarted
	ID      string         `json:"id"`
	Box     string         `json:"box"`
	Owner   string         `json:"owner"`
	Started rules.EventRef `json:"started"`
	Holds   []Hold         `json:"holds,omitempty"`
	Halted  string         `json:"halted,omitzero"`
}

// Hold is one that stands.
type Hold struct {
	events.PairingHeld
	rules.EventRef
	Actor string `json:"actor"`
}

var (
	// Pairings holds them by id.
	Pairings = state.NewWorkingSet[Pairing]("pairing")

	byBox    = state.NewWorkingSet[[]string]("pairing-box")
	byDevice = state.NewWorkingSet[[]string]("pairing-device")
	changed  = state.NewTable[uint64]("pairing-changed") // by device
)

// Subject returns the subject of a pairing's events.
func Subject(id string) string { return subjectPrefix + id }

// Event returns one of the pairing's events.
func (p Pairing) Event(payload events.Payload) rules.NewEvent {
	return rules.NewEvent{Subject: Subject(p.ID), Box: p.Box, Payload: payload}
}

// Changed returns the position at which any of a device's pairings last changed.
func Changed(v *state.View, device string) uint64 {
	position, _ := changed.Get(v, device)
	return position
}

// OfDevice returns a device's pairings, oldest first.
func OfDevice(v *state.View, id string) []Pairing { return listed(v, byDevice, id) }

func listed(v *state.View, index state.Table[[]string], key string) (all []Pairing) {
	ids, _ := index.Get(v, key)
	for _, id := range ids {
		row, _ := Pairings.Get(v, id)
		all = append(all, row)
	}
	return all
}

// concernsPairings reports whether an event may change the state of a box, its restore point, or who may use it.
func concernsPairings(fact rules.Fact) bool {
	return fact.Box != "" && (strings.HasPrefix(fact.Subject, box.Subject("")) || strings.HasPrefix(fact.Subject, box.SnapshotSubject("")))
}

// Evolve implements rules.Set.
func (Rules) Evolve(tx *state.Tx, fact rules.Fact) {
	if id, ours := strings.CutPrefix(fact.Subject, subjectPrefix); ours {
		evolvePairing(tx, fact, id)
	} else if concernsPairings(fact) {
		for _, row := range listed(&tx.View, byBox, fact.Box) {
			row.watchForSilence(tx, fact)
		}
	}
}

func evolvePairing(tx *state.Tx, fact rules.Fact, id string) {
	row, known := Pairings.Get(&tx.View, id)
	ref := fact.Ref()
	if started, starts := fact.Payload.(*events.PairingStarted); starts {
		owner, _ := device.Devices.Get(&tx.View, started.Device)
		row, known = Pairing{PairingStarted: *started, ID: id, Box: fact.Box, Owner: owner.Owner, Started: ref}, true
		rules.Enter(tx, byBox, row.Box, id)
		rules.Enter(tx, byDevice, row.Device, id)
	}
	if !known {
		return
	}
	changed.Put(tx, row.Device, fact.Position)
	switch p := fact.Payload.(type) {
	case *events.PairingChanged:
		row.Ignore, row.Deliver, row.Mirroring, row.IgnoredPorts = p.Ignore, p.Deliver, p.Mirroring, p.IgnoredPorts
	case *events.PairingHeld:
		row.Holds = append(slices.Clone(row.Holds), Hold{*p, ref, fact.Actor})
		slices.SortStableFunc(row.Holds, func(a, b Hold) int { return cmp.Compare(rank(a.Hold), rank(b.Hold)) })
		if timer, ends := row.endOf(Hold{*p, ref, fact.Actor}); ends {
			rules.SetTimer(tx, timer)
		}
	case *events.PairingReleased:
		row.release(tx, func(hold Hold) bool { return hold.Hold == p.Hold && hold.Transfer == p.Transfer })
	case *events.PairingHalted:
		row.Halted = p.Why
	case *events.PairingResolved:
		row.Halted = ""
	case *events.PairingEnded:
		row.release(tx, func(Hold) bool { return true })
		rules.ClearTimer(tx, timerUnreachable, id)
		rules.Strike(tx, byBox, row.Box, id)
		rules.Strike(tx, byDevice, row.Device, id)
		Pairings.Delete(tx, id)
		return
	}
	Pairings.Put(tx, id, row)
	row.watchForSilence(tx, fact)
}

func (p *Pairing) release(tx *state.Tx, chosen func(Hold) bool) {
	for _, hold := range p.Holds {
		if timer, ends := p.endOf(hold); ends && chosen(hold) {
			rules.ClearTimer(tx, timer.Kind, timer.Target)
		}
	}
	p.Holds = slices.DeleteFunc(slices.Clone(p.Holds), chosen)
}

// endOf returns the timer that a hold comes with, if it has one.
func (p Pairing) endOf(hold Hold) (rules.Timer, bool) {
	timer := rules.Timer{Set: Name, Target: p.ID + "/" + cmp.Or(hold.Transfer, string(hold.Hold)), Cause: hold.Position}
	switch hold.Hold {
	case events.HoldGone, events.HoldMissing:
		timer.Kind, timer.Due = timerRetire, hold.Time.Add(retireAfter)
	case events.HoldTransfer:
		timer.Kind, timer.Due, timer.LeaseMs = timerTransfer, hold.Time.Add(protocol.TransferLease), protocol.TransferLease.Milliseconds()
		return timer, hold.Run == ""
	default:
		return timer, false
	}
	return timer, true
}

// watchForSilence keeps a lease running for exactly as long as the sync ought to run. Each answer of the box renews it.
func (p Pairing) watchForSilence(tx *state.Tx, fact rules.Fact) {
	row, _ := box.Boxes.Get(&tx.View, p.Box)
	if p.Mode != events.ModeSync || len(p.Holds) > 0 || row.State != protocol.BoxRunning && row.State != protocol.BoxUnknown {
		rules.ClearTimer(tx, timerUnreachable, p.ID)
	} else if _, set := rules.Timers.Get(&tx.View, rules.TimerKey(timerUnreachable, p.ID)); !set {
		rules.SetTimer(tx, rules.Timer{
			Set: Name, Kind: timerUnreachable, Target: p.ID, Due: fact.Time.Add(unreachableAfter), LeaseMs: unreachableAfter.Milliseconds(), Cause: fact.Position,
		})
	}
}

// Fire implements rules.Set.
func (Rules) Fire(v *state.View, timer rules.Timer, _ time.Time) []rules.NewEvent {
	id, transfer, _ := strings.Cut(timer.Target, "/")
	row, _ := Pairings.Get(v, id)
	switch timer.Kind {
	case timerUnreachable:
		return row.Set(events.HoldUnreachable, true)
	case timerTransfer:
		return []rules.NewEvent{row.Event(&events.PairingReleased{Hold: events.HoldTransfer, Transfer: transfer, Reason: events.ReasonLeaseExpired})}
	}
	return []rules.NewEvent{row.Event(&events.PairingEnded{Reason: events.ReasonExpired})}
}
