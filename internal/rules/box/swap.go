package box

import (
	"cmp"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// A box that is to have another system sleeps, and is booted on that. If the boot fails, it may have come up all the same,
// so the box is put to sleep once more and wakes on the system that the ledger has.

// Swap is a change of a box's system that has not ended.
type Swap struct {
	events.BoxSwapRequested
	Started bool `json:"started,omitzero"`
}

// Stamp is what an environment gives to each command of the boxes that have it.
type Stamp struct {
	Hash string         `json:"hash"`
	Env  *events.Sealed `json:"env,omitzero"`
}

// Stamps are written by the rules of environments, under the names that events.System has for them.
var Stamps = state.NewTable[Stamp]("box-stamp")

// System returns the one that the box has.
func (b Box) System() events.System {
	return events.System{Image: b.Spec.PinnedImage, Environment: b.Spec.Environment}
}

// CheckSwap refuses a change of system that cannot begin now.
func (b Box) CheckSwap() *protocol.Error {
	if b.Swap != nil {
		return protocol.Errorf(protocol.CodeUnavailable, "try again shortly", "box %s is being swapped onto another system", b.label())
	} else if b.Move != nil {
		return protocol.Errorf(protocol.CodeUnavailable, "try again shortly", "box %s is moving to another node", b.label())
	}
	return nil
}

// nextForSwap lets snapshots end first, since each says which system it was taken on.
func nextForSwap(v *state.View, box Box) []events.Payload {
	switch {
	case len(box.Snapshots) > 0:
		return nil
	case box.State == protocol.BoxPaused && len(box.Transfers) > 0:
		return wake(v, box)
	case box.State != protocol.BoxAsleep && len(box.Transfers) > 0:
		return nil
	case box.State != protocol.BoxAsleep:
		return []events.Payload{&events.BoxSleepRequested{Reason: events.ReasonRestart}}
	}
	steps := wake(v, box)
	if failed, is := steps[0].(*events.BoxResumeFailed); is {
		return []events.Payload{&events.BoxSwapFailed{Error: failed.Error}}
	}
	steps[len(steps)-1] = &events.BoxSwapStarted{}
	return steps
}

func failedSwap(failure *events.Failure) []events.Payload {
	return []events.Payload{&events.BoxSwapFailed{Error: *failure}, &events.BoxSleepRequested{Reason: events.ReasonRestart}}
}

// swapping folds the events of a change of system.
func (e *evolution) swapping() {
	box := &e.box
	if p, begins := e.fact.Payload.(*events.BoxSwapRequested); begins {
		box.Swap = &Swap{BoxSwapRequested: *p}
	}
	if box.Swap == nil {
		return
	}
	switch p := e.fact.Payload.(type) {
	case *events.BoxSwapStarted:
		box.Swap = &Swap{BoxSwapRequested: box.Swap.BoxSwapRequested, Started: true}
		e.begin(ActionSwap, maxLifecycleFailures)
	case *events.BoxSwapped:
		box.Spec.PinnedImage, box.Spec.Environment, box.Notes, box.Swap = box.Swap.Image, box.Swap.Environment, p.Notes, nil
		e.run(p.Boot)
	case *events.BoxSwapFailed:
		if box.Swap.Started {
			e.endStep()
			box.Want = cmp.Or(box.Want, events.PowerRunning)
		}
		box.Swap = nil
	}
}

// CheckNotSwapping refuses a snapshot that would not know which system it is of.
func CheckNotSwapping(v *state.View, newEvent rules.NewEvent) error {
	if _, snapshots := newEvent.Payload.(*events.SnapshotRequested); snapshots {
		if box, _ := Boxes.Get(v, newEvent.Box); box.Swap != nil {
			return box.CheckSwap()
		}
	}
	return nil
}
