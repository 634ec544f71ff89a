package box_test

import (
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/want"
)

func bootOn(id, provider string, r protocol.BootRequest) box.Boot {
	r.Provider = provider
	return box.Boot{ID: id, Request: r, Node: "n1"}
}

func TestALenderTakesOnlyBoxesThatNameIt(t *testing.T) {
	s := empty(t)
	s.Must(describe("n1", events.Capacity{Boxes: 2}))
	s.Must(node.Lend{Provider: "cloud"})
	s.Must(node.Lend{Provider: "device:ab12"})
	s.Refused(protocol.CodeNameInUse, node.Lend{Provider: "local"})
	want.Equal(t, s.placeMany(3, protocol.BootRequest{Fallbacks: []string{"cloud"}}), "n1 n1 plugin:cloud")
	s.refusedWith(protocol.CodeCapacity, "provider local has no room", boot("a", protocol.BootRequest{}))
	want.Equal(t, s.placed(bootOn("b", "device:ab12", protocol.BootRequest{})), "device:ab12")
	s.refusedWith(protocol.CodeCannotEnforce, "runs on plugin:cloud", bootOn("c", "cloud", protocol.BootRequest{Mounts: hostMount}))

	s.Must(node.Miss{Node: "plugin:cloud"})
	s.Refused(protocol.CodeNodeSilent, bootOn("d", "cloud", protocol.BootRequest{}))
	want.Equal(t, s.placed(bootOn("e", "cloud", protocol.BootRequest{Fallbacks: []string{"device:ab12"}})), "device:ab12")
	s.Must(box.RemoveNode{NodeRemoveRequest: protocol.NodeRemoveRequest{Node: "plugin:cloud", Force: true}})
	s.Refused(protocol.CodeProviderUnknown, bootOn("f", "cloud", protocol.BootRequest{}))
	s.Must(node.Lend{Provider: "cloud"})
	want.Equal(t, s.placed(bootOn("g", "cloud", protocol.BootRequest{})), "plugin:cloud")
	s.WantEqualReplay()
}
