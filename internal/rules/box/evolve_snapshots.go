package box

import (
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

func changeSnapshot(tx *state.Tx, id string, change func(*Snapshot)) {
	if id == "" {
		return
	}
	if snapshot, ok := Snapshots.Get(&tx.View, id); ok {
		change(&snapshot)
		Snapshots.Put(tx, id, snapshot)
	}
}

func (e *evolution) snapshot(id string, boxExists bool) {
	if p, creates := e.fact.Payload.(*events.SnapshotRequested); creates && boxExists {
		snapshot := e.newSnapshot(id)
		snapshot.Name, snapshot.ExpiresAt, snapshot.ForFork, snapshot.Purpose = p.Name, p.ExpiresAt, p.ForFork, p.Purpose
		if p.Name != "" {
			snapshotNames.Put(e.tx, p.Name, id)
		}
		Snapshots.Put(e.tx, id, snapshot)
		e.box.Snapshots = rules.With(e.box.Snapshots, id)
		if e.box.Move == nil {
			e.takeSnapshot(snapshot)
		}
		return
	}
	changeSnapshot(e.tx, id, func(s *Snapshot) {
		if s.State == SnapshotSaving {
			s.stopSaving(e.tx)
			// A probe that began meanwhile may have met the box frozen for the copy.
			e.box.Snapshots, e.box.Changed = rules.Without(e.box.Snapshots, id), e.fact.Position
			if s.Purpose != "" {
				e.dispatchWaiting()
			}
		}
		switch p := e.fact.Payload.(type) {
		case *events.SnapshotSaved:
			if s.isMark() {
				e.keepMark(s, p.SameAs)
			} else {
				e.keep(s)
			}
		case *events.SnapshotPinned:
			e.pin(s, p.Box)
		case *events.SnapshotFailed:
			s.Error = &p.Error
			e.drop(s, "")
		case *events.SnapshotDropped:
			e.drop(s, p.Reason)
		}
	})
}

func (e *evolution) takeSnapshot(s Snapshot) {
	e.addAction(rules.Action{ID: s.Created.Position, Kind: ActionSnapshot, Subject: SnapshotSubject(s.ID), MaxFailures: maxLifecycleFailures})
}

func (e *evolution) newSnapshot(id string) Snapshot {
	countUploadUsers(e.tx, e.box.Spec.Upload, +1)
	return Snapshot{ID: id, Box: e.box.ID, Actor: e.fact.Actor, Spec: e.box.Spec, TTLMs: e.box.TTLMs, Created: e.fact.Ref(), State: SnapshotSaving}
}

func (e *evolution) keep(s *Snapshot) {
	s.State = SnapshotKept
	Kept.Put(e.tx, state.NumberKey(s.Created.Position), s.ID)
	savedOn.Put(e.tx, s.nodeKey(), s.ID)
	if !s.ExpiresAt.IsZero() {
		e.setTimer(rules.Timer{Kind: timerSnapshot, Target: s.ID, Due: s.ExpiresAt})
	}
}

func (e *evolution) drop(s *Snapshot, reason events.Reason) {
	s.State, s.Dropped = snapshotDropped, e.cause(reason)
	Kept.Delete(e.tx, state.NumberKey(s.Created.Position))
	savedOn.Delete(e.tx, s.nodeKey())
	if s.isMark() {
		marks.Delete(e.tx, s.markKey())
	}
	if s.Name != "" {
		snapshotNames.Delete(e.tx, s.Name)
	}
	rules.ClearTimer(e.tx, timerSnapshot, s.ID)
	countUploadUsers(e.tx, s.Spec.Upload, -1)
}

func (e *evolution) keepRestorePoint(removed *events.BoxRemoved) {
	if removed.RestorePoint == "" {
		return
	}
	point := e.newSnapshot(removed.RestorePoint)
	point.RestorePoint, point.Applied, point.ExpiresAt = true, e.box.Applied, endOfLife(e.fact.Time, removed.KeepMs)
	e.keep(&point)
	Snapshots.Put(e.tx, point.ID, point)
	e.box.RestorePoint = point.ID
}

// retime gives the kept snapshots and restore points other ends, of which the zero time is none.
func retime(tx *state.Tx, fact rules.Fact, end func(Snapshot) time.Time) {
	for _, id := range Kept.Scan(&tx.View, "", "") {
		s, _ := Snapshots.Get(&tx.View, id)
		before := s.ExpiresAt
		switch s.ExpiresAt = end(s); {
		case s.ExpiresAt.Equal(before):
			continue
		case s.ExpiresAt.IsZero():
			rules.ClearTimer(tx, timerSnapshot, id)
		default:
			rules.SetTimer(tx, rules.Timer{Set: Name, Kind: timerSnapshot, Target: id, Due: s.ExpiresAt, Cause: fact.Position})
		}
		Snapshots.Put(tx, id, s)
	}
}

func retimeRestorePoints(tx *state.Tx, fact rules.Fact, keep time.Duration) {
	retime(tx, fact, func(s Snapshot) time.Time {
		if s.RestorePoint {
			return endOfLife(s.Created.Time, keep.Milliseconds())
		} else if s.isMark() {
			return endOfLife(s.Marked, keep.Milliseconds())
		}
		return s.ExpiresAt
	})
}

// reprieveSnapshots keeps a restored server from deleting at once the work that an old backup was restored for.
func reprieveSnapshots(tx *state.Tx, fact rules.Fact) {
	retime(tx, fact, func(s Snapshot) time.Time {
		if least := fact.Time.Add(day); !s.ExpiresAt.IsZero() && s.ExpiresAt.Before(least) {
			return least
		}
		return s.ExpiresAt
	})
}

// stopReading lets go of the snapshot that the box has booted from, or never will.
func (e *evolution) stopReading() {
	changeSnapshot(e.tx, e.box.Spec.From, func(s *Snapshot) { s.Readers = rules.Without(s.Readers, e.box.ID) })
}
