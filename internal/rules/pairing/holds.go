package pairing

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/device"
	"github.com/berthworks/berth/internal/state"
)

const (
	gib = 1 << 30
	// The floor of free space is a fiftieth of the drive, within these bounds.
	lowestFloor, highestFloor = 5 * gib, 20 * gib
	// diskMargin keeps a drive that hovers at its floor from starting and stopping the sync.
	diskMargin = 2 * gib
)

// meanings has the holds in the order in which they are listed.
var meanings = []struct {
	hold          events.Hold
	why, liftedBy string
}{
	{events.HoldOwner, "a person paused it", "`berth sync resume`"},
	{events.HoldGone, "the box was removed, and cannot be brought back", "nothing; `berth sync stop` ends the pairing now"},
	{events.HoldMissing, "the box's provider does not have it", "the box's return; after a restore, `berth adopt`"},
	{events.HoldTrashed, "the box was removed, and has a restore point", "`berth undelete`"},
	{events.HoldSwap, "the box is being restarted, rebuilt or rolled back", "the box running again"},
	{events.HoldUnreachable, "the device could not reach the box for an hour", "the box's next answer to the device"},
	{events.HoldLowDisk, "the device's drive is nearly full", "more free space"},
	{events.HoldTransfer, "an apply or a delivery is writing into the folder", "its end, also by a crash"},
}

func rank(hold events.Hold) int {
	for i, meaning := range meanings {
		if meaning.hold == hold {
			return i
		}
	}
	return len(meanings)
}

func (h Hold) describe() protocol.PairingHold {
	described := protocol.PairingHold{
		Hold: h.Hold, By: h.Actor, Since: h.Time, Position: h.Position, Disk: h.Disk, Why: "a later version of berth placed it", LiftedBy: "that version",
	}
	if i := rank(h.Hold); i < len(meanings) {
		described.Why, described.LiftedBy = meanings[i].why, meanings[i].liftedBy
	}
	if h.Run != "" {
		described.Why, described.LiftedBy = "workflow run "+h.Run+" placed it", "that run, at the latest as it ends"
	}
	if h.Disk != nil {
		described.Why = fmt.Sprintf("the device's drive had %s free, under its floor of %s", size(h.Disk.FreeBytes), size(floorOf(*h.Disk)))
		described.LiftedBy = size(liftedAt(*h.Disk)) + " free, or a lower `berth device set --disk-floor`"
	}
	return described
}

func size(bytes int64) string {
	if bytes < gib {
		return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
	}
	return fmt.Sprintf("%.1f GiB", float64(bytes)/gib)
}

// HeldBy lists the holds that stand, each once.
func (p Pairing) HeldBy() []events.Hold {
	holds := []events.Hold{}
	for _, hold := range p.Holds {
		holds = append(holds, hold.Hold)
	}
	return slices.Compact(holds)
}

func (p Pairing) has(hold events.Hold) bool {
	return slices.ContainsFunc(p.Holds, func(other Hold) bool { return other.Hold == hold })
}

// Set returns the event, if one is needed, after which a hold stands or does not. A pairing that only mirrors has none.
func (p Pairing) Set(hold events.Hold, stands bool) []rules.NewEvent {
	switch {
	case p.Mode != events.ModeSync || p.has(hold) == stands:
		return nil
	case stands:
		return []rules.NewEvent{p.Event(&events.PairingHeld{Hold: hold})}
	}
	return []rules.NewEvent{p.Event(&events.PairingReleased{Hold: hold})}
}

// CheckFree refuses a sync that a hold forbids. Under unreachable alone it may try, since only an answer lifts that.
func (p Pairing) CheckFree() error {
	for _, hold := range p.Holds {
		if described := hold.describe(); hold.Hold != events.HoldUnreachable {
			return protocol.Errorf(protocol.CodeSyncHeld, "it is lifted by "+described.LiftedBy, "the sync is held by %s: %s", hold.Hold, described.Why)
		}
	}
	return nil
}

// CheckFlushable says why a flush could not end. It can wait for a restart or a transfer.
func CheckFlushable(v *state.View, id string) error {
	row, lives := Pairings.Get(v, id)
	if !lives {
		return Ended()
	} else if row.Halted != "" {
		return protocol.Errorf(protocol.CodeSyncHalted, "decide how it goes on with `berth sync resolve`", "the sync has halted: %s", row.Halted)
	}
	row.Holds = slices.DeleteFunc(slices.Clone(row.Holds), func(hold Hold) bool { return hold.Hold == events.HoldSwap || hold.Hold == events.HoldTransfer })
	return row.CheckFree()
}

func floorOf(disk events.DiskReading) int64 {
	if disk.FloorBytes > 0 {
		return disk.FloorBytes
	}
	return min(max(disk.TotalBytes/50, lowestFloor), highestFloor)
}

// liftedAt stays within reach of a small drive, for which its owner has set a small floor.
func liftedAt(disk events.DiskReading) int64 { return floorOf(disk) + min(floorOf(disk), diskMargin) }

// judgeDisk takes nil for a drive that cannot be read, which changes nothing.
func (p Pairing) judgeDisk(disk *events.DiskReading) []rules.NewEvent {
	switch held := p.has(events.HoldLowDisk); {
	case disk == nil || p.Mode != events.ModeSync || disk.TotalBytes <= 0 || disk.FreeBytes < 0 || disk.FloorBytes > 1<<60:
	case !held && disk.FreeBytes < floorOf(*disk):
		return []rules.NewEvent{p.Event(&events.PairingHeld{Hold: events.HoldLowDisk, Disk: disk})}
	case held && disk.FreeBytes >= liftedAt(*disk):
		return []rules.NewEvent{p.Event(&events.PairingReleased{Hold: events.HoldLowDisk, Disk: disk})}
	}
	return nil
}

// React implements rules.Set.
func (Rules) React(v *state.View, fact rules.Fact) (newEvents []rules.NewEvent) {
	if _, revoked := fact.Payload.(*events.DeviceRevoked); revoked {
		for _, row := range OfDevice(v, strings.TrimPrefix(fact.Subject, device.Subject(""))) {
			newEvents = append(newEvents, row.Event(&events.PairingEnded{Reason: events.ReasonDeviceRevoked}))
		}
	} else if concernsPairings(fact) {
		for _, row := range listed(v, byBox, fact.Box) {
			newEvents = append(newEvents, row.follow(v, fact)...)
		}
	}
	return newEvents
}

// follow returns what an event of its box means for a pairing.
func (p Pairing) follow(v *state.View, fact rules.Fact) []rules.NewEvent {
	row, _ := box.Boxes.Get(v, p.Box)
	_, noPoint := row.FindRestorePoint(v)
	trashed, lost := noPoint == nil, row.State == protocol.BoxGone
	restarts := false
	switch e := fact.Payload.(type) {
	case *events.BoxShared, *events.BoxUnshared:
		// Someone whose token has only expired keeps their pairings for the next.
		if who := (access.Principal{Name: p.Owner, Role: events.RoleMember}); !access.Of(v, p.Owner).IsAdmin() && !row.Allows(who, box.MayExec) {
			return []rules.NewEvent{p.Event(&events.PairingEnded{Reason: events.ReasonUnshared})}
		}
	case *events.BoxSleepRequested:
		restarts = e.Reason == events.ReasonRestart
	case *events.BoxSwapStarted:
		restarts = true
	}
	if p.Mode != events.ModeSync && row.State.Ended() && !trashed {
		return []rules.NewEvent{p.Event(&events.PairingEnded{Reason: events.ReasonBoxEnded})}
	}
	return slices.Concat(
		p.Set(events.HoldGone, row.State.Ended() && !trashed && !lost),
		p.Set(events.HoldMissing, lost || row.Disowned),
		p.Set(events.HoldTrashed, trashed),
		p.Set(events.HoldSwap, restarts || p.has(events.HoldSwap) && !row.Ready()),
	)
}

// Missing returns the boxes that their providers have lost, and that a pairing still waits for.
func Missing(v *state.View) (lost []box.Box) {
	for id := range byBox.Scan(v, "", "") {
		if row, _ := box.Boxes.Get(v, id); row.State == protocol.BoxGone {
			lost = append(lost, row)
		}
	}
	return lost
}
