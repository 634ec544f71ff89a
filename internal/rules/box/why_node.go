package box

import (
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/device"
)

// node tells what the box's node means for it.
func (x *explainer) node() {
	box, n := x.box, x.box.node(x.v)
	_, kept := box.restorePoint(x.v)
	host, onDevice := device.Hosting(x.v, n.Name)
	if onDevice {
		x.fact("node", box.Created.Position, "its host is device %s, with the fingerprint %s", host.Actor(), host.Fingerprint)
	}
	switch {
	case box.State.Ended() && !kept:
	case n.Removed:
		x.fact("node", n.RemovedAt, "its node %s has been removed, and all that was there is being given up", n.Name)
	case n.Silent() && box.State.Ended():
		x.fact("node", n.SilentAt, "its restore point is on node %s, which fell silent %s", n.Name, x.when(n.SilentSince))
	case n.Silent() && box.State == protocol.BoxRemoving:
		x.fact("node", n.SilentAt, "its node %s fell silent %s; the removal is finished when that returns", n.Name, x.when(n.SilentSince))
	case n.Silent() && onDevice:
		x.fact("node", n.SilentAt, "its device went offline or stopped hosting boxes %s, when the box was %s; it can be used again when that returns, "+
			"and `berth device revoke` gives it up", x.when(n.SilentSince), box.State)
	case n.Silent():
		x.fact("node", n.SilentAt, "its node %s fell silent %s, when the box was %s; it can be used again when that returns, "+
			"and only `berth node remove --force` gives it up", n.Name, x.when(n.SilentSince), box.State)
	case box.Move != nil:
		x.fact("move", box.Move.Position, "it is moving from node %s to node %s; commands wait for that", box.Move.From, box.Move.To)
	case n.Draining:
		if why := planMove(x.v, n, box).stays; why != nil {
			x.fact("move", n.DrainedAt, "its node %s is draining, and it stays: %s; %s", n.Name, why.Message, why.Remedy)
		} else {
			x.fact("move", n.DrainedAt, "its node %s is draining, and it waits for its turn to move", n.Name)
		}
	}
}
