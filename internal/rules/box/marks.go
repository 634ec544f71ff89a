package box

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/retention"
	"github.com/berthworks/berth/internal/state"
)

const (
	// maxMarks is how many different states of its files a box keeps for its messages.
	maxMarks  = 100
	markRetry = 100 * time.Millisecond
)

var (
	marks = state.NewIndex[string]("snapshot-mark") // the id of each that is kept, by box and oldest first
	bases = state.NewIndex[string]("snapshot-base") // by the box that each is pinned for
)

func (s Snapshot) isMark() bool { return s.Purpose == events.SnapshotMark }

func (s Snapshot) markKey() string { return s.Box + "/" + state.NumberKey(s.Created.Position) }

// Usable checks a right on a box, and refuses one that has ended or whose files cannot be reached yet.
func Usable(v *state.View, actor, ref string, right Right) (Box, error) {
	box, err := reachPresent(v, actor, ref, right)
	if err == nil && box.State == protocol.BoxBooting {
		return box, protocol.Errorf(protocol.CodeUnavailable, "try again once it runs", "box %s is still booting", box.label())
	}
	return box, err
}

// RequestSnapshot returns the event that has a Usable box's files kept for a conversation. It wakes nothing.
func (b Box) RequestSnapshot(id string, purpose events.SnapshotPurpose, now time.Time) (rules.NewEvent, error) {
	if len(b.Snapshots) >= maxSnapshots {
		busy := protocol.Errorf(protocol.CodeOverloaded, "try again shortly", "box %s already has %d snapshots under way", b.label(), maxSnapshots)
		busy.RetryAfterMs = markRetry.Milliseconds()
		return rules.NewEvent{}, busy
	}
	requested := &events.SnapshotRequested{Purpose: purpose}
	if purpose == events.SnapshotBase {
		requested.ExpiresAt = now.Add(day) // unless it is pinned by then
	}
	return Snapshot{ID: id, Box: b.ID}.event(requested), nil
}

// FindMark returns the snapshot that holds the files of a mark or a base, or why there is none.
func FindMark(v *state.View, id string) (_ Snapshot, whyNot string) {
	s, _ := Snapshots.Get(v, id)
	if s.SameAs != "" {
		s, _ = Snapshots.Get(v, s.SameAs)
	}
	switch {
	case s.State == SnapshotKept:
		return s, ""
	case s.State == SnapshotSaving:
		return s, "it is still being made"
	case s.Error != nil:
		return s, "it could not be made: " + s.Error.Message
	case s.Dropped == nil:
		return s, "a repair has lost it"
	}
	return s, cmp.Or(map[events.Reason]string{
		events.ReasonExpired:     "it has expired",
		events.ReasonCrowdedOut:  fmt.Sprintf("the box keeps only its latest %d", maxMarks),
		events.ReasonLowDisk:     "it was deleted when the disk was nearly full",
		events.ReasonNodeRemoved: "it was given up with its node",
		events.ReasonNotInBackup: "it was not in the backup that this server was restored from",
	}[s.Dropped.Reason], "it has been deleted")
}

func marksOf(v *state.View, box string) (ids []string) {
	for _, id := range marks.Scan(v, box+"/", "") {
		ids = append(ids, id)
	}
	return ids
}

func latestMark(v *state.View, box string) (latest string) {
	for _, id := range marks.Scan(v, box+"/", "") {
		latest = id
	}
	return latest
}

// marksBefore reports whether a mark from before that position is under way. A command waits for it, so that an
// agent's turn is no part of the files at the message that began it.
func (b Box) marksBefore(v *state.View, position uint64) bool {
	return slices.ContainsFunc(b.Snapshots, func(id string) bool {
		s, _ := Snapshots.Get(v, id)
		return s.Purpose != "" && s.Created.Position < position
	})
}

// checkSaved fails a mark that would rest on one which was given up while the two were being compared.
func checkSaved(v *state.View, result events.Payload) events.Payload {
	if saved, ok := result.(*events.SnapshotSaved); ok && saved.SameAs != "" {
		if _, whyNot := FindMark(v, saved.SameAs); whyNot != "" {
			return &events.SnapshotFailed{Error: *rules.FailureOf(protocol.Errorf(protocol.CodeSnapshotNotFound, "try again", "the mark with the same files went meanwhile"))}
		}
	}
	return result
}

func (e *evolution) keepMark(s *Snapshot, sameAs string) {
	renew := func(mark *Snapshot) {
		mark.Marked = e.fact.Time
		mark.ExpiresAt = endOfLife(mark.Marked, retention.Of(&e.tx.View, events.ClassRestorePoints).Milliseconds())
		e.keep(mark)
		marks.Put(e.tx, mark.markKey(), mark.ID)
	}
	if sameAs == "" {
		renew(s)
		return
	}
	s.State, s.SameAs = SnapshotDeleted, sameAs
	s.watchForStrays(e.tx, e.fact)
	countUploadUsers(e.tx, s.Spec.Upload, -1)
	changeSnapshot(e.tx, sameAs, renew)
}

func (e *evolution) pin(s *Snapshot, box string) {
	if !s.RestorePoint {
		s.ExpiresAt = time.Time{}
		rules.ClearTimer(e.tx, timerSnapshot, s.ID)
	}
	bases.Put(e.tx, box, s.ID)
}

// isOwnBase reports whether the next merge of the snapshot's box is measured against it.
func (s Snapshot) isOwnBase(v *state.View) bool {
	id, _ := bases.Get(v, s.Box)
	return id == s.ID
}

// keepMergedPoint turns the restore point that a box has just come back from into a plain base, if it has been merged.
func (e *evolution) keepMergedPoint() {
	if point, kept := e.box.restorePoint(&e.tx.View); kept && point.isOwnBase(&e.tx.View) {
		point.RestorePoint, point.Purpose, e.box.RestorePoint = false, events.SnapshotBase, ""
		e.pin(&point, e.box.ID)
		Snapshots.Put(e.tx, point.ID, point)
	}
}

// dropMarks gives up all but the latest so many.
func dropMarks(v *state.View, box string, keep int, reason events.Reason) (newEvents []rules.NewEvent) {
	ids := marksOf(v, box)
	for _, id := range ids[:max(len(ids)-keep, 0)] {
		newEvents = append(newEvents, Snapshot{ID: id, Box: box}.drop(reason))
	}
	return newEvents
}

func dropBase(v *state.View, box string, reason events.Reason) []rules.NewEvent {
	if id, pinned := bases.Get(v, box); pinned {
		if base, whyNot := FindMark(v, id); whyNot == "" {
			return []rules.NewEvent{base.drop(reason)}
		}
	}
	return nil
}

// releaseMarks gives up the marks that a new one has crowded out, and the base of a box that can never come back.
func releaseMarks(v *state.View, fact rules.Fact) []rules.NewEvent {
	switch fact.Payload.(type) {
	case *events.SnapshotSaved:
		return dropMarks(v, fact.Box, maxMarks, events.ReasonCrowdedOut)
	case *events.SnapshotDropped, *events.BoxRemoved, *events.BoxGone, *events.BoxForgotten:
		box, _ := Boxes.Get(v, fact.Box)
		if _, kept := box.restorePoint(v); box.State.Ended() && !kept {
			return dropBase(v, box.ID, events.ReasonBoxEnded)
		}
	}
	return nil
}

// DropUnpinned gives up a base that was taken for something which has not come about.
type DropUnpinned struct{ Snapshot string }

// Essential implements rules.Essential.
func (DropUnpinned) Essential() {}

// Decide implements rules.Command.
func (c DropUnpinned) Decide(v *state.View, _ rules.Call) (decision rules.Decision, _ error) {
	if s, _ := Snapshots.Get(v, c.Snapshot); s.Purpose == events.SnapshotBase && s.State == SnapshotKept && !s.ExpiresAt.IsZero() {
		decision.Events = []rules.NewEvent{s.drop(events.ReasonRequested)}
	}
	return decision, nil
}
