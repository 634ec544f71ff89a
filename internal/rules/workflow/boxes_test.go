package workflow_test

import (
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/workflow"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

// startInBox starts the run r, whose first step has got as far as holding the box b.
func (s *scene) startInBox(step string) workflow.Job {
	s.Must(box.Boot{ID: "b1", Node: testrig.Node, Request: protocol.BootRequest{Provider: "local"}})
	s.Finish(s.Workers.Take(s.T, box.ActionBoot), &events.BoxBooted{Boot: "first"})
	s.start("r", `"steps":[`+step+`]`)
	job := s.Workers.Take(s.T, workflow.ActionStep).Brief.(workflow.Job)
	s.Must(workflow.AddBox{Job: job, RunBoxAdded: events.RunBoxAdded{Name: "b", Box: "b1", Used: true}, Command: box.Attach{Box: "b1", Holder: "run-r"}})
	return job
}

func TestACancelledForkLeavesNoCopyBehind(t *testing.T) {
	for name, saved := range map[string]bool{"saving": false, "saved": true} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			defer s.WantEqualReplay()
			take := box.TakeSnapshot{ID: "copy", Request: protocol.SnapshotRequest{Box: "b1"}, Fork: new(protocol.ForkRequest)}
			s.Must(workflow.Launch{Job: s.startInBox(`{"id":"split","box":"b","fork":"c"}`), Record: events.StepLaunched{Snapshot: take.ID}, Command: take})
			if saved {
				s.Finish(s.Workers.Take(t, box.ActionSnapshot), new(events.SnapshotSaved))
			}
			s.Must(workflow.Cancel{Run: "r"})
			var snapshot box.Snapshot
			s.Read(func(v *state.View) { snapshot, _ = box.Snapshots.Get(v, take.ID) })
			want.Equal(t, snapshot.State, box.SnapshotDeleting)
		})
	}
}

func TestACopiedFolderIsKeptForAWeekForARetry(t *testing.T) {
	s := newScene(t)
	defer s.WantEqualReplay()
	for _, id := range []string{"mended", "left"} {
		s.Must(box.StartUpload{ID: id, Node: testrig.Node})
		d := s.define(`"steps":[{"id":"a",TASK}]`)
		d.Uploads = []string{id}
		s.Must(workflow.Start{ID: id, Define: &d})
		s.work("a", failed)
	}
	s.Stop()
	s.Clock.Advance(7*24*time.Hour - time.Second)
	s.Start()
	s.settle()
	want.Equal(t, s.count(&events.CleanupRequested{}), 0)
	s.Must(workflow.Retry{Run: "mended"})
	s.Pass(time.Second)
	want.Equal(t, s.count(&events.CleanupRequested{}), 1)
	s.work("a", done)
	want.Equal(t, s.count(&events.CleanupRequested{}), 2)
}
