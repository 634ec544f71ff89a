package berth_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/deviceagent"
	"github.com/berthworks/berth/internal/home"
	"github.com/berthworks/berth/internal/want"
)

const gib = 1 << 30

// machine is a device whose agent runs in the test, with a drive that is as free as the test says.
type machine struct {
	*node
	deviceagent.Identity
	home   deviceagent.Home
	folder string
	free   atomic.Uint64
	// stop ends its agent, and wait only waits for that.
	stop, wait func() error
}

func (n *node) enrolMachine(name string) *machine {
	n.t.Helper()
	root, err := filepath.EvalSymlinks(n.t.TempDir())
	want.NoError(n.t, err)
	m := &machine{node: n, home: deviceagent.Home{Dir: home.Dir(filepath.Join(root, "home"))}, folder: filepath.Join(root, "folder")}
	m.free.Store(50 * gib)
	m.set(func(s *deviceagent.Settings) { s.Allow(m.folder) })
	invitation, err := n.PairDevice(n.ctx, protocol.PairRequest{})
	want.NoError(n.t, err)
	server, token, err := deviceagent.SplitJoinURL(invitation.JoinURL)
	want.NoError(n.t, err)
	m.Identity, err = m.home.Enrol(n.ctx, server, token, name)
	want.NoError(n.t, err)
	return m
}

func (n *node) startMachine(name string) *machine {
	m := n.enrolMachine(name)
	m.run()
	return m
}

func (m *machine) set(change func(*deviceagent.Settings)) {
	_, err := m.home.ChangeSettings(m.ctx, func(s *deviceagent.Settings) error { change(s); return nil })
	want.NoError(m.t, err)
}

func (m *machine) run() {
	ctx, cancel := context.WithCancel(m.ctx)
	ended := make(chan error)
	go func() {
		ended <- deviceagent.Run(ctx, deviceagent.Config{Home: m.home, Logger: slog.New(slog.DiscardHandler), Space: func(string) (uint64, uint64, error) {
			return m.free.Load(), 100 * gib, nil
		}})
	}()
	wait := sync.OnceValue(func() error { return <-ended })
	stop := func() error { cancel(); return wait() }
	m.stop, m.wait = stop, wait
	m.t.Cleanup(func() { _ = stop() })
	m.await(func(d protocol.Device) bool { return d.Online })
}

// await asks again until the device passes, since what it reports is in no event.
func (m *machine) await(passes func(protocol.Device) bool) protocol.Device {
	m.t.Helper()
	for ask := time.Tick(5 * time.Millisecond); ; <-ask {
		devices, err := m.Devices(m.ctx)
		want.NoError(m.t, err)
		for _, d := range devices {
			if d.ID == m.ID && passes(d) {
				return d
			}
		}
	}
}

func (m *machine) sync(box string) {
	m.t.Helper()
	_, err := m.StartSync(m.ctx, protocol.StartSyncRequest{Device: m.Name, Box: box, LocalDir: m.folder})
	want.NoError(m.t, err)
	m.flush(box)
}

func (m *machine) flush(box string) protocol.Pairing {
	m.t.Helper()
	pairings, err := m.FlushSync(m.ctx, protocol.PairingRequest{Box: box})
	want.NoError(m.t, err)
	return pairings[0]
}

func (m *machine) command(name string, r protocol.DeviceCommandRequest) protocol.DeviceReply {
	m.t.Helper()
	r.Device, r.Command = m.Name, name
	reply, err := m.CommandDevice(m.ctx, r)
	want.NoError(m.t, err)
	return reply
}

func (m *machine) write(name, content string) {
	m.t.Helper()
	path := filepath.Join(m.folder, name)
	want.NoError(m.t, os.MkdirAll(filepath.Dir(path), 0o755))
	want.NoError(m.t, os.WriteFile(path, []byte(content), 0o644))
}

func (m *machine) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(m.folder, name))
	return string(content)
}
