package pairing

import (
	"cmp"
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/device"
	"github.com/berthworks/berth/internal/state"
)

// Visible returns those of the chosen pairings that are an actor's own, or of their boxes. Overseers see all.
func Visible(v *state.View, actor string, r protocol.PairingRequest) (all []Pairing, _ error) {
	var onDevice device.Device
	var err error
	if r.Device != "" {
		if onDevice, err = device.Find(v, actor, r.Device); err != nil {
			return nil, err
		}
	}
	if r.Box != "" {
		row, err := box.Reach(v, actor, r.Box, box.MayShow)
		if err != nil {
			return nil, err
		}
		all = listed(v, byBox, row.ID)
	} else {
		for _, row := range Pairings.Scan(v, "", "") {
			all = append(all, row)
		}
	}
	who := access.Of(v, actor)
	slices.SortFunc(all, func(a, b Pairing) int { return cmp.Compare(a.Started.Position, b.Started.Position) })
	return slices.DeleteFunc(all, func(p Pairing) bool {
		row, _ := box.Boxes.Get(v, p.Box)
		return r.Device != "" && p.Device != onDevice.ID || !who.ReadsAll() && p.Owner != actor && row.Owner != actor
	}), nil
}

// Syncing returns the chosen pairings of the actor's own that sync a folder. There is at least one.
func Syncing(v *state.View, actor string, r protocol.PairingRequest) ([]Pairing, error) {
	return choose(v, actor, r, "syncs a folder of yours", func(p Pairing) bool { return p.Owner == actor && p.Mode == events.ModeSync })
}

func choose(v *state.View, actor string, r protocol.PairingRequest, which string, chosen func(Pairing) bool) ([]Pairing, error) {
	if r.Box == "" {
		return nil, protocol.Invalid("box", "give the name or id of a box, as `berth sync status` lists them", "is needed")
	}
	all, err := Visible(v, actor, r)
	if all = slices.DeleteFunc(all, func(p Pairing) bool { return !chosen(p) }); err == nil && len(all) == 0 {
		err = protocol.Errorf(protocol.CodeNotPaired, "`berth sync status` lists the pairings, and `berth sync start DIR BOX` makes one", "box %.70q has no pairing that %s", r.Box, which)
	}
	return all, err
}

// Describe returns what the log knows of a pairing. Its Status is empty where only the device can tell.
func (p Pairing) Describe(v *state.View) protocol.Pairing {
	row, _ := box.Boxes.Get(v, p.Box)
	machine, _ := device.Devices.Get(v, p.Device)
	described := protocol.Pairing{
		ID: p.ID, Device: p.Device, DeviceName: machine.Name, Owner: p.Owner, Box: p.Box, BoxName: row.Spec.Name,
		PairingSetup: p.PairingSetup, IgnoredPorts: p.IgnoredPorts, StartedAt: p.Started.Time,
		HeldBy: p.HeldBy(), Holds: []protocol.PairingHold{}, Halted: p.Halted != "", HaltReason: p.Halted,
	}
	for _, hold := range p.Holds {
		described.Holds = append(described.Holds, hold.describe())
		if timer, _ := p.endOf(hold); timer.Kind == timerRetire {
			described.RetiresAt = timer.Due
		}
	}
	switch _, lives := Pairings.Get(v, p.ID); {
	case !lives:
		described.Status = "ended"
	case len(p.Holds) > 0:
		described.Status = "held"
	case described.Halted:
		described.Status = "halted"
	case row.State != protocol.BoxRunning:
		described.Status = "waiting"
	}
	return described
}
