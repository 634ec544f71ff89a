package box_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/egress"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

// copying returns a scene whose box is being copied from n2 to n1.
func copying(t *testing.T) (scene, rules.Claim) {
	s := fleet(t, "n1", "n2").up(protocol.BootRequest{Node: "n2", Holder: "h"})
	s.Must(node.Drain{Node: "n2"})
	s.work(box.ActionSleep, &events.BoxSlept{})
	s.told("node.drain_set box.move_requested box.sleep_requested box.slept box.move_started")
	return s, s.take(box.ActionMove)
}

func moved(claim rules.Claim) *events.BoxMoved {
	return &events.BoxMoved{Route: claim.Brief.(box.Job).Move.Route}
}

// workAll lets every action succeed, and returns what the cleanups have deleted.
func (s scene) workAll() (deleted []string) {
	for claims := s.Workers.TakeAll(); len(claims) > 0; claims = s.Workers.TakeAll() {
		for _, claim := range claims {
			result := map[string]events.Payload{
				box.ActionBoot: &events.BoxBooted{Boot: "b"}, box.ActionSleep: &events.BoxSlept{}, box.ActionResume: &events.BoxResumed{Boot: "r"},
				box.ActionSnapshot: &events.SnapshotSaved{}, box.ActionRemove: &events.BoxRemoved{}, box.ActionExec: exited, box.ActionPause: &events.BoxPaused{},
			}[claim.Action.Kind]
			if litter := claim.Brief.(box.Job).Cleanup; litter != nil {
				deleted = append(deleted, fmt.Sprintf("%s %s/%d on %s", litter.Kind, litter.ID, litter.Life, litter.Node))
			} else if claim.Action.Kind == box.ActionMove {
				result = moved(claim)
			}
			s.Report(claim, rules.Outcome{Result: result})
		}
	}
	slices.Sort(deleted)
	return deleted
}

func (s scene) wantAt(id, node string, at protocol.BoxState) {
	s.T.Helper()
	seen := s.seen(id)
	want.Equal(s.T, []any{seen.Node, seen.State}, []any{node, at})
}

func (s scene) orphaned(on string, life int) (orphan bool) {
	row := s.box()
	s.Read(func(v *state.View) {
		orphan, _ = box.Orphaned(v, events.CleanupRequested{ID: row.ID, Node: on, Provider: "local", Incarnation: row.Incarnation, Life: life})
	})
	return orphan
}

var parcels = []string{"copy id1-move-1/0 on n1", "copy id1-move-1/0 on n2"}

func TestAMoveDeletesTheSourceOnlyOnceTheLedgerHasTheTarget(t *testing.T) {
	s, _ := copying(t)
	s.Must(run("e1"))
	s.Must(box.TakeSnapshot{ID: "s", Request: protocol.SnapshotRequest{Box: "dev"}})
	s.Refused(protocol.CodeUnavailable, box.StartMerge{Into: "dev"})
	before := s.box()
	s.Restart()
	want.Equal(t, s.pendingActions(), []string{"move on n2"})
	want.Equal(t, []bool{s.orphaned("n2", 0), s.orphaned("n1", 1)}, []bool{false, false})
	want.Equal(t, s.node("n1").Providers["local"].Used.Boxes, 1)
	want.Contains(t, s.why("dev", "move"), "from node n2 to node n1")

	again := s.take(box.ActionMove)
	s.Finish(again, moved(again))
	want.Equal(t, []bool{s.orphaned("n2", 0), s.orphaned("n1", 1)}, []bool{true, false})
	s.Refused(protocol.CodeUnavailable, box.FinishMerge{Merge: box.Merge{Into: before}})
	s.Report(again, rules.Outcome{Result: moved(again)}) // a repeat, which must not cost the box
	want.Equal(t, slices.Compact(s.workAll()), append([]string{"box id1/0 on n2"}, parcels...))
	s.wantAt("id1", "n1", protocol.BoxRunning)
	want.Equal(t, []any{len(s.box().Attachments), s.exec("e1").State, s.node("n1").Snapshots}, []any{1, protocol.ExecFinished, 1})
	want.Equal(t, *s.node("n2").Drain, protocol.Drain{})
	want.Equal(t, []int{s.node("n1").Providers["local"].Used.Boxes, s.node("n2").Providers["local"].Used.Boxes}, []int{1, 0})
	s.Must(removeNode("n2", false))
	s.WantEqualReplay()
}

func TestAFailedMoveWakesTheBoxWhereItWasAndWaitsForTheNextDrain(t *testing.T) {
	s, claim := copying(t)
	s.Report(claim, refusal)
	want.Equal(t, s.workAll(), append([]string{"box id1/1 on n1"}, parcels...))
	s.wantAt("id1", "n2", protocol.BoxRunning)
	want.Equal(t, s.review("n2"), 0)
	want.Contains(t, s.node("n2").Drain.Stays[0].Error.Message, "its move failed: planted")
	want.Equal(t, s.node("n1").Providers["local"].Used.Boxes, 0)
	s.Must(node.Drain{Node: "n2"})
	s.workAll()
	s.wantAt("id1", "n1", protocol.BoxRunning)
	want.Equal(t, s.box().Life, 2)
}

func TestWhatEndsAMove(t *testing.T) {
	t.Run("a removal", func(t *testing.T) {
		s, late := copying(t)
		s.Must(box.Remove{Box: "dev", Force: true})
		want.Equal(t, s.workAll(), append([]string{"box id1/1 on n1"}, parcels...))
		s.Report(late, rules.Outcome{Result: moved(late)})
		want.Equal(t, s.workAll(), append([]string{"box id1/1 on n1"}, parcels...))
		s.wantAt("id1", "n2", protocol.BoxRemoved)
	})
	t.Run("the target's silence", func(t *testing.T) {
		s, _ := copying(t)
		s.Must(describe("n3", events.Capacity{}))
		s.Must(node.Miss{Node: "n1"})
		s.review("n1")
		s.workAll()
		s.wantAt("id1", "n3", protocol.BoxRunning)
	})
	t.Run("the source's silence", func(t *testing.T) {
		s, _ := copying(t)
		s.Must(node.Miss{Node: "n2"})
		s.review("n2")
		s.wantAt("id1", "n2", protocol.BoxUnknown)
		s.Must(describe("n2", events.Capacity{}))
		s.workAll()
		s.wantAt("id1", "n1", protocol.BoxRunning)
	})
	t.Run("not a wish to sleep, or a cancellation", func(t *testing.T) {
		s, claim := copying(t)
		s.Must(box.Power{Box: "dev", To: events.PowerAsleep})
		s.Must(node.Drain{Node: "n2", Cancel: true})
		s.Finish(claim, moved(claim))
		s.workAll()
		s.wantAt("id1", "n1", protocol.BoxAsleep)
		want.Equal(t, s.placed(boot("x", protocol.BootRequest{Node: "n2"})), "n2")
	})
}

func TestADrainMovesAFewAtATimeAndSaysWhatStays(t *testing.T) {
	s := fleet(t, "n2").up(protocol.BootRequest{Node: "n2", Mounts: hostMount})
	s.Must(describe("n1", events.Capacity{Boxes: 6}))
	s.Must(egress.DescribePool{Node: "n2", Slots: []events.EgressAddress{{ID: "a", PublicIP: "192.0.2.1"}}})
	s.Must(boot("address", protocol.BootRequest{EgressIP: "a"}))
	s.placeMany(7, protocol.BootRequest{Node: "n2"})
	s.workAll()
	s.Must(box.StartExec{ID: "e1", Box: "many0"})
	s.take(box.ActionExec)
	s.Story()
	s.Must(node.Drain{Node: "n2"})
	want.Equal(t, strings.Count(s.Story(), "box.sleep_requested"), 4)
	s.Refused(protocol.CodeNodeInUse, boot("x", protocol.BootRequest{Node: "n2"}))
	s.workAll()
	want.Code(t, s.exec("e1").Error, protocol.CodeExecInterrupted)
	s.wantAt("many5", "n1", protocol.BoxRunning)
	drain, codes := s.node("n2").Drain, map[string]protocol.Code{}
	for _, stay := range drain.Stays {
		codes[stay.Box] = stay.Error.Code
	}
	want.Equal(t, drain.Pending, 0)
	want.Equal(t, codes, map[string]protocol.Code{"id1": protocol.CodeCannotEnforce, "address": protocol.CodeEgressSlotUnknown, "many6": protocol.CodeCapacity})
	want.Contains(t, s.why("dev", "move"), "it stays: it mounts files of node n2")
	want.Contains(t, s.why("many6", "move"), "no other node with provider local has room")

	s.Must(box.Power{Box: "many6", To: events.PowerAsleep})
	s.workAll()
	s.wantAt("many6", "n1", protocol.BoxAsleep)
}

func TestSavedFilesFollowADrain(t *testing.T) {
	s := fleet(t, "n1", "n2").up(protocol.BootRequest{Node: "n2"})
	s.snapshot("kept")
	s.snapshot("dropped")
	s.Must(box.Remove{Box: "dev"})
	s.work(box.ActionRemove, &events.BoxRemoved{RestorePoint: "id1-0"})
	s.Must(node.Drain{Node: "n2"})
	s.Report(s.take(box.ActionCarry), refusal)
	s.Must(node.Drain{Node: "n2"})
	want.Equal(t, slices.Contains(s.pendingActions(), "carry on n2"), false) // until the first try has been cleared away
	for range 3 {
		s.work(box.ActionCleanup, nil)
	}
	s.Refused(protocol.CodeUnavailable, box.Undelete{Box: "dev"})
	s.Refused(protocol.CodeUnavailable, boot("x", protocol.BootRequest{From: "kept"}))
	s.Must(box.DropSnapshot{Snapshot: "dropped"})
	want.Equal(t, s.pendingActions(), []string{"carry on n2"})
	want.Equal(t, s.workAll(), []string{"copy dropped/0 on n2", "copy id1-0/0 on n2", "copy kept/0 on n2", "snapshot dropped/0 on n1"})
	s.Must(removeNode("n2", false))
	want.Equal(t, s.placed(boot("x", protocol.BootRequest{From: "kept"})), testrig.Node)
	want.Equal(t, s.placed(box.Undelete{Box: "dev"}), testrig.Node)
	s.WantEqualReplay()
}

func TestARestoredCopyGoesOnWithNoMove(t *testing.T) {
	s := fleet(t, "n1", "n2")
	s.placeMany(6, protocol.BootRequest{Node: "n2"})
	s.workAll()
	s.Must(node.Drain{Node: "n2"})
	s.work(box.ActionSleep, &events.BoxSlept{})
	s.reincarnate(0)
	s.wantNothingPending()
	heir := s.node(testrig.Node)
	want.Equal(t, []any{heir.Boxes, heir.Providers["local"].Used, len(s.Events(engine.Filter{Type: "node.removed"}))}, []any{6, events.Capacity{}, 1})
	s.WantEqualReplay()
}
