//go:build amd64 || arm64

package local

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/berthworks/berth/internal/unixsock"
	"github.com/berthworks/berth/internal/workers/guest/wire"
	"github.com/berthworks/berth/workers/provider"
)

func namesIn(t *testing.T, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestManyBoxesAtOnceLeaveNothingInTheServer(t *testing.T) {
	p := open(t)
	earlier, before := goleak.IgnoreCurrent(), namesIn(t, "/proc/self/fd")
	var boxes sync.WaitGroup
	for i := range 12 {
		boxes.Go(func() {
			t.Run(strconv.Itoa(i), func(t *testing.T) {
				b := boot(t, p, provider.Spec{})
				b.wantOutput(`uname -n; ls /proc/$$/fd; :`, b.ref.Box+"\n0\n1\n2\n")
			})
		})
	}
	boxes.Wait()
	goleak.VerifyNone(t, earlier) // which also waits for the removals that let go of mounts behind their answer
	if after := namesIn(t, "/proc/self/fd"); len(after) > len(before) {
		t.Errorf("the descriptors %v have become %v", before, after)
	}
}

func TestABootCancelledAtAnyMomentLeavesAllOrNothing(t *testing.T) {
	p := open(t)
	boot(t, p, provider.Spec{})
	for delay, booted := 50*time.Microsecond, false; !booted; delay += delay / 4 {
		ref := newRef()
		ctx, cancel := context.WithTimeout(t.Context(), delay)
		_, err := p.Boot(ctx, provider.Spec{Ref: ref})
		cancel()
		if booted = err == nil; booted {
			boot(t, p, provider.Spec{Ref: ref}).sh("true")
			continue
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("after %v: %v", delay, err)
		}
		wantNothingLeft(t, p.dir, ref)
	}
}

func TestAProcessWithAGuestsOldNumberIsLeftAlone(t *testing.T) {
	p := open(t)
	stranger := exec.CommandContext(t.Context(), "cat")
	input, err := stranger.StdinPipe()
	must(t, errors.Join(err, stranger.Start()))
	now, err := identify(stranger.Process.Pid)
	must(t, err)

	for _, recorded := range []process{{now.PID, "1", now.HostBoot}, {now.PID, now.Started, "before the reboot"}} {
		b := boot(t, p, provider.Spec{})
		halt(t, b.folder)
		r, err := b.folder.lastRun()
		r.Process = recorded
		must(t, errors.Join(err, b.folder.record(r)))
		if status, err := p.Probe(patient(t), b.ref); err != nil || status.State != provider.Asleep {
			t.Errorf("probe: %+v, %v", status, err)
		}
		must(t, p.Remove(patient(t), b.ref))
		wantNothingLeft(t, p.dir, b.ref)
	}
	must(t, errors.Join(input.Close(), stranger.Wait()))
}

func TestARecordSurvivesATornLine(t *testing.T) {
	b := box(t.TempDir())
	must(t, os.WriteFile(b.path(runFile), []byte(`{"boot":"first"}`+"\n"+`{"boot":"second","guest":"g","newer":1}`+"\n"+`{"boot":"thi`), 0o600))
	if r, err := b.lastRun(); err != nil || r.Boot != "second" || r.Guest != "g" {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestOnlyUnusedGuestsAndBasesAreDeleted(t *testing.T) {
	first := open(t)
	older := boot(t, first, provider.Spec{})
	bases, guests := filepath.Join(first.dir, basesFolder), filepath.Join(first.dir, guestsFolder)
	must(t, errors.Join(os.Mkdir(bases+"/staged-1", 0o700), os.WriteFile(guests+"/of-an-old-build", nil, 0o555)))

	// Hiding a part of /etc takes another base.
	second := openAt(t, first.dir, "/etc/passwd")
	boot(t, second, provider.Spec{})
	older.wantOutput("id -un", "root\n")
	if len(namesIn(t, bases)) != 2 || slices.Contains(namesIn(t, guests), "of-an-old-build") {
		t.Errorf("there are the bases %q and the guests %q", namesIn(t, bases), namesIn(t, guests))
	}

	must(t, second.Remove(patient(t), older.ref))
	boot(t, openAt(t, first.dir, "/etc/passwd"), provider.Spec{})
	if left := namesIn(t, bases); len(left) != 1 {
		t.Errorf("there are the bases %q", left)
	}
}

func TestATrialBoxThatWasAbandonedIsRemoved(t *testing.T) {
	p, name := open(t), newRef()
	t.Cleanup(func() { p.cleanUp(p.trialBox(), true) })
	_, err := p.start(patient(t), p.trialBox(), provider.Spec{Ref: name})
	must(t, err)
	if listed, err := p.List(patient(t)); err != nil || len(listed) > 0 {
		t.Errorf("the list is %v, %v", listed, err)
	}
	openAt(t, p.dir)
	wantNothingLeft(t, p.dir, name)
	if left := namesIn(t, filepath.Join(p.dir, boxesFolder)); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

func TestTheGuestRefusesWhatItDoesNotUnderstand(t *testing.T) {
	b := boot(t, open(t), provider.Spec{})
	touch := &wire.Command{Boot: b.Boot, Args: [][]byte{[]byte("touch"), []byte("ran")}}
	for _, c := range []struct {
		request any
		want    wire.FaultKind
	}{
		{wire.Request{Version: wire.Version + 1, Call: wire.CallStart, Exec: "new", Command: touch}, wire.FaultTooNew},
		{wire.Request{Version: 1, Call: "of a later berth"}, wire.FaultTooNew},
		{"not a request", wire.FaultBadRequest},
		{wire.Request{Version: 1, Call: wire.CallStart, Exec: "empty"}, wire.FaultBadRequest},
		{wire.Request{Version: 1, Call: wire.CallStart, Command: touch}, wire.FaultBadRequest},
		{wire.Request{Version: 1, Call: wire.CallStart, Exec: strings.Repeat("x", wire.MaxExecID+1), Command: touch}, wire.FaultBadRequest},
		{wire.Request{Version: 1, Call: wire.CallCancel, Exec: "any", Cancel: &wire.Cancel{Signal: wire.MaxSignal + 1}}, wire.FaultBadRequest},
		{wire.Request{Version: 1, Call: wire.CallForget, Exec: b.start(script("sleep 1000"))}, wire.FaultStillRunning},
	} {
		conn, err := unixsock.Dial(patient(t), b.folder.path(socketFile))
		must(t, err)
		encoded, err := wire.Encode(c.request, wire.MaxRequest)
		must(t, err)
		_, err = conn.Write(encoded)
		var reply wire.Reply
		must(t, errors.Join(err, wire.Read(conn, &reply, wire.MaxReply), conn.Close()))
		if reply.Fault == nil || reply.Fault.Kind != c.want {
			t.Errorf("%+v: got %+v, want %s", c.request, reply.Fault, c.want)
		}
	}
	b.wantOutput("ls", "")
}
