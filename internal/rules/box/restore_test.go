package box_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/projections"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

// reincarnate restores the scene's log in place, that long after its backup, and returns how many commits that took.
func (s scene) reincarnate(after time.Duration) uint64 {
	s.T.Helper()
	s.Story()
	s.Stop()
	s.Clock.Advance(after)
	store, err := projections.Open(s.StoreDir(), testrig.Quiet, func() {})
	want.NoError(s.T, err)
	before, config := engine.StatusIn(store), s.Config
	config.Store = store
	status, err := engine.Reincarnate(s.T.Context(), config, &events.LogRestored{}, func(v *state.View) []rules.NewEvent {
		newEvents, _ := box.Disown(v, testrig.Node, nil)
		return newEvents
	})
	want.NoError(s.T, err)
	want.NoError(s.T, store.Close())
	want.Equal(s.T, status.Incarnation != before.Incarnation, true)
	s.Start()
	return status.Commit - before.Commit
}

func (s scene) wantNothingPending() {
	s.T.Helper()
	s.Read(func(v *state.View) {
		for _, action := range rules.Actions.Scan(v, "", "") {
			s.T.Errorf("pending: %+v", action)
		}
		for _, timer := range rules.Timers.Scan(v, "", "") {
			s.T.Errorf("set: %+v", timer)
		}
	})
}

func TestARestoreEndsAllThatWasUnderWayAndNoDeadlineReachesTheBox(t *testing.T) {
	s := scene{testrig.New(t)}
	s.Must(boot("id1", protocol.BootRequest{Name: "dev", Holder: "ana", IdleMs: new(int64(1000))}))
	s.work(box.ActionBoot, &events.BoxBooted{Boot: "first"})
	s.Must(box.StartExec{ID: "e", Box: "dev", Request: events.ExecRequested{LeaseMs: 1000}})
	s.Must(box.StartTransfer{ID: "t", Box: "dev", Direction: events.IntoBox})
	s.Must(box.TakeSnapshot{ID: "s", Request: protocol.SnapshotRequest{Box: "dev"}})
	s.Must(box.Collect{Found: events.CleanupRequested{Kind: events.LitterBox, ID: "stray", Node: testrig.Node}, Force: true})

	s.reincarnate(48 * time.Hour)
	s.told("cleanup.abandoned box.disowned exec.finished transfer.finished snapshot.failed box.detached cleanup.abandoned")
	s.wantNothingPending()
	s.Read(func(v *state.View) {
		exec, _ := box.Execs.Get(v, "e")
		want.Equal(t, exec.Result.Error.Code, string(protocol.CodeExecOutcomeUnknown))
	})
	s.Must(box.Observe{Box: "id1", Changed: s.box().Changed, Finding: &events.BoxGone{}})
	s.told("")

	s.Enrol("ana", events.RoleMember)
	_, err := s.DoAs("ana", box.Adopt{Box: "dev"})
	want.Code(t, err, protocol.CodeForbidden)
	s.Must(box.Adopt{Box: "dev"})
	s.Must(box.Adopt{Box: "dev"})
	s.told("token.created box.adopted")

	// An adoption does not outlast the next restore.
	s.reincarnate(0)
	s.Refused(protocol.CodeBoxNotAdopted, box.Power{Box: "dev", To: events.PowerRunning})
	s.Must(box.Adopt{Box: "dev"})
	s.told("box.disowned box.adopted")
	s.Clock.Advance(time.Hour + time.Minute)
	s.Settle()
	s.told("box.remove_requested")
	s.WantEqualReplay()
}

func TestARestoreTakesAsManyCommitsAsItsBoxesNeed(t *testing.T) {
	s := scene{testrig.New(t)}
	var boots sync.WaitGroup
	for i := range 1200 {
		boots.Go(func() {
			if _, err := s.Do(boot(fmt.Sprint("id", i), protocol.BootRequest{})); err != nil {
				t.Error(err)
			}
		})
	}
	boots.Wait()
	s.Must(box.Remove{Box: "id7"})
	if commits := s.reincarnate(48 * time.Hour); commits < 2 {
		t.Fatalf("it took %d commits", commits)
	}
	s.wantNothingPending()
	want.Equal(t, len(s.Events(engine.Filter{Type: "box.disowned"})), 1200)
	s.WantEqualReplay()
}

func TestWorkInAnOldBackupOutlivesItsRestoreByADay(t *testing.T) {
	s := running(t, "")
	s.Must(box.Remove{Box: "dev"})
	s.work(box.ActionRemove, &events.BoxRemoved{RestorePoint: "id1-0"})
	s.reincarnate(400 * 24 * time.Hour)
	s.told("")
	want.Equal(t, s.reason("restorePoint").Due, s.Clock.Now().Add(24*time.Hour))
}
