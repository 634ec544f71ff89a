package main

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

// atEachStep plays a story again and again, with the server killed by SIGKILL one step later each time, until the story
// ends before that step. The story gets a function that says whether the server has been killed, and spares it if not.
func atEachStep(t *testing.T, story func(u *user, name string, killed func() bool)) {
	t.Parallel()
	needBoxes(t)
	u, points := newUser(t), t.TempDir()
	u.env = []string{"BERTH_CRASHPOINTS=" + points}
	armed, crashed := filepath.Join(points, "armed"), filepath.Join(points, "crashed")
	var steps []string
	crash := func(at string) bool {
		u.must("server", "stop") // since steps are counted from a server's start
		u.must("ls")
		want.NoError(t, os.WriteFile(armed, []byte(at), 0o600))
		story(u, "at-"+at, func() bool {
			_ = os.Remove(armed)
			_, err := os.Stat(crashed)
			return err == nil
		})
		step, err := os.ReadFile(crashed)
		if err == nil {
			steps = append(steps, string(step))
			want.NoError(t, os.Remove(crashed))
		}
		return err == nil
	}
	for n, more := 1, true; more; n++ {
		more = crash(strconv.Itoa(n))
	}
	t.Log(len(steps), "crashes:", steps)
	for _, step := range []string{"engine.decided", "engine.appended", "local.boot.launched", "worker.exec.started", "worker.exec.performed", "local.remove.killed"} {
		if !slices.Contains(steps, step) && !crash(step) {
			t.Errorf("no crash was at %s", step)
		}
	}
	want.Equal(t, decode[protocol.Replay](t, u.must("replay", "--json")).Equal, true)
}

// runsOf reads on the host how often the story's command has run, so that looking takes no step.
func (u *user) runsOf(id string) int {
	paths, _ := filepath.Glob(filepath.Join(u.home, "local", "boxes", id+".*", "files", "workspace", "runs"))
	if len(paths) == 0 {
		return 0
	}
	runs, err := os.ReadFile(paths[0])
	want.NoError(u.t, err)
	return strings.Count(string(runs), "\n")
}

const countedCommand = "echo ran >> runs; echo output"

func TestCommandsRideOutACrashAtEachStep(t *testing.T) {
	atEachStep(t, func(u *user, name string, killed func() bool) {
		id := strings.TrimSpace(u.must("up", name))
		want.Equal(t, u.must("exec", name, "--", "sh", "-c", countedCommand), "output\n")
		want.Equal(t, u.runsOf(id), 1)
		u.must("rm", name)
		killed()
		u.wantOnlyWhatTheLedgerHolds(u.awaitLedger(ended))
	})
}

func TestACrashThatNoClientFollowsUpLeaksNothing(t *testing.T) {
	atEachStep(t, func(u *user, name string, killed func() bool) {
		c := u.impatientClient()
		defer c.Close()
		box, err := c.Boot(u.ctx, protocol.BootRequest{Name: name})
		booted := err == nil
		if booted {
			_, err = c.Run(u.ctx, protocol.ExecRequest{Box: name, Args: []string{"sh", "-c", countedCommand}})
		}
		if err == nil {
			want.Equal(t, u.runsOf(box.ID), 1)
			_, err = c.Remove(u.ctx, protocol.RemoveRequest{Box: name})
		}
		want.Equal(t, killed(), err != nil)

		boxes := u.awaitLedger(func(box protocol.Box) bool {
			return ended(box) || box.State == protocol.BoxRunning && len(box.Execs) == 0
		})
		u.wantOnlyWhatTheLedgerHolds(boxes)
		i := slices.IndexFunc(boxes, func(box protocol.Box) bool { return box.Name == name })
		if booted && i < 0 {
			t.Fatal("a boot that was acknowledged is lost")
		}
		if i >= 0 && !ended(boxes[i]) {
			requested := strings.Count(u.must("events", "--box", name), "exec.requested")
			want.Equal(t, u.runsOf(boxes[i].ID), requested)
			u.must("rm", name)
		}
	})
}

func TestNoCrashLosesWork(t *testing.T) {
	project := t.TempDir()
	want.NoError(t, os.WriteFile(filepath.Join(project, "file"), []byte("copied\n"), 0o644))
	atEachStep(t, func(u *user, name string, killed func() bool) {
		// An upload is the one call that a client does not make again.
		args := []string{"run", "--name", name, "--copy", project, "--", "sh", "-c", "echo ran >> file"}
		if got := u.try(args...); strings.Contains(got.stderr, string(protocol.CodeTransferFailed)) {
			u.must(args...)
		}
		u.must("undelete", name)
		u.must("restart", name)
		killed()
		want.Equal(t, u.must("exec", name, "--", "cat", "file"), "copied\nran\n")
		u.must("rm", "--purge", name)
		u.wantOnlyWhatTheLedgerHolds(u.awaitLedger(ended))
	})
}
