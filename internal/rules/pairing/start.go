package pairing

import (
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/device"
	"github.com/berthworks/berth/internal/state"
)

const (
	maxPerDevice = 32
	maxPerBox    = 16
)

// Between returns the one pairing that a device can have with a box.
func Between(v *state.View, device, box string) (Pairing, bool) {
	for _, row := range listed(v, byBox, box) {
		if row.Device == device {
			return row, true
		}
	}
	return Pairing{}, false
}

// Usable returns the box with which someone may be paired. A pairing reaches as far into it as a command does.
func Usable(v *state.View, actor, ref string) (box.Box, error) {
	return box.ReachLive(v, actor, ref, box.MayExec)
}

// Change returns the event, if one is needed, after which a pairing has the settings that edit leaves.
func (p Pairing) Change(edit func(*events.PairingChanged)) []rules.NewEvent {
	to := events.PairingChanged{Ignore: p.Ignore, Deliver: p.Deliver, Mirroring: p.Mirroring, IgnoredPorts: slices.Clone(p.IgnoredPorts)}
	edit(&to)
	if slices.Equal(to.Ignore, p.Ignore) && to.Deliver == p.Deliver && to.Mirroring == p.Mirroring && slices.Equal(to.IgnoredPorts, p.IgnoredPorts) {
		return nil
	}
	return []rules.NewEvent{p.Event(&to)}
}

// Start returns the events after which a device is paired with a box as setup says. A new pairing gets the id.
func Start(v *state.View, machine device.Device, boxID, id string, setup events.PairingSetup) ([]rules.NewEvent, error) {
	if _, err := Usable(v, machine.Owner, boxID); err != nil {
		return nil, err
	}
	old, paired := Between(v, machine.ID, boxID)
	started := &events.PairingStarted{Device: machine.ID, PairingSetup: setup, IgnoredPorts: old.IgnoredPorts}
	start := []rules.NewEvent{Pairing{ID: id, Box: boxID}.Event(started), machine.Event(&events.DevicePaired{Pairing: id})}
	switch {
	case !paired && len(OfDevice(v, machine.ID)) >= maxPerDevice, !paired && len(listed(v, byBox, boxID)) >= maxPerBox:
		return nil, protocol.Errorf(protocol.CodeLimitReached, "end one with `berth sync stop`; `berth sync status` lists them",
			"a device may have %d pairings, and a box %d", maxPerDevice, maxPerBox)
	case !paired:
		return start, nil
	case setup.Mode == events.ModeMirror:
		return old.Change(func(to *events.PairingChanged) { to.Mirroring = true }), nil
	case old.Mode == events.ModeMirror:
		return slices.Insert(start, 0, old.Event(&events.PairingEnded{Reason: events.ReasonReplaced})), nil
	case old.LocalDir != setup.LocalDir || old.RemoteDir != setup.RemoteDir:
		return nil, protocol.Errorf(protocol.CodeNameInUse, "end that with `berth sync stop` first",
			"device %s already syncs %.200s with %.200s of this box", machine.Name, old.LocalDir, old.RemoteDir)
	}
	return old.Change(func(to *events.PairingChanged) {
		to.Ignore, to.Deliver, to.Mirroring = setup.Ignore, setup.Deliver, setup.Mirroring
	}), nil
}
