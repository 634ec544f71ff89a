package box_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/egress"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/want"
)

func describe(name string, room events.Capacity, labels ...string) node.Describe {
	described := events.NodeDescribed{Providers: map[string]events.Offer{"local": {Pause: true, Move: true, Capacity: room}}, Labels: map[string]string{}}
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		described.Labels[key] = value
	}
	return node.Describe{Node: name, NodeDescribed: described}
}

// fleet returns a scene whose nodes have no bounds. Requests come through n1.
func fleet(t *testing.T, names ...string) scene {
	s := empty(t)
	for _, name := range names {
		s.Must(describe(name, events.Capacity{}))
	}
	return s
}

func (s scene) placed(command rules.Command) string {
	s.T.Helper()
	return s.Must(command).(protocol.Box).Node
}

func (s scene) placeMany(count int, r protocol.BootRequest) string {
	s.T.Helper()
	nodes := make([]string, count)
	for i := range nodes {
		nodes[i] = s.placed(boot(fmt.Sprint("many", i), r))
	}
	return strings.Join(nodes, " ")
}

func (s scene) refusedWith(code protocol.Code, words string, command rules.Command) {
	s.T.Helper()
	_, err := s.Do(command)
	want.Code(s.T, err, code)
	want.Contains(s.T, err.Error(), words)
}

var hostMount = []protocol.Mount{{Host: "/srv", At: "/srv"}}

func TestBoxesGoToTheLeastLoadedNode(t *testing.T) {
	s := fleet(t, "n3", "n1", "n2")
	want.Equal(t, s.placeMany(5, protocol.BootRequest{}), "n1 n2 n3 n1 n2")
	s.WantEqualReplay()

	s = empty(t)
	s.Must(describe("n1", events.Capacity{Boxes: 2}))
	s.Must(describe("n2", events.Capacity{Boxes: 6}))
	want.Equal(t, s.placeMany(8, protocol.BootRequest{}), "n1 n2 n2 n2 n1 n2 n2 n2")
	s.refusedWith(protocol.CodeCapacity, "no node with provider local has room: on node n1, provider local has no room for 1 box", boot("x", protocol.BootRequest{}))
}

func TestARefusalNamesTheConditionThatNoNodeMet(t *testing.T) {
	s := fleet(t, "n1")
	s.Must(describe("n2", events.Capacity{MemoryMB: 100}, "gpu=yes"))
	gpu := protocol.BootRequest{NodeLabels: map[string]string{"gpu": "yes"}, MemoryMB: 64}
	want.Equal(t, s.placed(boot("a", gpu)), "n2")
	s.refusedWith(protocol.CodeCapacity, "no node with provider local and the labels gpu=yes has room", boot("b", gpu))
	s.refusedWith(protocol.CodeNodeNotFound, "no node with provider local has the labels gpu=no", boot("b", protocol.BootRequest{NodeLabels: map[string]string{"gpu": "no"}}))
	s.refusedWith(protocol.CodeProviderUnknown, `no node has provider "cloud"`, box.Boot{ID: "b", Request: protocol.BootRequest{Provider: "cloud"}})
	s.refusedWith(protocol.CodeNodeNotFound, `"n9"`, boot("b", protocol.BootRequest{Node: "n9"}))
	s.Must(node.Miss{Node: "n2"})
	s.refusedWith(protocol.CodeNodeSilent, "takes boxes now: node n2 has been silent", boot("b", gpu))
	s.Refused(protocol.CodeNodeSilent, boot("b", protocol.BootRequest{Node: "n2"}))
	want.Equal(t, s.placeMany(3, protocol.BootRequest{}), "n1 n1 n1")
}

func TestAFallbackIsTriedOnlyWhenNoNodeCanTakeTheBox(t *testing.T) {
	s := empty(t)
	s.Must(describe("n1", events.Capacity{Boxes: 1}))
	s.Must(describe("n2", events.Capacity{Boxes: 1}))
	s.Must(node.Describe{Node: "n3", NodeDescribed: events.NodeDescribed{Providers: map[string]events.Offer{"cloud": {}}}})
	want.Equal(t, s.placeMany(3, protocol.BootRequest{Fallbacks: []string{"cloud"}}), "n1 n2 n3")
	last := s.Workers.TakeAll()[2]
	want.Equal(t, []string{last.Action.Node, last.Brief.(box.Job).Box.Spec.Provider}, []string{"n3", "cloud"})
}

func TestWhatBindsABoxToANode(t *testing.T) {
	s := fleet(t, "n1", "n2", "n3").up(protocol.BootRequest{Node: "n2"})
	want.Equal(t, s.placed(boot("a", protocol.BootRequest{Mounts: hostMount})), "n1")
	want.Equal(t, s.placed(boot("b", protocol.BootRequest{Node: protocol.ThisNode})), "n1")
	want.Equal(t, s.placed(boot("c", protocol.BootRequest{Mounts: hostMount, Node: "n2"})), "n2")
	s.Must(box.StartUpload{ID: "u", Node: "n1"})
	want.Equal(t, s.placed(boot("d", protocol.BootRequest{Upload: "u"})), "n3")

	s.Must(box.TakeSnapshot{ID: "s", Request: protocol.SnapshotRequest{Box: "dev"}})
	s.work(box.ActionSnapshot, &events.SnapshotSaved{})
	want.Equal(t, s.placed(boot("e", protocol.BootRequest{From: "s"})), "n2")
	s.refusedWith(protocol.CodeCannotEnforce, "lies on node n2", boot("f", protocol.BootRequest{From: "s", Mounts: hostMount}))
	want.Equal(t, s.placed(box.Fork{ID: "f", Snapshot: "s"}), "n2")
	s.refusedWith(protocol.CodeCannotEnforce, "is on node n2", boot("g", protocol.BootRequest{Name: "dev", Reuse: true, Node: "n3"}))
	s.Must(box.Remove{Box: "dev"})
	s.work(box.ActionRemove, &events.BoxRemoved{RestorePoint: "id1-0"})
	want.Equal(t, s.placed(box.Undelete{Box: "dev"}), "n2")
}

func TestASourceAddressDrawsABoxToItsPool(t *testing.T) {
	s := fleet(t, "n1", "n2", "n3")
	s.Must(egress.DescribePool{Node: "n2", Slots: []events.EgressAddress{{ID: "a", PublicIP: "192.0.2.1"}}})
	s.Must(egress.DescribePool{Node: "n3", Slots: []events.EgressAddress{{ID: "b", PublicIP: "192.0.2.2"}}})
	want.Equal(t, s.placed(boot("x", protocol.BootRequest{EgressIP: "dedicated"})), "n2")
	want.Equal(t, s.placed(boot("y", protocol.BootRequest{EgressIP: "b"})), "n3")
	want.Equal(t, s.placed(boot("z", protocol.BootRequest{EgressIP: "auto"})), "n3")
	s.refusedWith(protocol.CodeEgressPoolExhausted, "no node with provider local can give the source address", boot("w", protocol.BootRequest{EgressIP: "dedicated"}))
}

func TestEmptyListsInABootReplayAsNone(t *testing.T) {
	s := fleet(t, "n1")
	s.Must(boot("a", protocol.BootRequest{Fallbacks: []string{}, Mounts: []protocol.Mount{}, Allow: []string{}, Labels: map[string]string{}, Metadata: map[string]string{}}))
	s.WantEqualReplay()
}
