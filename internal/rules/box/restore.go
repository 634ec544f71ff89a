package box

import (
	"cmp"
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
)

// adoptionGrace is the least lifetime that an adopted box has left, since its own may have ended long ago.
const adoptionGrace = time.Hour

// rebirth is the latest restore. What providers made before it belongs to another incarnation, until it is adopted.
type rebirth struct {
	Position    uint64   `json:"position"`
	Incarnation string   `json:"incarnation"`
	Carried     []string `json:"carried,omitempty"`
}

var rebirths = state.NewWorkingSet[rebirth]("rebirth")

func lastRebirth(v *state.View) rebirth {
	last, _ := rebirths.Get(v, "")
	return last
}

// Disown returns the events that follow log.restored, and how many boxes they leave to the original. Missing lists the
// snapshots and restore points that the backup lacked. The heir is the one node that stands in for all that there were.
// Each event needs a commit's room only for itself.
func Disown(v *state.View, heir string, missing []string) (newEvents []rules.NewEvent, boxes int) {
	for subject := range Cleanups.Scan(v, "", "") {
		newEvents = append(newEvents, abandonCleanup(v, subject))
	}
	for _, id := range Live.Scan(v, "", "") {
		disowned := &events.BoxDisowned{}
		if box, _ := Boxes.Get(v, id); box.Spec.Node != heir && !node.IsLender(box.Spec.Node) {
			disowned.Node = heir
		}
		newEvents, boxes = append(newEvents, about(id, disowned)...), boxes+1
	}
	for _, id := range Kept.Scan(v, "", "") {
		if s, _ := Snapshots.Get(v, id); s.Spec.Node != heir && !node.IsLender(s.Spec.Node) {
			newEvents = append(newEvents, aboutFiles(s.Box, &events.SnapshotMoved{Route: events.Route{From: s.Spec.Node, To: heir}, Snapshots: []string{id}})...)
		}
	}
	for _, m := range moves.Scan(v, "", "") {
		newEvents = append(newEvents, m.failed(&events.Failure{
			Code: string(protocol.CodeBoxNotAdopted), Message: "it was under way when the backup was taken", Remedy: "see that the original is gone",
		})...)
	}
	for _, id := range missing {
		if snapshot, _ := Snapshots.Get(v, id); snapshot.State == SnapshotKept {
			newEvents = append(newEvents, snapshot.drop(events.ReasonNotInBackup))
		}
	}
	return append(newEvents, node.LeaveOnly(v, heir)...), boxes
}

// NotAdopted refuses the use of a disowned box.
func (b Box) NotAdopted() *protocol.Error {
	return protocol.Errorf(protocol.CodeBoxNotAdopted,
		"use it on the original server; if that is gone for good, take the box over with `berth adopt`; `berth rm` only ends it in this ledger",
		"box %s belongs to the server that this one was restored from", b.label())
}

// letGo ends what was under way in a disowned box. It does not close the box, as that would reach its provider.
func letGo(v *state.View, box Box) []rules.NewEvent {
	why := rules.FailureOf(box.NotAdopted())
	unknown := outcomeUnknown("it was under way when the backup was taken").Error
	return append(endExecs(v, box, unknown, func(Exec) bool { return true }), endAllButExecs(box, why, events.ReasonRestored)...)
}

// custody folds the events that say whose a box is.
func (e *evolution) custody() {
	box := &e.box
	switch p := e.fact.Payload.(type) {
	case *events.BoxDisowned:
		e.leave(protocol.BoxUnknown, "")
		e.endStep()
		e.stopReading()
		box.Spec.Node = cmp.Or(p.Node, box.Spec.Node)
		box.Disowned, box.Purge, box.Cause, box.Error = true, false, e.cause(events.ReasonRestored), rules.FailureOf(box.NotAdopted())
	case *events.BoxAdopted:
		if box.Adopted = e.fact.Position; box.Disowned {
			box.Disowned, box.Cause, box.Error, box.Spec.ExpiresAt = false, e.cause(""), nil, p.ExpiresAt
			e.endStep()
			e.setLifetime()
		}
	case *events.BoxForgotten:
		box.Disowned, box.Cause, box.Error, box.EndReason = false, e.cause(events.ReasonForgotten), nil, events.ReasonForgotten
		e.end(protocol.BoxRemoved)
	}
}

// Adopt takes over what another incarnation had of a box: the box itself if it is live, and its saved files.
type Adopt protocol.BoxRequest

// Decide implements rules.Command.
func (c Adopt) Decide(v *state.View, call rules.Call) (rules.Decision, error) {
	if err := access.RequireAdmin(v, call.Actor, "adopt a box"); err != nil {
		return rules.Decision{}, err
	}
	box, err := Reach(v, call.Actor, c.Box, MayShow)
	if err != nil {
		return rules.Decision{}, err
	}
	if last := lastRebirth(v); last.Position == 0 || box.Incarnation == last.Incarnation || box.Adopted > last.Position {
		return decided(box.ID)
	}
	adopted := &events.BoxAdopted{}
	if box.Disowned && !box.Spec.ExpiresAt.IsZero() {
		adopted.ExpiresAt = slices.MaxFunc([]time.Time{box.Spec.ExpiresAt, call.Now.Add(adoptionGrace)}, time.Time.Compare)
	}
	return decided(box.ID, adopted)
}

// Adopted reports whether a box that a provider lists under an earlier incarnation's mark has been taken over.
func Adopted(v *state.View, id, incarnation string) bool {
	box, _ := Boxes.Get(v, id)
	return box.Incarnation == incarnation && box.Adopted > lastRebirth(v).Position
}

// foreign reports whether a live box is another incarnation's, also before the restore has come to disown it.
func (b Box) foreign(v *state.View) bool {
	last := lastRebirth(v)
	return b.Disowned || last.Position != 0 && b.Incarnation != last.Incarnation && b.Adopted < last.Position
}

// borrowed reports whether the snapshot's files are still the original's, so that they may be read but not deleted.
func (s Snapshot) borrowed(v *state.View) bool {
	last := lastRebirth(v)
	if s.Created.Position > last.Position || slices.Contains(last.Carried, s.Spec.Provider) {
		return false
	}
	box, _ := Boxes.Get(v, s.Box)
	return box.Adopted < last.Position
}

// Holdings is the files that the ledger has a use for, beside those of live boxes.
type Holdings struct {
	Saved []Saved
	// Uploads has the ids of the archives that a box or a snapshot began as, and Fresh of those that wait for a boot.
	Uploads, Fresh []string
}

// Saved names a snapshot or a restore point at its provider.
type Saved struct {
	ID, Node, Provider string
	// Series is the same for the marks and bases of one box, which share files.
	Series string
	// Image is the pinned name of the one that it needs, if any.
	Image string
}

func (s Snapshot) saved() Saved {
	saved := Saved{ID: s.ID, Node: s.Spec.Node, Provider: s.Spec.Provider, Image: s.Spec.PinnedImage}
	if s.Purpose != "" {
		saved.Series = s.Box
	}
	return saved
}

// HoldingsOf returns those of all nodes.
func HoldingsOf(v *state.View) (held Holdings) {
	for _, id := range Kept.Scan(v, "", "") {
		snapshot, _ := Snapshots.Get(v, id)
		held.Saved = append(held.Saved, snapshot.saved())
	}
	for id, archive := range uploads.Scan(v, "", "") {
		if archive.Users > 0 {
			held.Uploads = append(held.Uploads, id)
		} else {
			held.Fresh = append(held.Fresh, id)
		}
	}
	return held
}

// MayDelete reports whether what an incarnation made for a box on a provider is ours, and not a restored copy's original's.
func MayDelete(v *state.View, id, provider, incarnation string) bool {
	last := lastRebirth(v)
	box, _ := Boxes.Get(v, id)
	return last.Position == 0 || incarnation == last.Incarnation || box.Adopted > last.Position || slices.Contains(last.Carried, provider)
}
