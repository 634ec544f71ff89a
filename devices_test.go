package berth_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/deviceagent"
	"github.com/berthworks/berth/internal/devicelink"
	"github.com/berthworks/berth/internal/mux"
	"github.com/berthworks/berth/internal/ownparts"
	"github.com/berthworks/berth/internal/want"
)

var (
	ofDev   = protocol.PairingRequest{Box: "dev"}
	onDev   = protocol.DeviceCommandRequest{Box: new("dev")}
	onEvery = protocol.DeviceCommandRequest{}
)

func startSyncing(t *testing.T) *machine {
	n := startNode(t, berth.Config{})
	n.boot(protocol.BootRequest{Name: "dev"})
	m := n.startMachine("laptop")
	m.write("kept", "kept")
	m.sync("dev")
	return m
}

func TestAResumeDuringLowDiskDoesNotResume(t *testing.T) {
	t.Parallel()
	m := startSyncing(t)
	want.Equal(t, m.command(protocol.CommandSyncPause, onEvery), protocol.DeviceReply{OK: true, Message: "dev: held by owner"})
	m.write("later", "later")
	m.free.Store(4 * gib)
	m.awaitEventAbout("pairing.held", "low-disk")
	want.Equal(t, m.command(protocol.CommandSyncResume, onDev), protocol.DeviceReply{OK: true, Message: "dev: held by low-disk"})

	want.NoError(t, m.stop())
	m.restart()
	m.run()
	want.Contains(t, want.Code(t, failure(m.FlushSync(m.ctx, ofDev)), protocol.CodeSyncHeld).Message, "had 4.0 GiB free")
	want.Equal(t, m.sh("dev", "ls"), "kept\n")

	m.free.Store(7 * gib)
	m.awaitEventAbout("pairing.released", "low-disk")
	m.flush("dev")
	want.Equal(t, m.sh("dev", "cat later"), "later")
}

func (n *node) awaitEventAbout(eventType, text string) {
	n.t.Helper()
	for event, err := range n.Events(n.ctx, protocol.EventsRequest{Type: eventType, Wait: true}) {
		if want.NoError(n.t, err); strings.Contains(string(event.Data), text) {
			return
		}
	}
}

func TestASyncThatBeginsOnAFullDriveWritesNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t, berth.Config{})
	n.sh(n.boot(protocol.BootRequest{Name: "dev"}).ID, "echo large > file")
	m := n.enrolMachine("laptop")
	m.free.Store(gib)
	m.run()
	want.Equal(t, m.command(protocol.CommandSyncInstall, protocol.DeviceCommandRequest{LocalDir: &m.folder}).OK, true)
	want.Code(t, failure(m.FlushSync(m.ctx, ofDev)), protocol.CodeSyncHeld)
	want.Equal(t, m.read("file"), "")
}

func TestASyncFollowsItsBoxThroughRestLossAndRemoval(t *testing.T) {
	t.Parallel()
	m := startSyncing(t)
	status := func() protocol.Pairing {
		all, err := m.Pairings(m.ctx, ofDev)
		want.NoError(t, err)
		return all[0]
	}
	goesOn := func(step string) {
		t.Helper()
		m.write(step, step)
		m.flush("dev")
		want.Equal(t, m.sh("dev", "cat kept "+step), "kept"+step)
	}
	want.NoError(t, failure(m.Pause(m.ctx, "dev")))
	want.Equal(t, status().Status, "waiting")
	goesOn("paused")
	want.NoError(t, failure(m.Restart(m.ctx, "dev")))
	goesOn("restarted")
	want.NoError(t, failure(m.Sleep(m.ctx, "dev")))

	// As when the drive that holds the boxes is away for one start of the server.
	found, _ := filepath.Glob(filepath.Join(m.config.Home, "local", "boxes", status().Box+"*"))
	folder, aside := found[0], filepath.Join(m.config.Home, "aside")
	for _, move := range []struct {
		from, to, event string
		held            []events.Hold
	}{{folder, aside, "box.gone", []events.Hold{events.HoldMissing}}, {aside, folder, "box.found", []events.Hold{}}} {
		m.node.stop()
		want.NoError(t, os.Rename(move.from, move.to))
		m.start()
		m.awaitEvent(move.event)
		want.Equal(t, status().HeldBy, move.held)
	}
	m.await(func(d protocol.Device) bool { return d.Online })
	goesOn("found")

	m.remove("dev")
	want.Equal(t, status().HeldBy, []events.Hold{events.HoldTrashed})
	want.NoError(t, failure(m.Undelete(m.ctx, protocol.UndeleteRequest{Box: "dev"})))
	goesOn("undeleted")
	want.NoError(t, failure(m.Remove(m.ctx, protocol.RemoveRequest{Box: "dev", Purge: true})))
	want.Equal(t, []any{status().HeldBy, m.read("kept")}, []any{[]events.Hold{events.HoldGone}, "kept"})
	replay, err := m.Replay(m.ctx)
	want.Equal(t, []any{replay.Equal, err}, []any{true, nil})
}

func TestAnEmptiedWorkspaceHaltsUntilAPersonDecides(t *testing.T) {
	t.Parallel()
	m := startSyncing(t)
	m.write("other", "other")
	for _, decision := range [][2]string{{protocol.ChoiceRefill, "kept"}, {protocol.ChoiceAccept, ""}} {
		m.flush("dev")
		want.NoError(t, failure(m.PauseSync(m.ctx, ofDev)))
		m.sh("dev", "rm kept other")
		want.NoError(t, failure(m.ResumeSync(m.ctx, ofDev)))
		want.Code(t, failure(m.FlushSync(m.ctx, ofDev)), protocol.CodeSyncHalted)
		want.Equal(t, m.read("kept"), "kept")
		want.NoError(t, failure(m.ResolveSync(m.ctx, protocol.ResolveRequest{PairingRequest: ofDev, Choice: decision[0]})))
		want.Equal(t, []any{m.flush("dev").Halted, m.read("kept"), m.sh("dev", "cat kept || true")}, []any{false, decision[1], decision[1]})
	}
}

func TestCleanDeletesOnlyLeftoversAndUnpairLeavesTheFolder(t *testing.T) {
	t.Parallel()
	m := startSyncing(t)
	for name, content := range map[string]string{".gitignore": "*.o\n", "old/source": "", "old/built.o": "built", "live/source": "", "live/built.o": "built"} {
		m.write(name, content)
	}
	m.flush("dev")
	m.sh("dev", "rm -r old")
	blocked := m.flush("dev")
	want.Equal(t, []any{blocked.Leftovers, blocked.Conflicts}, []any{[]string{"old/built.o"}, 0})
	want.Contains(t, m.command(protocol.CommandSyncClean, onEvery).Output, "built.o")
	m.flush("dev")
	_, err := os.Stat(filepath.Join(m.folder, "old"))
	want.Equal(t, []any{os.IsNotExist(err), m.read("live/built.o")}, []any{true, "built"})

	want.Equal(t, m.command(protocol.CommandSyncUnpair, onDev).OK, true)
	want.Equal(t, m.command(protocol.CommandSyncUnpair, onDev), protocol.DeviceReply{Message: "the device has no pairing with that box"})
	want.Code(t, failure(m.FlushSync(m.ctx, ofDev)), protocol.CodeNotPaired)
	want.Equal(t, m.read("kept"), "kept")
}

func TestADeviceTouchesOnlyTheFoldersThatItsOwnerAllows(t *testing.T) {
	t.Parallel()
	m := startSyncing(t)
	m.boot(protocol.BootRequest{Name: "other"})
	outside := t.TempDir()
	want.NoError(t, os.Symlink(outside, filepath.Join(m.folder, "link")))
	m.set(func(s *deviceagent.Settings) { s.Allow(string(m.home.Dir)) })
	for _, dir := range []string{outside + "/new", m.folder + "-twin", m.folder + "/link/new", string(m.home.Dir) + "/device", `C:\site`} {
		reply := m.command(protocol.CommandSyncInstall, protocol.DeviceCommandRequest{Box: new("other"), LocalDir: &dir})
		want.Equal(t, []bool{reply.OK, reply.Refused}, []bool{false, true})
	}
	made, _ := os.ReadDir(outside)
	want.Equal(t, len(made), 0)
	want.Code(t, failure(m.StartSync(m.ctx, protocol.StartSyncRequest{Device: "laptop", Box: "dev", LocalDir: m.folder + "/inner"})), protocol.CodeDeviceFailed)

	m.set(func(s *deviceagent.Settings) { s.AllowDirs = nil })
	want.Code(t, failure(m.FlushSync(m.ctx, ofDev)), protocol.CodeDeviceRefused)
	m.sh("dev", "echo late > late")
	want.Contains(t, m.await(func(d protocol.Device) bool { return d.Pairings[0].Status == "failing" }).Pairings[0].Failure, "outside the folders")
	want.Equal(t, m.read("late"), "")
}

func TestABoxCannotLeadThePairingOfAnInnerFolderElsewhere(t *testing.T) {
	t.Parallel()
	m := startSyncing(t)
	m.write(".gitignore", "private\n")
	m.write("private/key", "")
	m.boot(protocol.BootRequest{Name: "inner"})
	want.NoError(t, failure(m.StartSync(m.ctx, protocol.StartSyncRequest{Device: "laptop", Box: "inner", LocalDir: m.folder + "/sub"})))
	m.flush("inner")
	m.flush("dev")
	m.sh("dev", "rmdir sub; ln -s private sub")
	m.flush("dev")
	want.Equal(t, failure(m.FlushSync(m.ctx, protocol.PairingRequest{Box: "inner"})) != nil, true)
	m.await(func(d protocol.Device) bool { return strings.Contains(d.Pairings[1].Failure, "by a link") })
	want.Equal(t, m.sh("inner", "ls -A"), "")
}

func TestAFlushPassesOverADeviceThatIsOffline(t *testing.T) {
	t.Parallel()
	first := startSyncing(t)
	second := first.startMachine("desk")
	second.sync("dev")
	want.NoError(t, first.stop())
	first.await(func(d protocol.Device) bool { return !d.Online })
	second.write("new", "new")
	want.Equal(t, []string{second.flush("dev").Status, second.sh("dev", "cat new")}, []string{"offline", "new"})
}

func TestADeviceListsItsBoxesOnlyIfAllowedAndSaysWhyNot(t *testing.T) {
	t.Parallel()
	m := startNode(t, berth.Config{}).startMachine("laptop")
	says := func(text string) {
		m.await(func(d protocol.Device) bool { return strings.Contains(d.BoxesProblem, text) })
	}
	says("has not allowed")
	m.set(func(s *deviceagent.Settings) { s.ListBoxes = true })
	says("no server is running")

	own := &node{t: t, ctx: m.ctx, config: berth.Config{Home: string(m.home.Dir)}}
	own.start()
	defer own.stop()
	own.Client, _ = client.New(client.Options{Home: own.config.Home})
	defer own.Close()
	defer own.remove(own.boot(protocol.BootRequest{Name: "there"}).ID)
	want.Equal(t, m.await(func(d protocol.Device) bool { return len(d.Boxes) > 0 }).Boxes[0].Name, "there")
}

func TestARevokedDeviceIsCutOffAndItsAgentEnds(t *testing.T) {
	t.Parallel()
	n := startNode(t, berth.Config{})
	m := n.with(n.enrol("ana", events.RoleMember)).startMachine("laptop")
	want.Equal(t, len(m.events(protocol.EventsRequest{Type: "device.enrolled", Actor: "ana/laptop"})), 1)
	want.Equal(t, len(n.with(n.enrol("bo", events.RoleMember)).events(protocol.EventsRequest{Type: "device"})), 0)
	want.NoError(t, m.stop())
	link := m.dialAsDevice()
	want.NoError(t, failure(n.RevokeDevice(n.ctx, "ana/laptop")))
	_, err := link.Accept(n.ctx)
	want.Equal(t, err != nil, true)
	want.Code(t, deviceagent.Run(n.ctx, deviceagent.Config{Home: m.home}), protocol.CodeUnauthenticated)
}

// dialAsDevice returns a link on which the test plays the device.
func (m *machine) dialAsDevice() *mux.Link {
	conn, err := ownparts.CallsOf(m.with(m.Key).Client).LinkDevice(m.ctx)
	want.NoError(m.t, err)
	link := mux.New(conn, true)
	m.t.Cleanup(func() { _ = link.Close() })
	talk, err := devicelink.Call{Kind: devicelink.Talk}.Open(m.ctx, link)
	want.NoError(m.t, err)
	want.NoError(m.t, talk.Send(devicelink.Report{Serial: 1, Changed: 1 << 60}))
	return link
}

func TestACommandForASilentDeviceIsNeverGivenToIt(t *testing.T) {
	t.Parallel()
	m := startNode(t, berth.Config{}).enrolMachine("laptop")
	restart := protocol.DeviceCommandRequest{Device: "laptop", Command: protocol.CommandDevRestart}
	want.Code(t, failure(m.CommandDevice(m.ctx, restart)), protocol.CodeDeviceUnreachable)
	link := m.dialAsDevice()
	want.Code(t, failure(m.CommandDevice(m.ctx, restart)), protocol.CodeDeviceUnreachable)
	late, err := link.Accept(m.ctx)
	want.NoError(t, err)
	_ = late.Send(struct{}{})
	told, _ := io.ReadAll(late)
	want.Equal(t, []int{len(told), len(m.events(protocol.EventsRequest{Type: "device.command_requested"}))}, []int{0, 0})
}

func TestACommandRunsOnceAndItsReplyIsBounded(t *testing.T) {
	t.Parallel()
	m := startNode(t, berth.Config{}).enrolMachine("laptop")
	link, asked := m.dialAsDevice(), make(chan string, 3)
	go func() {
		for stream, err := link.Accept(m.ctx); err == nil; stream, err = link.Accept(m.ctx) {
			var task devicelink.Task
			if stream.Send(struct{}{}) == nil && stream.Receive(&task, mux.Small) == nil {
				if asked <- task.Command; task.Command == protocol.CommandDevRestart {
					_ = stream.Send(devicelink.Reply{DeviceReply: protocol.DeviceReply{OK: true, Refused: true, Message: strings.Repeat("\x1b", 1<<16), Output: strings.Repeat("private ", 1<<16)}})
				}
			}
			_ = stream.Close()
		}
	}()
	for range 2 {
		reply, err := m.CommandDevice(client.WithRequestKey(m.ctx, "once"), protocol.DeviceCommandRequest{Device: "laptop", Command: protocol.CommandDevRestart})
		want.Equal(t, []any{err, reply.OK, reply.Refused, len(reply.Message) < 600, strings.Contains(reply.Message, "\x1b"), len(reply.Output)}, []any{nil, true, false, true, false, 64 << 10})
	}
	want.Equal(t, len(asked), 1)
	want.Equal(t, strings.Contains(string(m.events(protocol.EventsRequest{Type: "device.command_finished"})[0].Data), "private"), false)
	want.Equal(t, m.command(protocol.CommandDevRebuild, onEvery), protocol.DeviceReply{Message: "the connection to the device broke, and it may have done all or part of it"})
}

func TestTheServerHoldsADeviceToItsOwnPairingsAndTheirHolds(t *testing.T) {
	t.Parallel()
	m := startSyncing(t)
	id := m.flush("dev").ID
	want.NoError(t, m.stop())
	link, stranger := m.dialAsDevice(), m.enrolMachine("other").dialAsDevice()
	call := func(link *mux.Link, kind devicelink.Kind) error {
		return failure(devicelink.Call{Kind: kind, Pairing: id, Port: 80}.Open(m.ctx, link))
	}
	for _, kind := range []devicelink.Kind{devicelink.Sync, devicelink.Ports, devicelink.Dial, devicelink.Hold, devicelink.Start, devicelink.Workspace} {
		want.Code(t, call(stranger, kind), protocol.CodeNotPaired)
	}
	want.Code(t, call(link, devicelink.Dial), protocol.CodeForbidden)
	want.Code(t, call(link, "later"), protocol.CodeUnknownRoute)

	open, err := devicelink.Call{Kind: devicelink.Sync, Pairing: id}.Open(m.ctx, link)
	want.NoError(t, err)
	delivery, cut := context.WithCancel(m.ctx)
	defer cut()
	want.NoError(t, failure(devicelink.Call{Kind: devicelink.Hold, Pairing: id}.Open(delivery, link)))
	_, err = io.Copy(io.Discard, open)
	want.NoError(t, err)
	want.Code(t, call(link, devicelink.Sync), protocol.CodeSyncHeld)
	want.NoError(t, link.Close())
	m.awaitEventAbout("pairing.released", "transfer")
}

func TestOnlyAPairingsOwnerSeesItsPaths(t *testing.T) {
	t.Parallel()
	n := startNode(t, berth.Config{})
	m := n.with(n.enrol("ana", events.RoleMember)).startMachine("laptop")
	m.sh(m.boot(protocol.BootRequest{Name: "dev"}).ID, "for i in $(seq 120); do echo box > private$i; done")
	for i := range 120 {
		m.write(fmt.Sprint("private", i+1), "device")
	}
	m.sync("dev")
	own := m.flush("dev")
	want.Equal(t, []any{own.Conflicts, len(own.ConflictPaths), m.read("private1"), m.sh("dev", "cat private1")}, []any{120, 100, "device", "box\n"})
	seen, err := n.Devices(n.ctx)
	want.Equal(t, []any{err, seen[0].Pairings[0].Conflicts, seen[0].Switches == nil, strings.Contains(fmt.Sprint(seen), "private")}, []any{nil, 120, true, false})
	want.Equal(t, slices.ContainsFunc(n.events(protocol.EventsRequest{}), func(e protocol.Event) bool { return strings.Contains(string(e.Data), "private") }), false)
}
