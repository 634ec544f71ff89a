package box

import (
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
)

const remedyNewBox = "`berth why` tells its story, and `berth undelete` brings back a workspace that had changed"

const (
	// maxUnseen bounds how many boxes of others are passed over in search of an actor's own.
	maxUnseen = 256
	// usualPrefix is the shortest start of an id that does not begin some box's by chance.
	usualPrefix = 4
)

// ownNames has each owner's latest box of each name.
var ownNames = state.NewIndex[string]("box-own-name")

// Reach finds the box that an actor means, and checks a right on it. One that they may not see is as if it had never been.
func Reach(v *state.View, actor, ref string, right Right) (Box, error) {
	who := access.Of(v, actor)
	box, err := resolve(v, actor, ref, func(box Box) bool { return box.Allows(who, MayShow) || box.Allows(who, right) })
	if err == nil {
		err = box.require(who, right)
	}
	if err != nil {
		return Box{}, err
	}
	return box, nil
}

// resolve takes an id, a name, or the start of exactly one id. A name means the latest box to bear it, which is the live
// one if there is any.
func resolve(v *state.View, actor, ref string, sees func(Box) bool) (Box, error) {
	if ref == "" || len(ref) > maxNameLength {
		return Box{}, invalid("box", "give the name or id of a box, as `berth ls` lists them", "must have 1 to %d characters", maxNameLength)
	}
	if box, ok := Boxes.Get(v, ref); ok && sees(box) {
		return box, nil
	}
	if box, _ := named(v, ref); box.ID != "" {
		found := sees(box)
		if !found {
			box, found = lastNamed(v, ref, "", sees)
		}
		if found {
			return box, checkNotCaptured(v, actor, ref, box)
		}
	}
	return resolvePrefix(v, ref, sees)
}

// resolvePrefix is apart since its loop moves the results to the heap.
func resolvePrefix(v *state.View, ref string, sees func(Box) bool) (Box, error) {
	var found Box
	unseen := 0
	for _, box := range Boxes.Scan(v, ref, "") {
		switch {
		case unseen == maxUnseen:
			return Box{}, protocol.Errorf(protocol.CodeBoxAmbiguous, "give more of the id", "%q is the start of too many ids", ref)
		case !sees(box):
			unseen++
		case found.ID != "":
			return Box{}, protocol.Errorf(protocol.CodeBoxAmbiguous, "give more of the id", "%q is the start of both %s and %s", ref, found.ID, box.ID)
		default:
			found = box
		}
	}
	if found.ID == "" {
		return Box{}, protocol.Errorf(protocol.CodeBoxNotFound, "`berth ls --all` lists the boxes", "no box that you can see has ever had the name or id %q", ref)
	}
	return found, nil
}

// checkNotCaptured keeps someone from drawing an actor's commands and files into their own box, by giving it the name
// or the start of the id that the actor uses for one of theirs.
func checkNotCaptured(v *state.View, actor, ref string, named Box) error {
	if named.Owner == actor {
		return nil
	}
	own, _ := ownNames.Get(v, actor+"/"+ref)
	if own == "" && len(ref) >= usualPrefix {
		for _, box := range Boxes.Scan(v, ref, "") {
			if box.Owner == actor {
				own = box.ID
			}
		}
	}
	if own == "" {
		return nil
	}
	return protocol.Errorf(protocol.CodeBoxAmbiguous, "give the id of the one that you mean", "%q can mean your box %s, or box %s of %s", ref, own, named.ID, named.Owner)
}

// lastNamed looks back from a rules.LatestFirst key, or from now.
func lastNamed(v *state.View, name, from string, sees func(Box) bool) (Box, bool) {
	unseen := 0
	for _, id := range namings.Scan(v, name+"\x00", from) {
		if box, _ := Boxes.Get(v, id); sees(box) {
			return box, true
		} else if unseen++; unseen == maxUnseen {
			break
		}
	}
	return Box{}, false
}

func named(v *state.View, name string) (Box, bool) {
	id, ok := names.Get(v, name)
	if !ok {
		return Box{}, false
	}
	box, _ := Boxes.Get(v, id)
	return box, box.Spec.Name == name // unless it was undeleted under another
}

// ReachLive is Reach for a box that is neither Leaving nor Disowned.
func ReachLive(v *state.View, actor, ref string, right Right) (Box, error) {
	box, err := Reach(v, actor, ref, right)
	if err == nil && box.Leaving() {
		return box, box.EndError()
	} else if box.Disowned {
		return box, box.NotAdopted()
	}
	return box, err
}

// EndError says why a box that is Leaving can no longer be used.
func (b Box) EndError() *protocol.Error {
	switch {
	case b.EndReason == events.ReasonNodeRemoved && node.IsDevice(b.Spec.Node):
		return protocol.Errorf(protocol.CodeBoxGone, "start a new one with `berth up`", "box %s is gone: it was given up when its device was revoked or removed", b.label())
	case b.EndReason == events.ReasonNodeRemoved:
		return protocol.Errorf(protocol.CodeBoxGone, "start a new one with `berth up`", "box %s is gone: it was given up when node %s was removed", b.label(), b.Spec.Node)
	case b.State == protocol.BoxGone:
		return protocol.Errorf(protocol.CodeBoxGone, "start a new one with `berth up`", "box %s is gone: provider %s no longer has it", b.label(), b.Spec.Provider)
	case b.EndReason == events.ReasonExpired:
		return protocol.Errorf(protocol.CodeBoxExpired, "`berth undelete` brings back a workspace that had changed; give the next box a longer --ttl",
			"box %s reached the end of its lifetime at %s", b.label(), b.Spec.ExpiresAt.Format(time.RFC3339))
	case b.EndReason == events.ReasonBootFailed && b.Error != nil:
		return protocol.Errorf(protocol.CodeBoxFailed, b.Error.Remedy, "box %s failed to boot: %s", b.label(), b.Error.Message)
	case b.EndReason == events.ReasonDeadline:
		return protocol.Errorf(protocol.CodeBoxExpired, "give the next box a later deadline, or one that pauses it", "box %s reached its deadline at %s", b.label(), stamp(b.Due.Time))
	case b.EndReason == events.ReasonEvent:
		return protocol.Errorf(protocol.CodeBoxRemoved, remedyNewBox, "box %s was removed on the event %s", b.label(), b.Spec.DestroyOn)
	case b.EndReason == events.ReasonForgotten:
		return protocol.Errorf(protocol.CodeBoxRemoved, "the original server may still have it", "box %s was ended in this restored copy's ledger", b.label())
	case b.EndReason == events.ReasonClosed:
		return protocol.Errorf(protocol.CodeBoxRemoved, remedyNewBox, "box %s was removed when its last attachment ended", b.label())
	}
	return protocol.Errorf(protocol.CodeBoxRemoved, remedyNewBox, "box %s was removed", b.label())
}

// ReachExec returns the exec with that id and its box, if the actor may see that box.
func ReachExec(v *state.View, actor, id string) (Exec, Box, error) {
	exec, ok := Execs.Get(v, id)
	box, _ := Boxes.Get(v, exec.Box)
	if !ok || !box.Allows(access.Of(v, actor), MayShow) {
		return Exec{}, Box{}, protocol.Errorf(protocol.CodeExecNotFound, "`berth logs BOX` lists the commands", "no exec has the id %.64q", id)
	}
	return exec, box, nil
}

// ControlExec returns an exec that the actor may stream or end.
func ControlExec(v *state.View, actor, id string) (Exec, error) {
	exec, box, err := ReachExec(v, actor, id)
	if err != nil {
		return exec, err
	}
	return exec, box.requireOwn(access.Of(v, actor), exec.Actor, "command "+id)
}
