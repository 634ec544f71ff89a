package errand

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/device"
	"github.com/berthworks/berth/internal/rules/pairing"
	"github.com/berthworks/berth/internal/state"
)

const (
	usualTimeout = 20 * time.Second
	longTimeout  = 8 * time.Minute

	maxUnderWay     = 16
	maxIgnoredPorts = 256
)

// Give stores a command that has passed Check.
type Give struct {
	ID      string
	Request protocol.DeviceCommandRequest
	// Start, if set, is the pairing that a sync-install must make as it is, or not at all.
	Start *protocol.StartSyncRequest
	// Answering is the id of the device if that has just answered. Nothing is stored for any other, so nothing runs later.
	Answering string
}

// Given is the answer to Give: all that the device is told.
type Given struct {
	Errand
	BoxName  string   `json:"boxName,omitzero"`
	Pairings []string `json:"pairings,omitempty"`
	Changed  uint64   `json:"changed"`
}

// Decide implements rules.Command.
func (c Give) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	r := c.Request
	machine, err := device.FindOwn(v, call.Actor, r.Device)
	if err != nil {
		return rules.Decision{}, err
	}
	given, timeout := Given{Errand: Errand{ID: c.ID}}, usualTimeout
	if r.Command == protocol.CommandSyncInstall || r.Command == protocol.CommandDevRestart {
		timeout = longTimeout
	}
	given.Device, given.Command, given.Deadline = machine.ID, r.Command, call.Now.Add(timeout)
	var effects []rules.NewEvent
	if r.Command == protocol.CommandSyncInstall {
		err = c.planInstall(v, machine, &given)
	} else {
		effects, err = c.affect(v, machine, &given)
	}
	if ids, _ := underWay.Get(v, machine.ID); err == nil && len(ids) >= maxUnderWay {
		err = protocol.Errorf(protocol.CodeLimitReached, "wait for one of them to end", "device %s already has %d commands under way, the most allowed", machine.Name, maxUnderWay)
	}
	if err == nil && c.Answering != machine.ID {
		err = Unreachable(machine.Name)
	}
	requested := given.DeviceCommandRequested
	return rules.Decision{Events: append([]rules.NewEvent{given.event(&requested)}, effects...), Answer: func(v *state.View) any {
		given.Changed = pairing.Changed(v, machine.ID)
		return given
	}}, err
}

// Unreachable says that a device was not asked to do anything.
func Unreachable(name string) error {
	return protocol.Errorf(protocol.CodeDeviceUnreachable, "start `berth device run` on it, then ask again; nothing will be done meanwhile", "device %s does not answer", name)
}

func (c Give) planInstall(v *state.View, machine device.Device, given *Given) (err error) {
	r := c.Request
	var row box.Box
	if r.Box != nil {
		row, err = pairing.Usable(v, machine.Owner, *r.Box)
	} else {
		row, err = onlyBox(v, machine.Owner)
	}
	if err != nil {
		return err
	}
	given.Box, given.BoxName = row.ID, row.Spec.Name
	old, paired := pairing.Between(v, machine.ID, row.ID)
	if paired {
		given.Pairings = []string{old.ID}
	}
	switch {
	case c.Start != nil && row.Owner != machine.Owner:
		return protocol.Errorf(protocol.CodeForbidden, "`berth device command DEVICE sync-install --mode mirror` forwards its ports, and `berth cp` copies files",
			"only its owner, %s, can sync a folder with box %s", row.Owner, cmp.Or(row.Spec.Name, row.ID))
	case c.Start != nil:
		setup, err := setupOf(*c.Start, old.PairingSetup)
		if given.Install = &setup; err != nil {
			return err
		}
	case r.Mode == events.ModeMirror || row.Owner != machine.Owner:
		given.Install = &events.PairingSetup{Mode: events.ModeMirror, Mirroring: true}
	default:
		given.Install = new(old.PairingSetup)
		given.Install.Mode, given.Install.RemoteDir = events.ModeSync, cmp.Or(old.RemoteDir, workspace)
		if r.LocalDir != nil {
			given.Install.LocalDir = *r.LocalDir
		}
	}
	// Only the device can tell whether its folder is the one that is paired already.
	trial := *given.Install
	trial.LocalDir = old.LocalDir
	_, err = pairing.Start(v, machine, row.ID, c.ID, trial)
	return err
}

func onlyBox(v *state.View, owner string) (only box.Box, _ error) {
	for _, id := range box.Live.Scan(v, "", "") {
		if row, _ := box.Boxes.Get(v, id); row.Owner == owner && !row.Leaving() {
			if only.ID != "" {
				return only, protocol.Invalid("sandboxId", "name one with --box", "is needed, since you have more than one live box")
			}
			only = row
		}
	}
	if only.ID == "" {
		return only, protocol.Errorf(protocol.CodeBoxNotFound, "start one with `berth up`", "you have no live box")
	}
	return only, nil
}

// affect returns what a command changes about the pairings that it covers.
func (c Give) affect(v *state.View, machine device.Device, given *Given) (effects []rules.NewEvent, _ error) {
	r, covered := c.Request, pairing.OfDevice(v, machine.ID)
	if r.Box != nil {
		row, err := box.Reach(v, machine.Owner, *r.Box, box.MayShow)
		if err != nil {
			return nil, err
		}
		given.Box, covered = row.ID, slices.DeleteFunc(covered, func(p pairing.Pairing) bool { return p.Box != row.ID })
	}
	for _, row := range covered {
		given.Pairings = append(given.Pairings, row.ID)
		switch r.Command {
		case protocol.CommandMirrorOn, protocol.CommandMirrorOff:
			effects = append(effects, row.Change(func(to *events.PairingChanged) { to.Mirroring = r.Command == protocol.CommandMirrorOn })...)
		case protocol.CommandMirrorIgnore, protocol.CommandMirrorUnignore:
			given.Port = *r.Port
			ports := slices.DeleteFunc(slices.Clone(row.IgnoredPorts), func(port int) bool { return port == given.Port })
			if r.Command == protocol.CommandMirrorIgnore {
				ports = slices.Sorted(slices.Values(append(ports, given.Port)))
			}
			if len(ports) > maxIgnoredPorts {
				return nil, protocol.Errorf(protocol.CodeLimitReached, "use mirror-off, or mirror-unignore on others", "a pairing may ignore %d ports", maxIgnoredPorts)
			}
			effects = append(effects, row.Change(func(to *events.PairingChanged) { to.IgnoredPorts = ports })...)
		case protocol.CommandSyncPause, protocol.CommandSyncResume:
			effects = append(effects, row.Set(events.HoldOwner, r.Command == protocol.CommandSyncPause)...)
		case protocol.CommandSyncUnpair:
			effects = append(effects, row.Event(&events.PairingEnded{Reason: events.ReasonRequested}))
		}
	}
	return effects, nil
}

// Finish stores a device's reply, unless the command has timed out.
type Finish struct {
	ID     string
	Result events.DeviceCommandFinished
	// LocalDir is the folder of a sync-install, as the device has made it absolute.
	LocalDir string
}

// Essential implements rules.Essential.
func (Finish) Essential() {}

// Decide implements rules.Command.
func (c Finish) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	row, known := Errands.Get(v, c.ID)
	if !known || row.Result != nil {
		return rules.Decision{}, nil
	}
	result := c.Result
	var effects []rules.NewEvent
	if result.Refused = result.Refused && !result.OK; result.OK && row.Install != nil {
		var err error
		effects, err = c.install(v, row)
		if failure, failed := errors.AsType[*protocol.Error](err); failed {
			result.OK, result.Message = false, failure.Message+"; "+failure.Remedy
		}
	}
	return rules.Decision{Events: append([]rules.NewEvent{row.event(&result)}, effects...)}, nil
}

func (c Finish) install(v *state.View, row Errand) ([]rules.NewEvent, error) {
	asked, _ := device.Devices.Get(v, row.Device)
	machine, err := device.SignIn(v, asked.Fingerprint)
	setup := *row.Install
	if setup.Mode == events.ModeSync {
		setup.LocalDir, err = c.LocalDir, cmp.Or(err, checkLocalDir(c.LocalDir))
	}
	if err != nil {
		return nil, err
	}
	return pairing.Start(v, machine, row.Box, row.ID, setup)
}

// Cut is what a command ends with whose reply can no longer come.
const Cut = "the connection to the device broke, and it may have done all or part of it"

// Reconnected ends the commands that a device was given on an earlier connection, as by a server that was then killed.
type Reconnected struct{ Device string }

// Essential implements rules.Essential.
func (Reconnected) Essential() {}

// Decide implements rules.Command.
func (c Reconnected) Decide(v *state.View, _ rules.Call) (decision rules.Decision, _ error) {
	ids, _ := underWay.Get(v, c.Device)
	for _, id := range ids {
		row, _ := Errands.Get(v, id)
		decision.Events = append(decision.Events, row.event(&events.DeviceCommandFinished{Message: Cut}))
	}
	return decision, nil
}
