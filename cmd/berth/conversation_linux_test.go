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

func (u *user) typing(text string, args ...string) {
	u.t.Helper()
	command := u.command(args...)
	command.Stdin = strings.NewReader(text)
	if got := outcomeOf(command); got.status != 0 {
		u.t.Fatalf("berth %q: %+v", args, got)
	}
}

// converse sends, starts afresh and applies, with a call to arm before the steps that matter.
func (u *user) converse(name string, arm, disarm func()) {
	fresh := name + "-f"
	u.must("up", name)
	u.must("exec", name, "--", "sh", "-c", "seq 9 > file; mkdir shut; echo 1 > shut/file; chmod 0 shut")
	u.typing("first", "draft", "write", name)
	u.typing("review", "draft", "write", fresh, "--fresh-of", name)
	arm()
	u.must("draft", "send", name, "--box", name)
	u.must("draft", "send", fresh)
	u.must("exec", fresh, "--", "sh", "-c", "sed -i s/1/one/ file; echo 2 > shut/file")
	u.must("conversation", "apply", fresh)
	disarm()
	want.Equal(u.t, u.must("exec", name, "--", "sh", "-c", "head -1 file; cat shut/file"), "one\n2\n")
	u.must("conversation", "fork", name, name+"-then")
	want.Equal(u.t, u.must("exec", name+"-then", "--", "sh", "-c", "head -1 file; cat shut/file"), "1\n1\n")
	for _, id := range []string{name, fresh} {
		want.Equal(u.t, decode[protocol.Transcript](u.t, u.must("conversation", "show", id, "--json")).Length, 1)
	}
	want.Equal(u.t, u.must("draft", "ls"), "")
	staged, _ := filepath.Glob(filepath.Join(u.home, "local", "boxes", "*", "files", "staging"))
	merging, _ := filepath.Glob(filepath.Join(u.home, "merging", "*"))
	want.Equal(u.t, append(staged, merging...), nil)
	u.must("rm", "--purge", name, fresh, name+"-then")
}

// wantOnlyExpiringCopies waits for all cleanups, and then wants nothing saved but bases that were never pinned.
func (u *user) wantOnlyExpiringCopies() {
	c := u.impatientClient()
	defer c.Close()
	count := func(eventType string) int { return strings.Count(u.must("events", "--type", eventType), "\n") }
	status, err := c.Status(u.ctx)
	want.NoError(u.t, err)
	for _, err := range c.Events(u.ctx, protocol.EventsRequest{After: status.Position - 1, Wait: true}) {
		if want.NoError(u.t, err); count("cleanup.requested") == count("cleanup.done") {
			break
		}
	}
	saved, _ := os.ReadDir(filepath.Join(u.home, "local", "saved"))
	for _, entry := range saved {
		story := u.must("events", "--subject", "snapshot/"+entry.Name())
		if !strings.Contains(story, "expiresAt=") || strings.Contains(story, "snapshot.pinned") || strings.Contains(story, "snapshot.dropped") {
			u.t.Errorf("%s is left for good:\n%s", entry.Name(), story)
		}
	}
}

func TestAConversationRidesOutACrashAtEachStep(t *testing.T) {
	t.Parallel()
	needBoxes(t)
	points := t.TempDir()
	armed, crashed := filepath.Join(points, "armed"), filepath.Join(points, "crashed")
	var steps []string
	for n, more := 1, true; more; n++ {
		more = t.Run(strconv.Itoa(n), func(t *testing.T) {
			u := newUser(t)
			u.env = []string{"BERTH_CRASHPOINTS=" + points}
			u.converse("c", func() {
				u.must("server", "stop") // since steps are counted from a server's start
				u.must("ls")
				want.NoError(t, os.WriteFile(armed, []byte(strconv.Itoa(n)), 0o600))
			}, func() { _ = os.Remove(armed) })
			u.wantOnlyWhatTheLedgerHolds(u.awaitLedger(ended))
			u.wantOnlyExpiringCopies()
			want.Equal(t, decode[protocol.Replay](t, u.must("replay", "--json")).Equal, true)
		})
		step, err := os.ReadFile(crashed)
		steps, more = append(steps, string(step)), more && err == nil && os.Remove(crashed) == nil
	}
	t.Log(len(steps)-1, "crashes:", steps)
	for _, step := range []string{"local.snapshot.frozen", "local.snapshot.named", "local.edit.frozen", "local.edit.made"} {
		if !slices.Contains(steps, step) {
			t.Errorf("no crash was at %s", step)
		}
	}
}

func TestAnOrdinaryUserMarksForksAppliesAndRestores(t *testing.T) {
	needBoxes(t)
	u := ordinaryUser(t)
	var backup string
	u.converse("c", func() {}, func() {
		u.must("conversation", "start", "later", "--box", "c")
		u.must("exec", "c", "--", "touch", "new")
		u.typing("reply", "conversation", "post", "later")
		u.must("exec", "c", "--", "touch", "newer")
		u.typing("reply", "conversation", "post", "later")
		backup = u.must("backup", "-")
	})
	u.wantOnlyExpiringCopies()

	next := ordinaryUser(t)
	want.Equal(t, next.restore(backup).status, 0)
	next.must("conversation", "fork", "later", "restored")
	want.Equal(t, next.must("exec", "restored", "--", "sh", "-c", "cat shut/file; ls new*"), "2\nnew\nnewer\n")
}
