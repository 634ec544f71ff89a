package berth_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

const listFiles = `find . -type l -printf '%p -> %l\n' -o -type f -printf '%p %m ' -exec cksum {} \; -o -print | sort`

func (n *node) applyBack(id string) (changes string) {
	n.t.Helper()
	merge, err := n.ApplyConversation(n.ctx, protocol.ApplyConversationRequest{ID: id})
	want.NoError(n.t, err)
	for _, file := range merge.Files {
		changes += " " + file.Status[:1] + ":" + file.Path
	}
	return strings.TrimSpace(changes)
}

// withOrigin has a conversation c in a box dev, in which the script has run.
func withOrigin(t *testing.T, script string) *node {
	n := startNode(t, berth.Config{})
	n.sh(n.boot(protocol.BootRequest{Name: "dev"}).ID, script)
	n.begin("c", "dev")
	return n
}

func TestAFreshStartsEditsComeBackBesideTheOrigins(t *testing.T) {
	n := withOrigin(t, `seq 20 > both; mkdir gone shared folder; for f in mine run gone/a shared/a folder/a file; do echo 1 > $f; done; echo '*.log' > .gitignore`)
	n.sh("dev", "echo since the message > late")
	_, err := n.Sleep(n.ctx, "dev")
	want.NoError(t, err)
	r := typed("f", "review this")
	r.FreshOf = freshOf("c", "").FreshOf
	n.write(r)
	fresh := n.send(protocol.SendDraftRequest{ID: "f"}).Conversation
	want.Equal(t, *fresh.FreshOf, events.FreshStart{Of: "c", Kind: "review", At: fresh.StartedAt.UnixMilli()})
	want.Equal(t, n.said("f"), []string{"review this"})
	want.Equal(t, n.sh("f", `cat late; sed -i 's/^1$/one/' both; chmod +x run; rm -r gone shared folder file; ln -s both folder; mkdir file; echo 2 | tee file/a > out.log`), "since the message\n")
	want.Equal(t, len(n.events(protocol.EventsRequest{Type: "box.resume_requested"})), 0)

	n.sh("dev", `sed -i 's/^20$/twenty/' both; echo 2 | tee mine run shared/b`)
	_, err = n.Sleep(n.ctx, "dev")
	want.NoError(t, err)
	planned, err := n.ApplyConversation(n.ctx, protocol.ApplyConversationRequest{ID: "f", DryRun: true})
	want.NoError(t, err)
	want.Equal(t, []int{len(planned.Files), planned.Ignored}, []int{8, 1})
	want.Equal(t, n.applyBack("f"), "m:both d:file a:file/a a:folder d:folder/a d:gone/a m:run d:shared/a")
	want.Equal(t, len(n.events(protocol.EventsRequest{Type: "box.resume_requested"})), 1)
	want.Equal(t, n.sh("dev", `test -x run; echo $(ls -d * shared/*) $(sed -n '1p;$p' folder) $(cat mine run file/a)`), "both file folder late mine run shared shared/b one twenty 2 2 2\n")

	// The next apply has only what is new, so it neither conflicts with the last nor undoes what the origin did since.
	n.sh("dev", "rm file/a")
	n.sh("f", `sed -i 's/^one$/uno/' both; echo 3 > out.log`)
	want.Equal(t, n.applyBack("f"), "m:both")
	want.Equal(t, n.applyBack("f"), "")
	n.sh("f", "echo last > words")
	n.remove("f")
	want.Equal(t, n.applyBack("f"), "a:words")
	want.Equal(t, n.sh("dev", "head -1 both; ls file; cat words"), "uno\nlast\n")

	_, err = n.Remove(n.ctx, protocol.RemoveRequest{Box: "f", Purge: true})
	want.NoError(t, err)
	n.awaitSaved(1) // the origin's mark
	n.wantEqualReplay()
}

func TestAConflictChangesNeitherSide(t *testing.T) {
	const start = `rm -rf ./*; seq 5 > text; printf '\0a' > binary; mkdir d; echo 1 > d/a`
	n := withOrigin(t, start)
	for i, c := range []struct{ origin, fresh, named string }{
		{"sed -i s/3/x/ text", "sed -i s/3/y/ text", `"text" (changed on both sides)`},
		{`printf b >> binary`, `printf c >> binary`, `"binary" (changed on both sides)`},
		{"rm text", "echo 6 >> text", `"text" (deleted`},
		{"echo 6 >> text", "rm text", `"text" (changed`},
		{"echo a > new", "echo b > new", `"new" (added on both sides)`},
		{"echo b > d/b", "rm -r d; echo file > d", `"d" (a file on one side`},
		{"rm -r d; ln -s /etc d", "echo b > d/b", `"d" (a file on one side`},
		{"mkfifo d/pipe", "rm -r d; echo file > d", "in its way"},
	} {
		n.sh("dev", start)
		fresh := n.branch(freshOf("c", fmt.Sprint("f", i)))
		before := n.sh("dev", c.origin+"; "+listFiles) + n.sh(fresh.Box, c.fresh+"; touch harmless; "+listFiles)
		_, err := n.ApplyConversation(n.ctx, protocol.ApplyConversationRequest{ID: fresh.ID})
		want.Contains(t, want.Code(t, err, protocol.CodeApplyConflict).Message, c.named)
		want.Equal(t, n.sh("dev", listFiles)+n.sh(fresh.Box, listFiles), before)
		_, err = n.Remove(n.ctx, protocol.RemoveRequest{Box: fresh.Box, Purge: true})
		want.NoError(t, err)
	}
	n.awaitSaved(1)
}

func TestAnOriginThatWritesDuringAnApplyLosesNoLine(t *testing.T) {
	n := withOrigin(t, "seq 10 > file")
	n.sh(n.branch(freshOf("c", "f")).Box, "sed -i s/^1$/one/ file")
	written := make(chan error, 1)
	go func() {
		_, err := n.Run(n.ctx, shell("dev", "for i in $(seq 11 300); do expr $i >> file; done"))
		written <- err
	}()
	_, err := n.ApplyConversation(n.ctx, protocol.ApplyConversationRequest{ID: "f"})
	want.NoError(t, arrival(n, written))
	if err != nil {
		want.Code(t, err, protocol.CodeApplyConflict)
		n.applyBack("f")
	}
	want.Equal(t, n.sh("dev", "cat file"), n.sh("dev", "echo one; seq 2 300"))
}

func TestAFreshStartCannotWriteWhatItsOriginHasMounted(t *testing.T) {
	n, host := startNode(t, berth.Config{}), t.TempDir()
	want.NoError(t, os.Chmod(host, 0o777))
	n.sh(n.boot(protocol.BootRequest{Name: "dev", Mounts: []events.Mount{{At: "/workspace/host", Host: host}}}).ID, "echo origin > host/file")
	n.begin("c", "dev")
	n.sh(n.branch(freshOf("c", "f")).Box, "cat host/file > copy; ! echo fresh > host/file")
	want.Equal(t, n.applyBack("f"), "a:copy")
	r := typed("sent", "review this")
	r.FreshOf = freshOf("c", "").FreshOf
	n.write(r)
	n.send(protocol.SendDraftRequest{ID: "sent"})
	n.sh(n.branch(forkOf("sent", "again", 1, "then")).Box, "! echo fork > host/file")
	content, err := os.ReadFile(filepath.Join(host, "file"))
	want.NoError(t, err)
	want.Equal(t, string(content)+n.sh("dev", "cat host/file copy"), strings.Repeat("origin\n", 3))
}

func TestWhatAnEndedFreshStartHasAppliedDoesNotComeAgain(t *testing.T) {
	n := withOrigin(t, "seq 9 > file")
	n.sh(n.branch(freshOf("c", "f")).Box, "sed -i s/5/five/ file; echo 1 > unwanted; echo 1 > log")
	n.remove("f")
	want.Equal(t, n.applyBack("f"), "m:file a:log a:unwanted")
	n.sh("dev", "sed -i s/five/FIVE/ file; rm unwanted")
	want.Equal(t, n.applyBack("f"), "")
	undelete := func() {
		_, err := n.Undelete(n.ctx, protocol.UndeleteRequest{Box: "f"})
		want.NoError(t, err)
	}

	// A write in place would reach a base that shared its files with the box.
	undelete()
	n.sh("f", "echo 2 >> log")
	n.remove("f")
	want.Equal(t, n.applyBack("f"), "m:log")

	// A life without a change still leaves a restore point.
	undelete()
	n.remove("f")
	undelete()
	n.sh("f", "echo 3 >> log")
	want.Equal(t, n.applyBack("f"), "m:log")
	want.Equal(t, n.sh("dev", "echo $(ls; sed -n 5p file; cat log)"), "file log FIVE 1 2 3\n")

	n.remove("f")
	want.Equal(t, n.applyBack("f"), "")
	_, err := n.Remove(n.ctx, protocol.RemoveRequest{Box: "f", Purge: true})
	want.NoError(t, err)
	n.awaitSaved(1) // the origin's mark
	n.wantEqualReplay()
}
