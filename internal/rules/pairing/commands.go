package pairing

import (
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

const maxTransfers = 16

// Outcome is the answer to a command on pairings.
type Outcome struct {
	Pairings []protocol.Pairing `json:"pairings"`
	// Changed is the position, by device, from which its orders show the command.
	Changed map[string]uint64 `json:"changed"`
}

func decideEach(all []Pairing, decide func(Pairing) []rules.NewEvent) (decision rules.Decision) {
	for _, row := range all {
		decision.Events = append(decision.Events, decide(row)...)
	}
	decision.Answer = func(v *state.View) any {
		outcome := Outcome{Changed: map[string]uint64{}}
		for _, row := range all {
			if now, lives := Pairings.Get(v, row.ID); lives {
				row = now
			}
			outcome.Pairings, outcome.Changed[row.Device] = append(outcome.Pairings, row.Describe(v)), Changed(v, row.Device)
		}
		return outcome
	}
	return decision
}

// Pause places or lifts the owner's hold, and no other.
type Pause struct {
	protocol.PairingRequest
	Paused bool
}

// Essential implements rules.Essential, since a sync may be what fills the disk.
func (Pause) Essential() {}

// Decide implements rules.Command.
func (c Pause) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	all, err := Syncing(v, call.Actor, c.PairingRequest)
	if err != nil {
		return rules.Decision{}, err
	}
	return decideEach(all, func(p Pairing) []rules.NewEvent { return p.Set(events.HoldOwner, c.Paused) }), nil
}

// Stop ends the actor's own pairings with a box. The box's owner or an admin who has none there ends those of others.
type Stop protocol.PairingRequest

// Essential implements rules.Essential.
func (Stop) Essential() {}

// Decide implements rules.Command.
func (c Stop) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	all, err := choose(v, call.Actor, protocol.PairingRequest(c), "you may end", func(Pairing) bool { return true })
	if err != nil {
		return rules.Decision{}, err
	}
	if own := slices.DeleteFunc(slices.Clone(all), func(p Pairing) bool { return p.Owner != call.Actor }); len(own) > 0 {
		all = own
	}
	return decideEach(all, func(p Pairing) []rules.NewEvent {
		return []rules.NewEvent{p.Event(&events.PairingEnded{Reason: events.ReasonRequested})}
	}), nil
}

// Transfer places, renews or lifts the hold of one transfer.
type Transfer struct {
	protocol.HoldSyncRequest
	// For is the owner, where the actor is their device.
	For string
	// Run is the workflow's run, if any, with which the hold ends.
	Run string
}

// Essential implements rules.Essential, since bringing work back is a way to free a full disk.
func (Transfer) Essential() {}

// Decide implements rules.Command.
func (c Transfer) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	if c.Transfer == "" || box.CheckName(c.Transfer) != nil {
		return rules.Decision{}, protocol.Invalid("transfer", "use a random id", "must have 1 to 63 ASCII letters, digits, _, . and -")
	}
	all, err := Syncing(v, c.For, c.PairingRequest)
	if err != nil {
		return rules.Decision{}, err
	}
	var renewed []string
	decision := decideEach(all, func(p Pairing) []rules.NewEvent {
		transfers := slices.DeleteFunc(slices.Clone(p.Holds), func(hold Hold) bool { return hold.Hold != events.HoldTransfer })
		switch i := slices.IndexFunc(transfers, func(hold Hold) bool { return hold.Transfer == c.Transfer }); {
		case i >= 0 && c.Release:
			return []rules.NewEvent{p.Event(&events.PairingReleased{Hold: events.HoldTransfer, Transfer: c.Transfer})}
		case i >= 0:
			lease, _ := p.endOf(transfers[i])
			renewed = append(renewed, rules.TimerKey(lease.Kind, lease.Target))
		case c.Release:
		case len(transfers) >= maxTransfers:
			err = protocol.Errorf(protocol.CodeLimitReached, "wait for one of them to end", "%d transfers already hold the sync, the most allowed", maxTransfers)
		default:
			return []rules.NewEvent{p.Event(&events.PairingHeld{Hold: events.HoldTransfer, Transfer: c.Transfer, Run: c.Run})}
		}
		return nil
	})
	decision.Heartbeats = renewed
	return decision, err
}

// Sighting is what a device says of one of its pairings.
type Sighting struct {
	Disk *events.DiskReading
	// Halted is nil while the device has not looked.
	Halted *string
}

// Observe gives the ledger a device's sightings, by pairing.
type Observe struct {
	Device    string
	Sightings map[string]Sighting
}

// Essential implements rules.Essential.
func (Observe) Essential() {}

// Decide implements rules.Command.
func (c Observe) Decide(v *state.View, _ rules.Call) (decision rules.Decision, _ error) {
	for _, row := range OfDevice(v, c.Device) {
		seen := c.Sightings[row.ID]
		decision.Events = append(decision.Events, row.judgeDisk(seen.Disk)...)
		switch {
		case seen.Halted == nil || row.Mode != events.ModeSync:
		case *seen.Halted != "" && row.Halted == "":
			decision.Events = append(decision.Events, row.Event(&events.PairingHalted{Why: *seen.Halted}))
		case *seen.Halted == "" && row.Halted != "":
			decision.Events = append(decision.Events, row.Event(&events.PairingResolved{}))
		}
	}
	return decision, nil
}

// Answered says that a pairing's box answers its device.
type Answered struct{ Pairing string }

// Essential implements rules.Essential.
func (Answered) Essential() {}

// Decide implements rules.Command.
func (c Answered) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	row, _ := Pairings.Get(v, c.Pairing)
	return rules.Decision{Events: row.Set(events.HoldUnreachable, false), Heartbeats: []string{rules.TimerKey(timerUnreachable, c.Pairing)}}, nil
}

// Resolve records a person's decision on the halts of their pairings, before their devices carry it out.
type Resolve protocol.ResolveRequest

// Decide implements rules.Command.
func (c Resolve) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	if c.Choice != protocol.ChoiceRefill && c.Choice != protocol.ChoiceAccept {
		return rules.Decision{}, protocol.Invalid("choice", "refill copies back what is missing, and accept lets the deletions through", "must be refill or accept")
	}
	all, err := Syncing(v, call.Actor, c.PairingRequest)
	if err != nil {
		return rules.Decision{}, err
	}
	all = slices.DeleteFunc(all, func(p Pairing) bool { return p.Halted == "" })
	return decideEach(all, func(p Pairing) []rules.NewEvent {
		return []rules.NewEvent{p.Event(&events.PairingDecided{Choice: c.Choice})}
	}), nil
}

// Wake wants a pairing's box running, for a flush or a connection to a mirrored port.
type Wake struct{ Pairing string }

// Decide implements rules.Command.
func (c Wake) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	row, lives := Pairings.Get(v, c.Pairing)
	if !lives {
		return rules.Decision{}, Ended()
	}
	call.Actor = events.SystemActor // whoever may run commands in a box wakes it with each
	return box.Power{Box: row.Box, To: events.PowerRunning}.Decide(v, call)
}

// Ended refuses the use of a pairing that is no more.
func Ended() error {
	return protocol.Errorf(protocol.CodeNotPaired, "`berth sync start DIR BOX` makes another", "the pairing has ended")
}
