package box_test

import (
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/action"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

func (s scene) removeChanged(ref string) {
	s.T.Helper()
	s.Must(box.Remove{Box: ref})
	claim := s.take(box.ActionRemove)
	s.Finish(claim, &events.BoxRemoved{RestorePoint: claim.Brief.(box.Job).Box.RestorePointName()})
	s.Story()
}

func (s scene) cleansUp(kind events.Litter, id string) {
	s.T.Helper()
	claim := s.take(box.ActionCleanup)
	litter := claim.Brief.(box.Job).Cleanup
	want.Equal(s.T, string(litter.Kind)+" "+litter.ID, string(kind)+" "+id)
	s.Finish(claim, nil)
}

func copied(t *testing.T) scene {
	s := empty(t)
	s.Must(box.StartUpload{ID: "u1", Node: testrig.Node})
	return s.up(protocol.BootRequest{Upload: "u1"})
}

func TestARestorePointOutlastsAFailedUndeleteAndGoesWithOneThatWorks(t *testing.T) {
	s := copied(t)
	s.Refused(protocol.CodeNoRestorePoint, box.Undelete{Box: "dev"})
	s.removeChanged("dev")
	s.Must(box.Undelete{Box: "dev"})
	s.Report(s.take(box.ActionBoot), refusal)
	removal := s.take(box.ActionRemove)
	want.Equal(t, removal.Brief.(box.Job).Box.KeepsWork(), false)
	s.Finish(removal, &events.BoxRemoved{})
	s.told("box.undelete_requested box.boot_failed box.remove_requested box.removed")

	s.Must(boot("id2", protocol.BootRequest{Name: "dev"}))
	s.take(box.ActionBoot)
	s.Refused(protocol.CodeNameInUse, box.Undelete{Box: "id1"})
	s.Must(box.Undelete{Box: "id1", Name: "old"})
	claim := s.take(box.ActionBoot)
	want.Equal(t, claim.Brief.(box.Job).Snapshot.ID, "id1-0")
	want.Equal(t, claim.Brief.(box.Job).Box.Life, 2)
	s.Finish(claim, &events.BoxBooted{Boot: "again"})
	s.cleansUp(events.LitterSnapshot, "id1-0")
	want.Equal(t, len(s.Workers.TakeAll()), 0) // the box is still compared with its upload
}

func TestWhatIsKeptExpiresUnlessItHasAName(t *testing.T) {
	s := copied(t)
	s.Must(box.TakeSnapshot{ID: "s1", Request: protocol.SnapshotRequest{Box: "dev", Name: "good"}})
	s.Refused(protocol.CodeNameInUse, box.TakeSnapshot{ID: "s2", Request: protocol.SnapshotRequest{Box: "dev", Name: "good"}})
	s.work(box.ActionSnapshot, &events.SnapshotSaved{})
	s.removeChanged("dev")
	s.Must(box.StartUpload{ID: "unused", Node: testrig.Node})
	s.Clock.Advance(30 * 24 * time.Hour)
	s.Settle()
	for _, claim := range s.Workers.TakeAll() {
		want.Contains(t, "unused id1-0", claim.Brief.(box.Job).Cleanup.ID)
		s.Finish(claim, nil)
	}
	s.told("upload.started cleanup.requested snapshot.dropped cleanup.requested cleanup.done cleanup.done")
	want.Contains(t, s.reason("restorePoint").Text, "expired")

	s.Must(boot("id2", protocol.BootRequest{From: "good"}))
	s.Must(box.DropSnapshot{Snapshot: "good"})
	s.told("box.boot_requested snapshot.dropped")
	s.work(box.ActionBoot, &events.BoxBooted{Boot: "first"})
	s.cleansUp(events.LitterSnapshot, "s1")
	s.Must(box.Remove{Box: "id2"})
	s.work(box.ActionRemove, &events.BoxRemoved{})
	s.cleansUp(events.LitterUpload, "u1")
}

func TestLowDiskSparesCopiedWorkUntilAllOfItIsApplied(t *testing.T) {
	s := copied(t)
	s.Must(box.ReadWork{Box: "dev"})
	s.Must(box.MarkApplied{Box: "dev"}) // of a box whose background processes may still write
	s.removeChanged("dev")
	for _, id := range []string{"id2", "id3"} {
		s.Must(boot(id, protocol.BootRequest{}))
		s.work(box.ActionBoot, &events.BoxBooted{Boot: "first"})
		s.removeChanged(id)
	}
	reclaim := box.Reclaim{Node: testrig.Node}
	want.Equal(t, []any{s.Must(reclaim), s.Must(reclaim), s.Must(reclaim)}, []any{"id2-0", "id3-0", nil})
	s.Must(box.ReadWork{Box: "dev"})
	s.Must(box.MarkApplied{Box: "dev"})
	want.Equal(t, s.Must(reclaim), "id1-0")
	want.Contains(t, s.reason("restorePoint").Text, "disk")
}

func TestAPurgeOverrulesARemovalThatCannotKeepTheWorkspace(t *testing.T) {
	s := running(t, "")
	s.Must(box.Remove{Box: "dev"})
	s.Report(s.take(box.ActionRemove), fault)
	s.Must(box.Remove{Box: "dev", Purge: true})
	want.Equal(t, s.take(box.ActionRemove).Brief.(box.Job).Box.KeepsWork(), false)

	s = running(t, "")
	s.removeChanged("dev")
	s.Must(box.Remove{Box: "dev", Purge: true})
	s.cleansUp(events.LitterSnapshot, "id1-0")
	s.Refused(protocol.CodeNoRestorePoint, box.Undelete{Box: "dev"})
}

func TestACopyThatEndsAfterItsSnapshotWasGivenUpIsDeleted(t *testing.T) {
	for name, deleted := range map[string]bool{"being deleted": false, "deleted": true} {
		t.Run(name, func(t *testing.T) {
			s := running(t, "")
			s.Must(box.TakeSnapshot{ID: "s1", Request: protocol.SnapshotRequest{Box: "dev"}})
			silent := s.take(box.ActionSnapshot)
			s.Pass(action.Lease)
			s.work(box.ActionSnapshot, &events.SnapshotSaved{})
			s.Must(box.DropSnapshot{Snapshot: "s1"})
			if cleanup := s.take(box.ActionCleanup); deleted {
				s.Finish(cleanup, nil)
			}
			s.Story()
			want.Equal(t, s.Report(silent, rules.Outcome{Result: &events.SnapshotSaved{}}), false)
			s.work(box.ActionCleanup, nil)
			s.told("cleanup.requested cleanup.done")
		})
	}
}

func TestASnapshotWithoutANameLastsThirtyDays(t *testing.T) {
	s := running(t, "")
	s.snapshot("s1")
	s.Clock.Advance(30*24*time.Hour - time.Millisecond)
	s.Settle()
	s.told("snapshot.requested snapshot.saved box.remove_requested") // it outlasts its box
	s.Pass(time.Millisecond)
	s.told("snapshot.dropped cleanup.requested")
	s.Refused(protocol.CodeSnapshotNotFound, boot("id2", protocol.BootRequest{From: "s1"}))
}
