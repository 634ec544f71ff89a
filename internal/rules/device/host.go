package device

import (
	"slices"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
)

// minFingerprintPrefix is how many of a fingerprint's first digits name a device in a provider's id.
const minFingerprintPrefix = 12

// Provider returns the id of the provider, and the name of the node, as which the device hosts boxes.
func (d Device) Provider() string { return node.DevicePrefix + d.Fingerprint }

// Hosting returns the device behind a provider's id as the ledger has it, also one that has been revoked.
func Hosting(v *state.View, provider string) (Device, bool) {
	fingerprint, isDevice := strings.CutPrefix(provider, node.DevicePrefix)
	if !isDevice {
		return Device{}, false
	}
	id, _ := fingerprints.Get(v, fingerprint)
	return Devices.Get(v, id)
}

// FindHost returns the device of their own that an actor means by "device:NAME", or by its id or fingerprint.
func FindHost(v *state.View, actor, provider string) (Device, error) {
	ref := strings.TrimPrefix(provider, node.DevicePrefix)
	meant := slices.DeleteFunc(ownedBy(v, actor), func(d Device) bool {
		named := d.Name == ref || d.ID == ref || d.Actor() == ref || len(ref) >= minFingerprintPrefix && strings.HasPrefix(d.Fingerprint, ref)
		return !named || !d.active()
	})
	switch {
	case len(meant) == 1:
		return meant[0], nil
	case len(meant) > 1:
		return Device{}, protocol.Errorf(protocol.CodeInvalidRequest, "give the whole fingerprint, which `berth device ls --json` shows",
			"%q could mean device %s or device %s", provider, meant[0].Actor(), meant[1].Actor())
	}
	other, err := Find(v, actor, ref)
	if err == nil {
		err = other.notOwn()
	}
	return Device{}, err
}

// CheckHost refuses a box on a device that is not its owner's. Any other provider passes.
func CheckHost(v *state.View, owner, provider string) error {
	if row, known := Hosting(v, provider); known && row.Owner != owner {
		return row.notOwn()
	}
	return nil
}

func (d Device) notOwn() error {
	return protocol.Errorf(protocol.CodeForbidden, "ask "+d.Owner+" to boot the box and share it", "only its owner boots boxes on device %s", d.Actor())
}

// NotHosting is the refusal of a box by a device whose switch is off.
func (d Device) NotHosting() *protocol.Error {
	return protocol.Errorf(protocol.CodeDeviceRefused, "on that machine, run `berth device set --manage-boxes`, which its agent follows within two seconds",
		"device %s has not been allowed to host boxes", d.Name)
}

// Lend is node.Lend for a device, whose revocation may have overtaken it.
type Lend struct{ node.Lend }

// Decide implements rules.Command.
func (c Lend) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	if _, err := SignIn(v, strings.TrimPrefix(c.Provider, node.DevicePrefix)); err != nil {
		return rules.Decision{}, err
	}
	return c.Lend.Decide(v, call)
}

// giveUpBoxes follows a revocation, after which nothing on the device can be reached again.
func giveUpBoxes(v *state.View, id string) []rules.NewEvent {
	row, _ := Devices.Get(v, id)
	if host, hosts := node.LenderOf(v, row.Provider()); hosts {
		return node.About(host.Name, &events.NodeRemoved{}).Events
	}
	return nil
}
