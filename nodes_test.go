package berth_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers"
)

func (n *node) listed(name string) protocol.Node {
	n.t.Helper()
	nodes, err := n.Nodes(n.ctx)
	want.NoError(n.t, err)
	for _, node := range nodes {
		if node.Name == name {
			return node
		}
	}
	return protocol.Node{}
}

func (n *node) drainAll(name string) {
	n.t.Helper()
	drained, err := n.DrainNode(n.ctx, protocol.DrainNodeRequest{Node: name})
	want.NoError(n.t, err)
	want.Equal(n.t, *drained.Drain, protocol.Drain{})
}

func (n *node) shown(ref string) protocol.Box {
	n.t.Helper()
	box, err := n.Box(n.ctx, ref)
	want.NoError(n.t, err)
	return box
}

// onDisk returns the boxes and saved files in a node's own home.
func (n *node) onDisk() []string {
	boxes, _ := filepath.Glob(filepath.Join(n.config.Home, home.Local, "boxes", "*"))
	saved, _ := filepath.Glob(filepath.Join(n.config.Home, home.Local, "saved", "*"))
	return append(boxes, saved...)
}

func TestADrainTakesBoxesAndAllThatIsKeptOfThemToAnotherNode(t *testing.T) {
	t.Parallel()
	n := startNode(t, talking(t, "main", berth.Config{}))
	old := n.join(events.NodeWorker, "old", berth.Config{})
	t.Cleanup(n.dropAllSaved)
	dev := n.boot(protocol.BootRequest{Name: "dev", Node: "old", Holder: "ana", Env: []string{"WORD=kept"}, Ports: []int{appPort}})
	n.sh("dev", `seq 1000 > shared; mkdir -m 700 private; ln -s shared link; echo 1 > private/a; echo home > ~/note; echo early > version`)
	n.begin("talk", "dev")
	n.sh("dev", "echo late > version")
	n.post("talk", "second")
	n.sh(n.branch(freshOf("talk", "fresh")).Box, "echo edit > edit")
	_, err := n.Snapshot(n.ctx, protocol.SnapshotRequest{Box: "dev", Name: "snap"})
	want.NoError(t, err)
	n.sh(n.boot(protocol.BootRequest{Name: "ended", Node: "old"}).ID, "echo rescued > work")
	n.remove("ended")
	_, err = n.Pause(n.ctx, "fresh")
	want.NoError(t, err)
	files := n.sh("dev", listFiles)
	ports, err := n.Ports(n.ctx, "dev")
	want.NoError(t, err)
	cutOff, err := n.StartExec(n.ctx, shell("dev", "sleep 1000"))
	want.NoError(t, err)

	_, err = n.RemoveNode(n.ctx, protocol.RemoveNodeRequest{Node: "old"})
	want.Code(t, err, protocol.CodeNodeInUse)
	n.drainAll("old")
	want.Equal(t, old.onDisk(), nil)
	_, err = n.RemoveNode(n.ctx, protocol.RemoveNodeRequest{Node: "old"})
	want.NoError(t, err)

	moved := n.shown("dev")
	want.Equal(t, []any{moved.ID, moved.Node, moved.State, moved.Attachments, n.shown("fresh").State}, []any{dev.ID, "main", protocol.BoxRunning, dev.Attachments, protocol.BoxAsleep})
	want.Equal(t, n.sh("dev", listFiles)+n.sh("dev", "echo $WORD $(cat ~/note)"), files+"kept home\n")
	after, err := n.Ports(n.ctx, "dev")
	want.NoError(t, err)
	want.Equal(t, after, ports)
	cutOff, err = n.Exec(n.ctx, protocol.ExecQuery{Exec: cutOff.ID})
	want.NoError(t, err)
	want.Code(t, cutOff.Error, protocol.CodeExecInterrupted)

	want.Equal(t, n.applyBack("fresh"), "a:edit")
	want.Equal(t, n.sh(n.branch(forkOf("talk", "fork", 1, "then")).Box, "cat version"), "early\n")
	want.Equal(t, n.sh(n.boot(protocol.BootRequest{From: "snap"}).ID, "cat version"), "late\n")
	archive, err := n.ReadWorkspace(n.ctx, "ended")
	want.NoError(t, err)
	content, err := io.ReadAll(archive)
	want.NoError(t, archive.Close())
	want.NoError(t, err)
	want.Contains(t, string(content), "rescued")
	_, err = n.Undelete(n.ctx, protocol.UndeleteRequest{Box: "ended"})
	want.NoError(t, err)
	want.Equal(t, n.sh("ended", "cat work"), "rescued\n")

	sharing := 0
	copies, _ := filepath.Glob(filepath.Join(n.config.Home, home.Local, "saved", "*", "workspace", "shared"))
	for i := 1; i < len(copies); i++ {
		for _, other := range copies[:i] {
			a, _ := os.Stat(copies[i])
			if b, _ := os.Stat(other); os.SameFile(a, b) {
				sharing++
			}
		}
	}
	want.Equal(t, sharing > 0, true) // or each mark would take the room of a whole box
	n.wantEqualReplay()
}

func TestADrainGoesOnAfterARestartAtEachStep(t *testing.T) {
	t.Parallel()
	n := startNode(t, talking(t, "main", berth.Config{}))
	homes := map[string]*node{"main": n, "other": n.join(events.NodeWorker, "other", berth.Config{})}
	from, to := "main", "other"
	sum := n.sh(n.boot(protocol.BootRequest{Name: "dev", Node: from}).ID, "head -c 8000000 /dev/urandom | tee big | cksum")
	for _, step := range []string{"box.move_requested", "box.move_started", "box.move_started", "box.moved"} {
		before, asked := n.position(), make(chan error, 1)
		go func() {
			_, err := n.DrainNode(n.ctx, protocol.DrainNodeRequest{Node: from})
			asked <- err
		}()
		for _, err := range n.Events(n.ctx, protocol.EventsRequest{Type: step, After: before, Wait: true}) {
			want.NoError(t, err)
			break
		}
		n.restart()
		want.NoError(t, <-asked)
		want.Equal(t, n.sh("dev", "cksum < big"), sum)
		want.Equal(t, []any{n.shown("dev").Node, homes[from].onDisk()}, []any{to, []string(nil)})
		_, err := n.DrainNode(n.ctx, protocol.DrainNodeRequest{Node: from, Cancel: true})
		want.NoError(t, err)
		from, to = to, from
	}
	want.Equal(t, len(n.events(protocol.EventsRequest{Type: "box.moved"})), 4)
}

func TestASilentNodeKeepsItsBoxesUntilItReturnsOrIsGivenUp(t *testing.T) {
	t.Parallel()
	n := startNode(t, talking(t, "main", berth.Config{}))
	away, lost := n.join(events.NodeWorker, "away", berth.Config{}), n.join(events.NodeWorker, "lost", berth.Config{})
	n.sh(n.boot(protocol.BootRequest{Name: "stays", Node: "away"}).ID, "sleep 1000 & echo $! > pid")
	n.boot(protocol.BootRequest{Name: "goes", Node: "away"})
	_, err := n.Sleep(n.ctx, n.boot(protocol.BootRequest{Name: "given-up", Node: "lost"}).ID)
	want.NoError(t, err)
	away.stop()
	lost.stop()
	_, err = n.Boot(n.ctx, protocol.BootRequest{Name: "never", Node: "away"})
	want.Code(t, err, protocol.CodeNodeSilent)

	want.Equal(t, []any{n.listed("away").State, n.shown("stays").State}, []any{protocol.NodeSilent, protocol.BoxUnknown})
	_, err = n.Run(n.ctx, shell("stays", "true"))
	want.Code(t, err, protocol.CodeNodeSilent)
	_, err = n.ReadWorkspace(n.ctx, "stays")
	want.Code(t, err, protocol.CodeNodeSilent)
	removing, err := n.Remove(n.ctx, protocol.RemoveRequest{Box: "goes"})
	want.NoError(t, err)
	want.Equal(t, removing.State, protocol.BoxRemoving)

	n.eventually("both are silent", func() bool { return n.listed("lost").State == protocol.NodeSilent })
	_, err = n.RemoveNode(n.ctx, protocol.RemoveNodeRequest{Node: "lost", Force: true})
	want.NoError(t, err)
	_, err = n.Run(n.ctx, shell("given-up", "true"))
	want.Contains(t, want.Code(t, err, protocol.CodeBoxGone).Message, "node lost was removed")
	// Only the provider can delete an ordinary user's box.
	leftBehind, err := workers.Local(filepath.Join(lost.config.Home, home.Local), lost.config.Home, nil)
	want.NoError(t, err)
	defer leftBehind.Close()
	refs, err := leftBehind.List(n.ctx)
	want.NoError(t, err)
	want.Equal(t, len(refs), 1)
	want.NoError(t, leftBehind.Remove(n.ctx, refs[0]))

	away.start()
	n.eventually("what has ended is removed", func() bool { return n.listed("away").Boxes == 1 })
	want.Equal(t, n.sh("stays", "kill -0 $(cat pid) && echo alive"), "alive\n")
	left := away.onDisk()
	want.Equal(t, len(left) == 1 && strings.Contains(left[0], n.shown("stays").ID), true)
}
