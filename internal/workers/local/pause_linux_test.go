//go:build amd64 || arm64

package local

import (
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/workers/local/cgroup"
	"github.com/berthworks/berth/workers/provider"
)

func TestPauseBySignals(t *testing.T) {
	p := withoutCgroups(open(t))
	wantPauseHolds(t, p, true)

	b := boot(t, p, provider.Spec{})
	stopped := b.sh(`sleep 1000 & kill -STOP $!; until grep -q stopped /proc/$!/status; do :; done; printf $!`)
	must(t, p.Pause(patient(t), b.ref))
	must(t, p.Resume(patient(t), b.ref))
	b.wantOutput(`grep -c stopped /proc/$1/status`, "1\n", stopped)
}

// TestFreezer tries each version of cgroups that the host has.
func TestFreezer(t *testing.T) {
	needBoxes(t)
	found := cgroup.Discover()
	hosts := map[string]cgroup.Host{}
	if found.Unified != "" {
		hosts["version 2"] = cgroup.Host{Unified: found.Unified, Controllers: found.Controllers}
	}
	if found.Has("freezer") {
		hosts["version 1"] = cgroup.Host{Legacy: found.Legacy}
	}
	if len(hosts) == 0 {
		testenv.Missing(t, "a cgroup that can freeze", delegateRemedy)
	}
	for name, host := range hosts {
		t.Run(name, func(t *testing.T) {
			p := open(t)
			p.cgroups = func() cgroup.Host { return host }
			wantPauseHolds(t, p, false)
		})
	}
}

// wantPauseHolds offers a byte to a process that echoes it, and finds the byte untouched for as long as the box is paused.
func wantPauseHolds(t *testing.T, p *local, bySignals bool) {
	b := boot(t, p, provider.Spec{})
	if slices.Contains(b.Notes, signalPauseNote) != bySignals {
		t.Errorf("the notes are %q", b.Notes)
	}
	b.sh(`mkfifo in out; setsid cat 0<> in 1<> out &`)
	openPipe := func(name string) *os.File {
		pipe, err := os.OpenFile(b.onHost(name), os.O_RDWR, 0)
		must(t, err)
		t.Cleanup(func() { _ = pipe.Close() })
		deadline, _ := patient(t).Deadline()
		must(t, pipe.SetDeadline(deadline))
		return pipe
	}
	in, out := openPipe("in"), openPipe("out")
	passes := func(_ int, err error) { t.Helper(); must(t, err) }
	wantUnread := func(when string) {
		t.Helper()
		// Another box's commands show that there was time to read it.
		boot(t, p, provider.Spec{}).sh("true")
		raw, err := in.SyscallConn()
		must(t, err)
		must(t, raw.Control(func(fd uintptr) {
			if waiting, err := unix.IoctlGetInt(int(fd), unix.TIOCINQ); waiting != 1 {
				t.Errorf("%s, %d bytes are unread: %v", when, waiting, err)
			}
		}))
	}
	pauseAndOffer := func() {
		t.Helper()
		must(t, p.Pause(patient(t), b.ref))
		passes(in.WriteString("x"))
		if status, err := p.Probe(patient(t), b.ref); err != nil || status.State != provider.Paused {
			t.Errorf("probe: %+v, %v", status, err)
		}
		wantUnread("while paused")
	}

	passes(in.WriteString("x"))
	passes(out.Read(make([]byte, 1)))
	pauseAndOffer()
	must(t, p.Resume(patient(t), b.ref))
	passes(out.Read(make([]byte, 1)))

	pauseAndOffer()
	must(t, p.Remove(patient(t), b.ref))
	wantUnread("after removal")
	wantNothingLeft(t, p.dir, b.ref)
}
