package box_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/device"
	"github.com/berthworks/berth/internal/rules/egress"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

func bootOn(id, provider string, r protocol.BootRequest) box.Boot {
	r.Provider = provider
	return box.Boot{ID: id, Request: r, Node: "n1"}
}

// device enrols one whose fingerprint is a digit over and over, and returns its provider.
func (s scene) device(owner, name, digit string) string {
	s.T.Helper()
	s.as(owner, "", device.Invite{ID: "dev" + digit, Hash: digit})
	s.Must(device.Enrol{Hash: digit, Request: protocol.EnrolRequest{Name: name, Fingerprint: strings.Repeat(digit, 64)}})
	return "device:" + strings.Repeat(digit, 64)
}

func lend(provider string) device.Lend { return device.Lend{Lend: node.Lend{Provider: provider}} }

func TestALenderTakesOnlyBoxesThatNameIt(t *testing.T) {
	s := empty(t)
	s.Must(describe("n1", events.Capacity{Boxes: 2}))
	s.Must(node.Lend{Provider: "cloud"})
	desk := s.device(testrig.Actor, "desk", "a")
	s.Must(lend(desk))
	s.Refused(protocol.CodeNameInUse, node.Lend{Provider: "local"})
	want.Equal(t, s.placeMany(3, protocol.BootRequest{Fallbacks: []string{"cloud"}}), "n1 n1 plugin:cloud")
	s.refusedWith(protocol.CodeCapacity, "provider local has no room", boot("a", protocol.BootRequest{}))
	want.Equal(t, s.placed(bootOn("b", "device:desk", protocol.BootRequest{})), desk)
	s.refusedWith(protocol.CodeCannotEnforce, "runs on plugin:cloud", bootOn("c", "cloud", protocol.BootRequest{Mounts: hostMount}))

	s.Must(node.Miss{Node: "plugin:cloud"})
	s.Refused(protocol.CodeNodeSilent, bootOn("d", "cloud", protocol.BootRequest{}))
	want.Equal(t, s.placed(bootOn("e", "cloud", protocol.BootRequest{Fallbacks: []string{"device:desk"}})), desk)
	s.Must(box.RemoveNode{RemoveNodeRequest: protocol.RemoveNodeRequest{Node: "plugin:cloud", Force: true}})
	s.Refused(protocol.CodeProviderUnknown, bootOn("f", "cloud", protocol.BootRequest{}))
	s.Must(node.Lend{Provider: "cloud"})
	want.Equal(t, s.placed(bootOn("g", "cloud", protocol.BootRequest{})), "plugin:cloud")
	s.WantEqualReplay()
}

func TestOnlyItsOwnerBootsOnADevice(t *testing.T) {
	s := fleet(t, "n1")
	s.Enrol("ann", events.RoleMember)
	s.Enrol("bob", events.RoleMember)
	desk, none := s.device("ann", "desk", "a"), protocol.BootRequest{}
	mounting := protocol.BootRequest{Mounts: hostMount}
	s.as("ann", protocol.CodeDeviceRefused, bootOn("x", "device:desk", none))
	s.as("ann", protocol.CodeDeviceRefused, bootOn("x", "device:desk", mounting))
	s.Must(lend(desk))
	for _, unknown := range []string{"device:", "device:lap", desk[:18]} {
		s.as("ann", protocol.CodeDeviceNotFound, bootOn("x", unknown, none))
	}
	for _, name := range []string{"device:ann/desk", desk} {
		s.as("bob", protocol.CodeDeviceNotFound, bootOn("x", name, none))
		s.Refused(protocol.CodeForbidden, bootOn("x", name, none))
		s.Refused(protocol.CodeForbidden, boot("x", protocol.BootRequest{Fallbacks: []string{name}}))
	}
	s.as("ann", "", bootOn("id1", desk[:19], protocol.BootRequest{Name: "dev", Mounts: hostMount}))
	s.work(box.ActionBoot, &events.BoxBooted{Boot: "b1"})
	want.Equal(t, []string{s.box().Spec.Provider, s.box().Spec.Node}, []string{desk, desk})
	s.as("ann", "", bootOn("x", "device:desk", protocol.BootRequest{Name: "dev", Reuse: true, Mounts: hostMount}))

	// A member's mounts never reach a node of the fleet.
	s.as("ann", protocol.CodeForbidden, boot("x", protocol.BootRequest{Mounts: hostMount, Fallbacks: []string{desk}}))
	s.as("ann", protocol.CodeForbidden, bootOn("x", desk, protocol.BootRequest{Mounts: hostMount, Node: "n1", Fallbacks: []string{"local"}}))
	s.Must(node.Miss{Node: desk})
	s.as("ann", protocol.CodeNodeSilent, bootOn("x", desk, protocol.BootRequest{Mounts: hostMount, Fallbacks: []string{"local"}}))
	s.Must(lend(desk))

	s.Must(box.TakeSnapshot{ID: "s", Request: protocol.SnapshotRequest{Box: "dev"}})
	s.work(box.ActionSnapshot, &events.SnapshotSaved{})
	s.Refused(protocol.CodeForbidden, box.Fork{ID: "x", Snapshot: "s"})
	s.Refused(protocol.CodeForbidden, box.Boot{ID: "x", Request: protocol.BootRequest{From: "s"}})

	s.device("ann", "aaaaaaaaaaaa", "b")
	s.as("ann", protocol.CodeInvalidRequest, bootOn("x", desk[:19], none))

	s.Must(access.Revoke{Name: "ann"})
	s.Refused(protocol.CodeUnauthenticated, lend(desk))
	s.Must(box.Review{Node: desk})
	want.Contains(t, s.box().EndError().Message, "its device was revoked")
	s.WantEqualReplay()
}

func TestAQuotaRefusalCrossesNodesUnlessTheBoxIsBound(t *testing.T) {
	s := fleet(t, "n1")
	s.Must(egress.DescribePool{Node: "n1", Slots: []events.EgressAddress{{ID: "a", PublicIP: "192.0.2.1"}}})
	s.Must(node.Lend{Provider: "cloud"})
	s.Must(node.Lend{Provider: "away"})
	s.Must(node.Miss{Node: "plugin:away"})
	desk := s.device(testrig.Actor, "desk", "a")
	s.Must(lend(desk))
	for i, c := range []struct {
		way []string
		protocol.BootRequest
	}{
		{[]string{"n1", "plugin:cloud", desk}, protocol.BootRequest{Fallbacks: []string{"away", "cloud", "device:desk"}}},
		{[]string{desk, "plugin:cloud", "n1"}, protocol.BootRequest{Provider: "device:desk", Fallbacks: []string{"cloud", "local"}}},
		{[]string{desk}, protocol.BootRequest{Provider: "device:desk", Fallbacks: []string{"cloud", "local"}, Mounts: hostMount}},
		{[]string{"n1"}, protocol.BootRequest{Fallbacks: []string{"cloud"}, Node: "n1"}},
		{[]string{"n1"}, protocol.BootRequest{Fallbacks: []string{"cloud"}, Mounts: hostMount}},
		{[]string{"n1"}, protocol.BootRequest{Fallbacks: []string{"cloud"}, EgressIP: "a"}},
	} {
		c.Name = "dev"
		s.Must(box.Boot{ID: fmt.Sprint("id", i), Request: c.BootRequest, Node: "n1"})
		for _, name := range c.way {
			claim := s.take(box.ActionBoot)
			want.Equal(t, []string{claim.Action.Node, s.box().Spec.Node}, []string{name, name})
			s.Report(claim, rules.Outcome{Err: protocol.Errorf(protocol.CodeQuotaExceeded, "pay", "planted")})
		}
		s.work(box.ActionRemove, &events.BoxRemoved{})
		want.Equal(t, s.box().State, protocol.BoxFailed)
	}
	s.Read(func(v *state.View) {
		for _, n := range node.Nodes.Scan(v, "", "") {
			seen := box.NodeAsSeen(v, n, "n1", true)
			for _, room := range seen.Providers {
				want.Equal(t, seen.Boxes+room.Used.Boxes, 0)
			}
		}
	})
	s.WantEqualReplay()
}

func TestABootFallsBackFromASilenceOnlyIfItWasNeverTried(t *testing.T) {
	s := fleet(t, "n1")
	s.Must(node.Lend{Provider: "cloud"})
	s.Must(bootOn("tried", "cloud", protocol.BootRequest{Fallbacks: []string{"local"}}))
	s.take(box.ActionBoot)
	s.Workers.SetBusy(true)
	s.Must(bootOn("id1", "cloud", protocol.BootRequest{Name: "dev", Fallbacks: []string{"local"}}))
	s.Must(node.Miss{Node: "plugin:cloud"})
	s.Must(box.Review{Node: "plugin:cloud"})
	want.Equal(t, []any{s.box().State, s.box().Spec.Node}, []any{protocol.BoxBooting, "n1"})
	tried, err := s.resolve("tried")
	want.NoError(t, err)
	want.Equal(t, []any{tried.EndReason, tried.Spec.Node}, []any{events.ReasonBootFailed, "plugin:cloud"})
	s.WantEqualReplay()
}
