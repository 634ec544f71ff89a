package box

import (
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/device"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
)

// withFingerprints returns a request that names its devices as the ledger does, since a name can pass to another machine.
func withFingerprints(v *state.View, actor string, r protocol.BootRequest) (protocol.BootRequest, error) {
	if !node.IsDevice(r.Provider) && !slices.ContainsFunc(r.Fallbacks, node.IsDevice) {
		return r, nil
	}
	ids := append([]string{r.Provider}, r.Fallbacks...)
	for i, id := range ids {
		if node.IsDevice(id) {
			host, err := device.FindHost(v, actor, id)
			if err != nil {
				return r, err
			}
			ids[i] = host.Provider()
		}
	}
	r.Provider, r.Fallbacks = ids[0], ids[1:]
	return r, nil
}

// mountsOfFleet returns the mounts that only an admin may ask for. Those of a box that is bound to a device are for that to judge.
func mountsOfFleet(spec events.BoxBootRequested) []events.Mount {
	if node.IsDevice(spec.Node) {
		return nil
	}
	return spec.Mounts
}
