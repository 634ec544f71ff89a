package box

import (
	"cmp"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/state"
)

// SnapshotState says how far a snapshot has come.
type SnapshotState string

// The states of a snapshot, in order.
const (
	SnapshotSaving   SnapshotState = "saving"
	SnapshotKept     SnapshotState = "kept"
	snapshotDropped  SnapshotState = "dropped" // boots may still read it
	SnapshotDeleting SnapshotState = "deleting"
	SnapshotDeleted  SnapshotState = "deleted"
)

// Snapshot is a box's files as its provider keeps them. A restore point is one that the box's removal made.
type Snapshot struct {
	ID           string                  `json:"id"`
	Name         string                  `json:"name,omitzero"`
	Box          string                  `json:"box"`
	Actor        string                  `json:"actor"`
	Spec         events.BoxBootRequested `json:"spec"` // the box's, at the time
	TTLMs        int64                   `json:"ttlMs,omitzero"`
	RestorePoint bool                    `json:"restorePoint,omitzero"`
	ForFork      bool                    `json:"forFork,omitzero"`
	Purpose      events.SnapshotPurpose  `json:"purpose,omitzero"`
	Applied      bool                    `json:"applied,omitzero"`
	Created      rules.EventRef          `json:"created"`
	ExpiresAt    time.Time               `json:"expiresAt,omitzero"`

	State   SnapshotState   `json:"state"`
	Readers []string        `json:"readers,omitempty"` // the boxes that are booting from it
	Moving  bool            `json:"moving,omitzero"`
	Error   *events.Failure `json:"error,omitzero"`
	Dropped *Cause          `json:"dropped,omitzero"`
	// Astray says that an attempt which no longer counts may yet write its files.
	Astray bool `json:"astray,omitzero"`
	// SameAs is the mark that stands for this one, and Marked the latest time that a mark stands for.
	SameAs string    `json:"sameAs,omitzero"`
	Marked time.Time `json:"marked,omitzero"`
}

// The tables of snapshots.
var (
	Snapshots = state.NewTable[Snapshot]("snapshot")
	// Kept has the id of each that can be used, by the position of its first event.
	Kept = state.NewIndex[string]("snapshot-kept")

	snapshotNames = state.NewTable[string]("snapshot-name")
)

// SnapshotSubject returns the subject of a snapshot's events.
func SnapshotSubject(id string) string { return "snapshot/" + id }

func (s Snapshot) event(payload events.Payload) rules.NewEvent {
	return rules.NewEvent{Subject: SnapshotSubject(s.ID), Box: s.Box, Payload: payload}
}

func (s Snapshot) drop(reason events.Reason) rules.NewEvent {
	return s.event(&events.SnapshotDropped{Reason: reason})
}

// IsForOneBoot reports whether the boot that reads the snapshot is its last use, and may take its files.
func (s Snapshot) IsForOneBoot() bool { return s.RestorePoint || s.ForFork }

// unapplied reports whether a restore point holds work on a copied folder that has not been brought back.
func (s Snapshot) unapplied() bool { return s.RestorePoint && s.Spec.Upload != "" && !s.Applied }

// reachSnapshot returns the snapshot or restore point with that name or id, if it can be used, and checks a right on its box.
func reachSnapshot(v *state.View, who access.Principal, ref string, right Right) (Snapshot, Box, error) {
	// The id comes first, or anyone could capture it by taking it as a name.
	snapshot, isID := Snapshots.Get(v, ref)
	if id, isName := snapshotNames.Get(v, ref); isName && !isID {
		snapshot, _ = Snapshots.Get(v, id)
	}
	box, _ := Boxes.Get(v, snapshot.Box)
	if dropped := snapshot.Dropped; dropped != nil && dropped.Reason == events.ReasonNodeRemoved && box.Allows(who, MayShow) {
		return snapshot, box, protocol.Errorf(protocol.CodeSnapshotNotFound, "`berth snapshots` lists what is kept", "%s was given up when node %s was removed", snapshot.ID, snapshot.Spec.Node)
	}
	if snapshot.State != SnapshotKept || snapshot.Purpose == events.SnapshotBase || !box.Allows(who, MayShow) {
		return snapshot, box, protocol.Errorf(protocol.CodeSnapshotNotFound, "`berth snapshots` lists what is kept", "no snapshot has the name or id %.70q", ref)
	}
	return snapshot, box, box.require(who, right)
}

func startFromSnapshot(v *state.View, who access.Principal, spec *events.BoxBootRequested, ref string) error {
	if ref == "" {
		return nil
	}
	snapshot, _, err := reachSnapshot(v, who, ref, MayFork)
	switch {
	case err != nil:
		return err
	case snapshot.IsForOneBoot():
		return invalid("from", "bring its box back with `berth undelete`, and take a snapshot of that", "names %s, which is no snapshot that can be shared", snapshot.ID)
	case spec.Provider != "" && spec.Provider != snapshot.Spec.Provider || len(spec.Fallbacks) > 0:
		return protocol.Errorf(protocol.CodeCannotEnforce, "leave the provider out", "snapshot %s can only be used on provider %s", ref, snapshot.Spec.Provider)
	case spec.Node != "" && spec.Node != snapshot.Spec.Node:
		return protocol.Errorf(protocol.CodeCannotEnforce, "leave the node and the host's paths out, or name that node",
			"snapshot %s lies on node %s, and the box would be on %.70s", ref, snapshot.Spec.Node, spec.Node)
	case !hasImage(snapshot.Spec.BoxSetup, spec.Image, spec.ImageUpload) || spec.RefreshImage:
		return protocol.Errorf(protocol.CodeCannotEnforce, "leave the image out", "snapshot %s can only be used with the system that it was taken on", ref)
	}
	spec.Image, spec.PinnedImage, spec.Environment = snapshot.Spec.Image, snapshot.Spec.PinnedImage, snapshot.Spec.Environment
	spec.From, spec.Provider, spec.Node = snapshot.ID, snapshot.Spec.Provider, snapshot.Spec.Node
	spec.Upload, spec.CopiedFrom = snapshot.Spec.Upload, snapshot.Spec.CopiedFrom
	return nil
}

// TakeSnapshot asks for a copy of a box's files. It wakes nothing.
type TakeSnapshot struct {
	ID      string
	Request protocol.SnapshotRequest
	// Fork, if set, is the box that the snapshot is only taken for, whose refusal is better told before the copy is made.
	Fork *protocol.ForkRequest
}

// Decide implements rules.Command.
func (c TakeSnapshot) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	box, err := reachPresent(v, call.Actor, c.Request.Box, c.right())
	if err == nil {
		err = c.check(v, access.Of(v, call.Actor), box)
	}
	if err != nil {
		return rules.Decision{}, err
	}
	requested := &events.SnapshotRequested{Name: c.Request.Name, ForFork: c.Fork != nil}
	switch {
	case requested.ForFork:
		requested.ExpiresAt = call.Now.Add(day)
	case requested.Name == "":
		requested.ExpiresAt = call.Now.Add(keepFor)
	}
	return rules.Decision{Events: []rules.NewEvent{Snapshot{ID: c.ID, Box: box.ID}.event(requested)}, Answer: answerSnapshot(c.ID)}, nil
}

func (c TakeSnapshot) right() Right {
	if c.Fork != nil {
		return MayFork
	}
	return MaySnapshot
}

func (c TakeSnapshot) check(v *state.View, who access.Principal, box Box) error {
	if err := CheckName(c.Request.Name); err != nil {
		return err
	}
	if _, taken := snapshotNames.Get(v, c.Request.Name); taken {
		return protocol.Errorf(protocol.CodeNameInUse, "choose another name, or delete that one with `berth snapshots rm`", "there is already a snapshot named %s", c.Request.Name)
	}
	if box.State == protocol.BoxBooting {
		return protocol.Errorf(protocol.CodeUnavailable, "try again once it runs", "box %s is still booting", box.label())
	}
	if len(box.Snapshots) >= maxSnapshots {
		return limitReached(box, "snapshots under way", maxSnapshots)
	}
	if c.Fork == nil {
		return nil
	}
	if err := CheckName(c.Fork.Name); err != nil {
		return err
	}
	spec := box.Spec
	spec.Name, spec.From, spec.Fallbacks, spec.EgressIP = c.Fork.Name, "", nil, ""
	_, err := create(v, who, c.ID, spec)
	return err
}

// DropSnapshot gives up a snapshot or a restore point.
type DropSnapshot protocol.DropSnapshotRequest

// Essential implements rules.Essential.
func (DropSnapshot) Essential() {}

// Decide implements rules.Command.
func (c DropSnapshot) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	who := access.Of(v, call.Actor)
	snapshot, box, err := reachSnapshot(v, who, c.Snapshot, MayShow)
	if err == nil && snapshot.RestorePoint {
		err = box.require(who, MayRemove)
	} else if err == nil {
		err = cmp.Or(box.require(who, MaySnapshot), box.requireOwn(who, snapshot.Actor, "snapshot "+snapshot.ID))
	}
	if err != nil {
		return rules.Decision{}, err
	}
	return rules.Decision{Events: []rules.NewEvent{snapshot.drop(events.ReasonRequested)}, Answer: answerSnapshot(snapshot.ID)}, nil
}

// AbandonFork returns the event that gives up a snapshot which was taken for a fork that will not come.
func AbandonFork(v *state.View, id string) []rules.NewEvent {
	switch snapshot, _ := Snapshots.Get(v, id); {
	case !snapshot.ForFork:
	case snapshot.State == SnapshotKept:
		return []rules.NewEvent{snapshot.drop(events.ReasonRequested)}
	case snapshot.State == SnapshotSaving:
		why := protocol.Errorf(protocol.CodeRunEnded, "none is needed", "the step that was to fork the box has ended")
		return []rules.NewEvent{snapshot.event(&events.SnapshotFailed{Error: *rules.FailureOf(why)})}
	}
	return nil
}

// Reclaim gives up the oldest mark of a node, or else its oldest restore point that can be spared. Its answer is that one's id, or nil.
type Reclaim struct{ Node string }

// Essential implements rules.Essential.
func (Reclaim) Essential() {}

// Decide implements rules.Command.
func (c Reclaim) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	for _, spare := range []func(Snapshot) bool{Snapshot.isMark, func(s Snapshot) bool { return s.RestorePoint && !s.unapplied() }} {
		for _, id := range Kept.Scan(v, "", "") {
			if s, _ := Snapshots.Get(v, id); spare(s) && len(s.Readers) == 0 && !s.Moving && s.Spec.Node == c.Node {
				return rules.Decision{Events: []rules.NewEvent{s.drop(events.ReasonLowDisk)}, Answer: func(*state.View) any { return id }}, nil
			}
		}
	}
	return rules.Decision{}, nil
}

// releaseSnapshot has the files of a dropped snapshot deleted, once no boot or move reads them.
func releaseSnapshot(v *state.View, id string) []rules.NewEvent {
	if id == "" {
		return nil
	}
	snapshot, _ := Snapshots.Get(v, id)
	if snapshot.State != snapshotDropped || len(snapshot.Readers) > 0 || snapshot.Moving {
		return nil
	}
	return snapshot.release(v)
}

func (s Snapshot) release(v *state.View) []rules.NewEvent {
	release := s.cleanup()
	if s.borrowed(v) {
		release.Payload = &events.CleanupAbandoned{Kind: events.LitterSnapshot, ID: s.ID}
	}
	return []rules.NewEvent{release}
}

func (s Snapshot) cleanup() rules.NewEvent {
	return cleanup(s.Box, &events.CleanupRequested{Kind: events.LitterSnapshot, ID: s.ID, Node: s.Spec.Node, Provider: s.Spec.Provider})
}
