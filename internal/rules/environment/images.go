package environment

import (
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
)

// needs is what live boxes and kept snapshots have of versions: their builders' ids, and the names of images.
type needs map[string]bool

func (n needs) add(system events.System) { n[system.Environment], n[system.Image] = true, true }

func needed(v *state.View) needs {
	n := needs{}
	for _, id := range box.Live.Scan(v, "", "") {
		row, _ := box.Boxes.Get(v, id)
		env := Of(v, id)
		if n.add(row.System()); row.Swap != nil {
			n.add(row.Swap.System)
		}
		if n[env.Prepared] = true; env.Previous != nil {
			n.add(*env.Previous)
		}
	}
	for _, id := range box.Kept.Scan(v, "", "") {
		snapshot, _ := box.Snapshots.Get(v, id)
		n.add(events.System{Image: snapshot.Spec.PinnedImage, Environment: snapshot.Spec.Environment})
	}
	// Two builds may have made the same bytes, and a box can be booted from a build's image by its name.
	for builder, version := range versions.Scan(v, "", "") {
		if n[builder] {
			n[version.Image], n[version.Base] = true, true
		}
	}
	return n
}

// maxReleases bounds one commit. Each deletion is followed by another look.
const maxReleases = 64

// release has the images deleted that nothing needs. Those that it may not or need not delete, it only forgets.
func release(v *state.View) (newEvents []rules.NewEvent) {
	var n needs
	for builder, version := range versions.Scan(v, "", "") {
		if n == nil {
			n = needed(v)
		}
		at, _ := node.Nodes.Get(v, version.Node)
		switch {
		case len(newEvents) == maxReleases:
			return newEvents
		case n[builder]:
		case at.Removed, !box.MayDelete(v, version.Box, version.Provider, version.Incarnation):
			newEvents = append(newEvents, about(version.Box, &events.EnvironmentImageDeleted{Builder: builder})...)
		case version.Deleting == 0 && !n[version.Image]:
			newEvents = append(newEvents, about(version.Box, &events.EnvironmentImageReleased{Builder: builder})...)
		}
	}
	return newEvents
}
