package berth_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/deviceagent"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers"
	"github.com/berthworks/berth/workers/provider"
)

const onDesk = "device:desk"

// hosted is a machine's own view of the boxes that it hosts. They are removed when the test ends.
type hosted struct {
	provider.Provider
	m *machine
}

// startHost returns a machine that allows boxes, and its provider's id.
func (n *node) startHost() (*machine, hosted, string) {
	m := n.enrolMachine("desk")
	want.NoError(n.t, os.Mkdir(m.folder, 0o755))
	p, err := workers.Local(filepath.Join(m.home.Path(home.Device), "hosted"), string(m.home.Dir), nil)
	want.NoError(n.t, err)
	h := hosted{p, m}
	n.t.Cleanup(func() {
		for _, ref := range h.boxes() {
			want.NoError(n.t, p.Remove(n.ctx, ref))
		}
	})
	m.set(func(s *deviceagent.Settings) { s.ManageBoxes = true })
	m.run()
	return m, h, "device:" + m.await(func(protocol.Device) bool { return true }).Fingerprint
}

func (h hosted) boxes() []provider.Ref {
	refs, err := h.List(h.m.ctx)
	want.NoError(h.m.t, err)
	return refs
}

func (h hosted) state() provider.State {
	status, err := h.Probe(h.m.ctx, h.boxes()[0])
	want.NoError(h.m.t, err)
	return status.State
}

func (n *node) refusedBoot(r protocol.BootRequest, code protocol.Code, words string) {
	n.t.Helper()
	_, err := n.Boot(n.ctx, r)
	want.Contains(n.t, want.Code(n.t, err, code).Message, words)
}

func TestABoxLivesOnADevice(t *testing.T) {
	t.Parallel()
	admin := startNode(t, berth.Config{Capacity: protocol.Capacity{Boxes: 1}})
	n := admin.with(admin.enrol("ann", events.RoleMember))
	m, on, id := n.startHost()
	m.write("file", "of the device\n")

	outside := filepath.Dir(m.folder)
	want.NoError(t, os.Symlink(outside, filepath.Join(m.folder, "up")))
	for _, path := range []string{outside, outside + "/missing", m.folder + "/up", m.folder + "/up/home/device", "/etc"} {
		n.refusedBoot(protocol.BootRequest{Provider: onDesk, Mounts: []protocol.Mount{{Host: path, At: "/mnt"}}}, protocol.CodeFileRefused, "cannot mount")
	}
	n.refusedBoot(protocol.BootRequest{Provider: onDesk, EgressIP: "auto"}, protocol.CodeCannotEnforce, "no source address")
	n.refusedBoot(protocol.BootRequest{Provider: "device"}, protocol.CodeProviderUnknown, "which device")
	admin.refusedBoot(protocol.BootRequest{Provider: id}, protocol.CodeForbidden, "only its owner")

	box := n.boot(protocol.BootRequest{Name: "dev", Provider: onDesk, Mounts: []protocol.Mount{{Host: m.folder, At: "/mnt"}}})
	want.Equal(t, []string{box.Provider, box.Node, on.boxes()[0].Box}, []string{id, id, box.ID})
	want.Equal(t, n.sh("dev", "cat /mnt/file; echo kept > work; echo passing > /dev/shm/f"), "of the device\n")
	providers, err := n.Providers(n.ctx)
	want.NoError(t, err)
	listed := providers[slices.IndexFunc(providers, func(p protocol.Provider) bool { return p.ID == id })]

	// The same processes outlast the agent and the server.
	want.NoError(t, m.stop())
	m.run()
	admin.restart()
	m.await(func(d protocol.Device) bool { return d.Online })
	want.Equal(t, n.sh("dev", "cat /dev/shm/f"), "passing\n")

	changed := func(_ protocol.Box, err error) provider.State {
		t.Helper()
		want.NoError(t, err)
		return on.state()
	}
	want.Equal(t, changed(n.Pause(n.ctx, "dev")), provider.Paused)
	want.Equal(t, changed(n.Resume(n.ctx, "dev")), provider.Running)
	if slices.Contains(listed.Abilities, "memory") {
		changed(n.Shape(n.ctx, protocol.ShapeRequest{Box: "dev", MemoryMB: 48}))
		greedy, err := n.Run(n.ctx, shell("dev", "exec dd if=/dev/zero of=/dev/null bs=99M count=1"))
		want.Equal(t, []any{greedy.OutOfMemory, err}, []any{true, nil})
	}
	want.Equal(t, changed(n.Restart(n.ctx, "dev")), provider.Running)
	want.Equal(t, n.sh("dev", "ls /dev/shm; cat work"), "kept\n")
	want.Equal(t, changed(n.Sleep(n.ctx, "dev")), provider.Asleep)
	m.set(func(s *deviceagent.Settings) { s.AllowDirs = nil })
	_, err = n.Resume(n.ctx, "dev")
	want.Code(t, err, protocol.CodeFileRefused)

	ended := on.boxes()[0]
	n.remove("dev")
	_, err = on.Boot(n.ctx, provider.Spec{Ref: ended})
	want.NoError(t, err)
	report, err := admin.Collect(n.ctx, protocol.CollectRequest{})
	want.NoError(t, err)
	want.Equal(t, report.Orphans, []protocol.Orphan{{Box: box.ID, Provider: id, Node: id, Known: true, Action: "removed"}})
	want.Equal(t, len(on.boxes()), 0)

	either := protocol.BootRequest{Provider: "local", Fallbacks: []string{onDesk}}
	want.Equal(t, n.boot(either).Provider, "local")
	box = n.boot(either)
	want.Equal(t, box.Provider, id)

	_, err = n.RevokeDevice(n.ctx, "desk")
	want.NoError(t, err)
	_, err = n.Run(n.ctx, shell(box.ID, "true"))
	want.Contains(t, want.Code(t, err, protocol.CodeBoxGone).Message, "revoked")
	want.Code(t, m.wait(), protocol.CodeUnauthenticated)
	want.Equal(t, on.state(), provider.Asleep)
}

func TestADeviceHostsOnlyWhileItsOwnerAllows(t *testing.T) {
	t.Parallel()
	n := startNode(t, berth.Config{})
	n.enrolMachine("away")
	n.startMachine("closed")
	n.refusedBoot(protocol.BootRequest{Provider: "device:away"}, protocol.CodeDeviceUnreachable, "offline")
	n.refusedBoot(protocol.BootRequest{Provider: "device:closed"}, protocol.CodeDeviceRefused, "not been allowed")
	n.refusedBoot(protocol.BootRequest{Provider: "device:none"}, protocol.CodeDeviceNotFound, `"none"`)

	m, on, id := n.startHost()
	// An admin's pull is trusted on the fleet's own nodes.
	n.refusedBoot(protocol.BootRequest{Provider: onDesk, Image: strings.TrimPrefix(n.server.URL(), "http://") + "/image"}, protocol.CodeImageForbidden, "127.0.0.1")
	n.boot(protocol.BootRequest{Name: "dev", Provider: onDesk})
	n.sh("dev", "echo kept > work")
	m.set(func(s *deviceagent.Settings) { s.ManageBoxes = false })
	n.awaitEvent("node.fell_silent")
	m.await(func(d protocol.Device) bool { return !d.Switches.ManageBoxes && on.state() == provider.Asleep })
	n.refusedBoot(protocol.BootRequest{Provider: onDesk}, protocol.CodeDeviceRefused, "not been allowed")
	why, err := n.Why(n.ctx, "dev")
	want.NoError(t, err)
	want.Contains(t, fmt.Sprint(why), "desk, with the fingerprint "+strings.TrimPrefix(id, "device:"))

	m.set(func(s *deviceagent.Settings) { s.ManageBoxes = true })
	n.awaitEvent("box.observed")
	want.Equal(t, n.sh("dev", "cat work"), "kept\n")
	n.remove("dev")
}
