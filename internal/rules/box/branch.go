package box

import (
	"cmp"
	"slices"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/state"
)

// Branch returns the events of a new box with the settings and files of a mark or a base. It gets the name if that is free.
// For a fresh start the snapshot becomes its base.
func (s Snapshot) Branch(v *state.View, call rules.Call, id, name string, fresh bool) ([]rules.NewEvent, error) {
	source, err := Reach(v, call.Actor, s.Box, MayFork)
	if err != nil {
		return nil, err
	}
	who := access.Of(v, call.Actor)
	if CheckName(name) != nil || checkNameIsFree(v, who, name, "") != nil {
		name = ""
	}
	spec := s.forkedSpec(source, who, name, call.Now)
	var pinned []rules.NewEvent
	if fresh {
		pinned = []rules.NewEvent{s.event(&events.SnapshotPinned{Box: id})}
	}
	if s.Purpose == events.SnapshotBase { // also for a fork at a fresh start's first message
		spec.Mounts = slices.Clone(spec.Mounts)
		for i, mount := range spec.Mounts { // or the copy would not be private
			spec.Mounts[i].ReadOnly = mount.ReadOnly || mount.Host != ""
		}
	}
	payloads, err := create(v, who, id, spec)
	return append(about(id, payloads...), pinned...), err
}

// CheckBranch refuses what Branch would, before the box's files are copied for it.
func (b Box) CheckBranch(v *state.View, call rules.Call, id string) error {
	_, err := Snapshot{Box: b.ID, Spec: b.Spec}.Branch(v, call, id, "", false)
	return err
}

// Merge says where the three sides of a merge are.
type Merge struct {
	From, Into Box
	// Base and Edited name saved files: the workspace of From when it was last merged or began, and as it is now.
	Base, Edited string
}

// BeginMerge returns a merge of a fresh start's box into its origin's, and the event that has a live one's files kept
// under the id given. It wakes neither.
func BeginMerge(v *state.View, call rules.Call, from, into, snapshot string) (m Merge, newEvents []rules.NewEvent, err error) {
	var intoErr error
	m.From, err = Reach(v, call.Actor, from, MayApply)
	m.Into, intoErr = Usable(v, call.Actor, into, MayCopy)
	if err = cmp.Or(err, intoErr); err != nil {
		return m, nil, err
	} else if m.Into.Spec.ReadOnly {
		return m, nil, readOnly(m.Into)
	}
	if m.From.State.Ended() {
		var point Snapshot
		point, err = m.From.FindRestorePoint(v)
		m.Edited = point.ID
	} else if _, err = Usable(v, call.Actor, from, MayApply); err == nil {
		newEvents, m.Edited = make([]rules.NewEvent, 1), snapshot
		newEvents[0], err = m.From.RequestSnapshot(snapshot, events.SnapshotBase, call.Now)
	}
	if err != nil {
		return m, nil, err
	}
	m.Base, _ = bases.Get(v, from)
	if _, whyNot := FindMark(v, m.Base); whyNot != "" {
		return m, nil, protocol.Errorf(protocol.CodeSnapshotNotFound, "take the edits out with `berth diff` or `berth cp`",
			"box %s has lost the copy that its edits are measured against: %s", m.From.label(), whyNot)
	}
	return m, newEvents, nil
}

// StartMerge records that a workspace is about to be changed.
type StartMerge struct{ Into, Conversation string }

// Decide implements rules.Command.
func (c StartMerge) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	into, err := Usable(v, call.Actor, c.Into, MayCopy)
	err = cmp.Or(err, into.checkStill(into.Life))
	return rules.Decision{Events: about(c.Into, &events.BoxMergeStarted{Conversation: c.Conversation})}, err
}

// FinishMerge records a merge, and makes what was merged the base of the next.
type FinishMerge struct {
	Merge
	Result events.BoxMerged
}

// Essential implements rules.Essential.
func (FinishMerge) Essential() {}

// Decide implements rules.Command.
func (c FinishMerge) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	into, _ := Boxes.Get(v, c.Into.ID)
	if err := into.checkStill(c.Into.Life); err != nil {
		return rules.Decision{}, err
	}
	newEvents := about(c.Into.ID, &c.Result)
	from, _ := Boxes.Get(v, c.From.ID)
	_, restorable := from.restorePoint(v)
	edited, whyNot := FindMark(v, c.Edited)
	fit := restorable || !from.State.Ended()
	if edited.RestorePoint { // whose files an undelete that has begun may have taken
		fit = from.State.Ended() && !edited.isOwnBase(v)
	}
	if whyNot == "" && fit {
		newEvents = slices.Concat(newEvents, dropBase(v, from.ID, events.ReasonUsed), []rules.NewEvent{edited.event(&events.SnapshotPinned{Box: from.ID})})
	}
	return rules.Decision{Events: newEvents}, nil
}
