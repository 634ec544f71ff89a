package box

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// Remove destroys a box in any state. One that has already ended is a success.
type Remove protocol.RemoveRequest

// Essential implements rules.Essential.
func (Remove) Essential() {}

// Decide implements rules.Command.
func (c Remove) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	box, err := Reach(v, call.Actor, c.Box, MayRemove)
	if err != nil {
		return rules.Decision{}, err
	}
	if len(box.Attachments) > 0 && !c.Force {
		holders := make([]string, len(box.Attachments))
		for i, attachment := range box.Attachments {
			holders[i] = attachment.Holder
		}
		return rules.Decision{}, protocol.Errorf(protocol.CodeBoxInUse, "detach its holders with `berth detach`, or remove it with --force",
			"box %s is in use, with %s attached", box.label(), strings.Join(holders, ", "))
	}
	decision := rules.Decision{Answer: answerBox(box.ID)}
	if box.Disowned {
		decision.Events = about(box.ID, &events.BoxForgotten{})
	} else if !box.Leaving() || box.State == protocol.BoxRemoving && c.Purge && !box.Purge {
		decision.Events = about(box.ID, &events.BoxRemoveRequested{Reason: cmp.Or(box.EndReason, events.ReasonRequested), Purge: c.Purge})
	}
	if point, kept := box.restorePoint(v); kept && c.Purge {
		decision.Events = append(decision.Events, point.drop(events.ReasonRequested))
	}
	if c.Purge {
		decision.Events = append(decision.Events, dropMarks(v, box.ID, 0, events.ReasonRequested)...)
	}
	return decision, nil
}

// RestorePointName is the name under which the workspace of the box's present life is kept.
func (b Box) RestorePointName() string {
	name := b.ID + "-" + strconv.Itoa(b.Life)
	if b.Reborn { // the original may have a life of that number too, on the same provider
		name += "-" + b.Incarnation
	}
	return name
}

// KeepsWork reports whether the box's removal is to keep a workspace that has changed. In a box that has not booted
// nothing has run, and a half-seeded workspace must not take the place of the restore point that it came from.
func (b Box) KeepsWork() bool { return !b.Purge && b.Boot != "" }

func (b Box) restorePoint(v *state.View) (Snapshot, bool) {
	if b.RestorePoint == "" {
		return Snapshot{}, false
	}
	point, _ := Snapshots.Get(v, b.RestorePoint)
	return point, point.State == SnapshotKept
}

// FindRestorePoint returns the restore point of a box that has ended, or says why there is none.
func (b Box) FindRestorePoint(v *state.View) (Snapshot, error) {
	point, kept := b.restorePoint(v)
	switch {
	case !b.State.Ended():
		return point, protocol.Errorf(protocol.CodeNoRestorePoint, "for an earlier box of that name, give its id from `berth ls --all`",
			"box %s is %s, and has not ended", b.label(), b.State)
	case !kept:
		return point, protocol.Errorf(protocol.CodeNoRestorePoint, "`berth snapshots` lists what is kept, also of earlier boxes with that name", "box %s has no restore point: %s", b.label(), b.whyNoRestorePoint(point))
	}
	return point, nil
}

func (b Box) whyNoRestorePoint(point Snapshot) string {
	switch {
	case b.Purge:
		return "it was purged"
	case b.EndReason == events.ReasonNodeRemoved, point.Dropped != nil && point.Dropped.Reason == events.ReasonNodeRemoved:
		return "its files were given up when node " + b.Spec.Node + " was removed"
	case b.State == protocol.BoxGone:
		return "its provider lost it"
	case b.EndReason == events.ReasonForgotten:
		return "a backup holds no live workspace"
	case point.Dropped != nil && point.Dropped.Reason == events.ReasonNotInBackup:
		return "the backup that this server was restored from lacked it"
	case point.Dropped != nil && point.Dropped.Reason == events.ReasonExpired:
		return "that expired at " + stamp(point.Dropped.Time)
	case point.Dropped != nil && point.Dropped.Reason == events.ReasonLowDisk:
		return "that was deleted at " + stamp(point.Dropped.Time) + ", as the disk was nearly full"
	case point.Dropped != nil && point.Dropped.Reason == events.ReasonRequested:
		return "that was deleted by " + point.Dropped.Actor + " at " + stamp(point.Dropped.Time)
	case b.Boot == "":
		return "it never ran"
	}
	return "its workspace had not changed, or its provider keeps none"
}

// ReadWork records that a box's workspace or restore point is read. That is no activity, and wakes nothing.
type ReadWork protocol.BoxRequest

// Essential implements rules.Essential, since bringing work back is a way to free a full disk.
func (ReadWork) Essential() {}

// Decide implements rules.Command.
func (c ReadWork) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	box, err := Reach(v, call.Actor, c.Box, MayDiff)
	if err != nil {
		return rules.Decision{}, err
	}
	return decided(box.ID, &events.BoxWorkspaceRead{})
}

// MarkApplied records that what was last read of a workspace has been brought back.
type MarkApplied protocol.BoxRequest

// Essential implements rules.Essential.
func (MarkApplied) Essential() {}

// Decide implements rules.Command.
func (c MarkApplied) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	box, err := Reach(v, call.Actor, c.Box, MayApply)
	if err != nil {
		return rules.Decision{}, err
	}
	return decided(box.ID, &events.BoxWorkApplied{})
}
