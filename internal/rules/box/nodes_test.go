package box_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

// review returns how many commands it took.
func (s scene) review(name string) (rounds int) {
	for s.Must(box.Review{Node: name}).(bool) {
		rounds++
	}
	return rounds
}

func (s scene) seen(id string) (described protocol.Box) {
	s.Read(func(v *state.View) {
		row, _ := box.Boxes.Get(v, id)
		described = row.Describe(v)
	})
	return described
}

func (s scene) node(name string) (seen protocol.Node) {
	s.Read(func(v *state.View) {
		n, _ := node.Nodes.Get(v, name)
		seen = box.NodeAsSeen(v, n, testrig.Node, true)
	})
	return seen
}

func (s scene) why(ref, kind string) string {
	for _, reason := range s.Must(box.Why{Box: ref}).(protocol.Why).Reasons {
		if reason.Kind == kind {
			return reason.Text
		}
	}
	return ""
}

func (s scene) pendingActions() (pending []string) {
	s.Read(func(v *state.View) {
		for _, action := range rules.Actions.Scan(v, "", "") {
			pending = append(pending, action.Kind+" on "+action.Node)
		}
	})
	return pending
}

func (s scene) snapshot(id string) {
	s.Must(box.TakeSnapshot{ID: id, Request: protocol.SnapshotRequest{Box: "dev"}})
	s.work(box.ActionSnapshot, &events.SnapshotSaved{})
}

func removeNode(name string, force bool) box.RemoveNode {
	return box.RemoveNode{RemoveNodeRequest: protocol.RemoveNodeRequest{Node: name, Force: force}, Leader: testrig.Node}
}

func TestASilentNodesBoxesAreUnknownAtTheCostOfOneEvent(t *testing.T) {
	s := fleet(t, "n1", "n2").up(protocol.BootRequest{Node: "n2", Holder: "h"})
	before := s.Clock.Now()
	s.Pass(time.Second)
	s.Must(node.Miss{Node: "n2"})
	s.review("n2")
	s.observe(&events.BoxGone{})
	s.told("node.fell_silent")
	want.Equal(t, s.seen("id1").State, protocol.BoxUnknown)
	want.Contains(t, s.why("dev", "node"), "when the box was running")
	for _, command := range []rules.Command{
		run("e1"), box.Attach{Box: "dev", Holder: "other"}, box.Power{Box: "dev", To: events.PowerAsleep}, box.StartTransfer{ID: "t", Box: "dev"},
		box.TakeSnapshot{ID: "s", Request: protocol.SnapshotRequest{Box: "dev"}}, box.Reshape{Box: "dev", CPUs: 1}, boot("id2", protocol.BootRequest{Name: "dev", Reuse: true}),
	} {
		s.refusedWith(protocol.CodeNodeSilent, "box dev is on node n2", command)
	}
	s.Must(box.Heartbeat{Box: "dev", Holder: "h"})
	s.Must(box.Attach{Box: "dev", Holder: "h"})
	s.Must(box.Extend{Box: "dev", ByMs: 1000})

	during := s.Clock.Now()
	s.Pass(time.Second)
	s.Must(describe("n2", events.Capacity{}))
	want.Equal(t, s.seen("id1").State, protocol.BoxRunning)
	s.Read(func(v *state.View) {
		for at, was := range map[time.Time]protocol.BoxState{before: protocol.BoxRunning, during: protocol.BoxUnknown, s.Clock.Now(): protocol.BoxRunning} {
			then, err := box.ShowAt(v, testrig.Actor, "dev", at)
			want.NoError(t, err)
			want.Equal(t, then.State, was)
		}
	})
}

func TestASilenceFailsWhatIsWaitedForAndKeepsWhatMayGoOn(t *testing.T) {
	s := fleet(t, "n1", "n2").up(protocol.BootRequest{Node: "n2"})
	s.Must(run("started"))
	started := s.take(box.ActionExec)
	s.Workers.SetBusy(true)
	s.Must(run("unstarted"))
	s.Must(box.Power{Box: "dev", To: events.PowerPaused})
	s.placeMany(100, protocol.BootRequest{Node: "n2"})
	s.Must(node.Miss{Node: "n2"})
	if rounds := s.review("n2"); rounds < 2 {
		t.Fatalf("all was failed in %d commits", rounds)
	}
	want.Code(t, s.exec("unstarted").Error, protocol.CodeNodeSilent)
	want.Equal(t, s.box().Step, 0)
	want.Equal(t, s.seen("many99").State, protocol.BoxRemoving)
	want.Contains(t, s.why("many99", "node"), "the removal is finished when that returns")

	s.Must(describe("n2", events.Capacity{}))
	s.Workers.SetBusy(false)
	s.Finish(started, exited)
	want.Equal(t, s.seen("id1").Error, nil)
	for range 100 {
		s.work(box.ActionRemove, &events.BoxRemoved{})
	}
	want.Equal(t, s.seen("many99").State, protocol.BoxFailed)
	want.Equal(t, s.node("n2").Boxes, 1)
}

func TestAnIdleBoxOfASilentNodeIsLeftWaiting(t *testing.T) {
	s := fleet(t, "n1", "n2").up(protocol.BootRequest{Node: "n2", IdleMs: new(int64(1000))})
	s.Must(node.Miss{Node: "n2"})
	s.Pass(2 * time.Second)
	want.Equal(t, s.review("n2"), 0)
	s.Must(box.Remove{Box: "dev"})
	want.Equal(t, s.review("n2"), 0)
	s.told("node.fell_silent box.pause_requested box.remove_requested")
}

func TestWhichNodesCanBeRemoved(t *testing.T) {
	s := fleet(t, "n1", "n2", "n3").up(protocol.BootRequest{Node: "n2"})
	s.Refused(protocol.CodeNodeNotFound, removeNode("n9", false))
	s.refusedWith(protocol.CodeNodeInUse, "leads", removeNode("n1", false))
	s.refusedWith(protocol.CodeNodeInUse, "replacement", removeNode("n3", false))
	s.Must(describe("n4", events.Capacity{}))
	s.refusedWith(protocol.CodeNodeInUse, "boxes: 1", removeNode("n2", false))
	s.refusedWith(protocol.CodeNodeInUse, "only for a silent node", removeNode("n2", true))
	s.Must(box.Remove{Box: "dev"})
	s.work(box.ActionRemove, &events.BoxRemoved{RestorePoint: "id1-0"})
	s.refusedWith(protocol.CodeNodeInUse, "restore points: 1", removeNode("n2", false))
	s.Must(box.Remove{Box: "dev", Purge: true})
	s.refusedWith(protocol.CodeNodeInUse, "being deleted", removeNode("n2", false))
	s.work(box.ActionCleanup, nil)
	s.Must(removeNode("n2", false))
	s.Must(removeNode("n2", false))
	s.Refused(protocol.CodeNodeNotFound, boot("x", protocol.BootRequest{Node: "n2"}))
	s.Refused(protocol.CodeNodeNotFound, node.Drain{Node: "n2"})
	want.Equal(t, s.placeMany(3, protocol.BootRequest{}), "n1 n3 n4")
}

func TestAForcedRemovalGivesUpAllThatANodeHas(t *testing.T) {
	s := fleet(t, "n1", "n2").up(protocol.BootRequest{Node: "n2", Holder: "h"})
	for i := range 70 {
		s.snapshot(fmt.Sprint("s", i))
	}
	s.Must(box.DropSnapshot{Snapshot: "s0"})
	s.Must(run("e1"))
	s.placeMany(70, protocol.BootRequest{Node: "n2"})
	s.Must(node.Miss{Node: "n2"})
	s.refusedWith(protocol.CodeNodeInUse, "--force", removeNode("n2", false))
	s.Must(removeNode("n2", true))
	s.refusedWith(protocol.CodeNodeNotFound, "has been removed", run("e2"))
	s.Restart()
	s.review("n2")
	s.refusedWith(protocol.CodeBoxGone, "node n2 was removed", run("e2"))
	s.refusedWith(protocol.CodeNoRestorePoint, "node n2 was removed", box.Undelete{Box: "dev"})
	s.refusedWith(protocol.CodeSnapshotNotFound, "node n2 was removed", boot("x", protocol.BootRequest{From: "s69"}))
	want.Code(t, s.exec("e1").Error, protocol.CodeBoxGone)
	want.Equal(t, s.pendingActions(), nil)
	left := s.node("n2")
	want.Equal(t, []any{left.Boxes, left.Snapshots, left.Providers["local"].Used}, []any{0, 0, events.Capacity{}})
	s.WantEqualReplay()
}
