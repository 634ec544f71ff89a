package box

import (
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/state"
)

const remedyNewBox = "`berth why` tells its story, and `berth undelete` brings back a workspace that had changed"

// Resolve finds the box that a user means by an id, a name, or the start of exactly one id. A name means the latest box
// to bear it, which is the live one if there is any.
func Resolve(v *state.View, ref string) (Box, error) {
	if ref == "" || len(ref) > maxNameLength {
		return Box{}, invalid("box", "give the name or id of a box, as `berth ls` lists them", "must have 1 to %d characters", maxNameLength)
	}
	if box, ok := Boxes.Get(v, ref); ok {
		return box, nil
	}
	if box, _ := named(v, ref); box.ID != "" {
		return box, nil
	}
	var found Box
	for _, box := range Boxes.Scan(v, ref, "") {
		if found.ID != "" {
			return Box{}, protocol.Errorf(protocol.CodeBoxAmbiguous, "give more of the id", "%q is the start of both %s and %s", ref, found.ID, box.ID)
		}
		found = box
	}
	if found.ID == "" {
		return Box{}, protocol.Errorf(protocol.CodeBoxNotFound, "`berth ls --all` lists the boxes", "no box has ever had the name or id %q", ref)
	}
	return found, nil
}

func named(v *state.View, name string) (Box, bool) {
	id, ok := names.Get(v, name)
	if !ok {
		return Box{}, false
	}
	box, _ := Boxes.Get(v, id)
	return box, box.Spec.Name == name // unless it was undeleted under another
}

func resolveLive(v *state.View, ref string) (Box, error) {
	box, err := Resolve(v, ref)
	if err == nil && box.Leaving() {
		return box, box.EndError()
	}
	return box, err
}

// EndError says why a box that is Leaving can no longer be used.
func (b Box) EndError() *protocol.Error {
	switch {
	case b.State == protocol.BoxGone:
		return protocol.Errorf(protocol.CodeBoxGone, "start a new one with `berth up`", "box %s is gone: provider %s no longer has it", b.label(), b.Spec.Provider)
	case b.EndReason == events.ReasonExpired:
		return protocol.Errorf(protocol.CodeBoxExpired, "`berth undelete` brings back a workspace that had changed; give the next box a longer --ttl",
			"box %s reached the end of its lifetime at %s", b.label(), b.Spec.ExpiresAt.Format(time.RFC3339))
	case b.EndReason == events.ReasonBootFailed && b.Error != nil:
		return protocol.Errorf(protocol.CodeBoxFailed, b.Error.Remedy, "box %s failed to boot: %s", b.label(), b.Error.Message)
	case b.EndReason == events.ReasonEvent:
		return protocol.Errorf(protocol.CodeBoxRemoved, remedyNewBox, "box %s was removed on the event %s", b.label(), b.Spec.DestroyOn)
	case b.EndReason == events.ReasonClosed:
		return protocol.Errorf(protocol.CodeBoxRemoved, remedyNewBox, "box %s was removed when its last attachment ended", b.label())
	}
	return protocol.Errorf(protocol.CodeBoxRemoved, remedyNewBox, "box %s was removed", b.label())
}

// FindExec returns the exec with that id.
func FindExec(v *state.View, id string) (Exec, error) {
	exec, ok := Execs.Get(v, id)
	if !ok {
		return exec, protocol.Errorf(protocol.CodeExecNotFound, "`berth events --type exec` lists the commands", "no exec has the id %.64q", id)
	}
	return exec, nil
}
