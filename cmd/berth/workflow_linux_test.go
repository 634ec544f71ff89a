package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

// copyOfExamples returns a folder outside any repository, which apply may change.
func copyOfExamples(t *testing.T) string {
	dir := t.TempDir()
	want.NoError(t, os.CopyFS(dir, os.DirFS("../../fixtures/examples/workflows")))
	return dir
}

func workflowIn(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "flow.yaml")
	want.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestTheExampleOfATestMatrixRunsEachTestInAFork(t *testing.T) {
	needBoxes(t)
	u, file := newUser(t), filepath.Join(copyOfExamples(t), "test-matrix.yaml")
	run := decode[protocol.Run](t, u.must("workflow", "run", file, "--json"))
	want.Equal(t, run.Steps[1].Succeeded, 4)
	logs := u.must("workflow", "logs", run.ID, "test")
	for _, greeting := range []string{"Hello, Ana", "Hello, Zoë", "Bonjour, Ana", "Bonjour, Zoë"} {
		want.Contains(t, logs, greeting)
	}
	want.Contains(t, u.must("workflow", "artifact", run.ID, "build", "-"), "Bonjour")

	failed := u.try("workflow", "run", file, "--input", `languages=["de"]`)
	want.Equal(t, failed.status, statusFailure)
	want.Contains(t, failed.stderr, "no greeting in de")
	u.wantOnlyWhatTheLedgerHolds(u.awaitLedger(ended))
}

func TestTheExampleOfAReviewedChangeIsApprovedAndApplied(t *testing.T) {
	needBoxes(t)
	u, dir := newUser(t), copyOfExamples(t)
	waiting := u.command("workflow", "run", filepath.Join(dir, "reviewed-change.yaml"))
	id, progress := startWaiting(t, waiting)
	readUntil(t, progress, "approve: waiting, waits for signal approve")
	want.Equal(t, u.must("workflow", "artifact", id, "review.txt", "-"), "Hallo, Ana\n")
	u.must("workflow", "signal", id, "approve")
	readUntil(t, progress, "reviewed-change succeeded")
	want.NoError(t, waiting.Wait())

	u.awaitLedger(ended)
	u.must("apply", decode[protocol.Run](t, u.must("workflow", "show", id, "--json")).Boxes["work"], "--checkout", "--patch", filepath.Join(dir, "change.patch"))
	changed, err := os.ReadFile(filepath.Join(dir, "project", "greet.sh"))
	want.NoError(t, err)
	want.Contains(t, string(changed), `de) echo "Hallo, $2"`)
	_, err = os.Stat(filepath.Join(dir, "project", "review.txt"))
	want.Equal(t, os.IsNotExist(err), true)
}

func startWaiting(t *testing.T, command *exec.Cmd) (run string, progress *bufio.Reader) {
	stdout, err := command.StdoutPipe()
	want.NoError(t, err)
	stderr, err := command.StderrPipe()
	want.NoError(t, err)
	want.NoError(t, command.Start())
	run, _ = bufio.NewReader(stdout).ReadString('\n') // without one, the progress says why
	return strings.TrimSpace(run), bufio.NewReader(stderr)
}

func readUntil(t *testing.T, progress *bufio.Reader, part string) {
	t.Helper()
	for seen := ""; !strings.Contains(seen, part); {
		line, err := progress.ReadString('\n')
		if seen += line; err != nil {
			t.Fatalf("%q never came, after:\n%s", part, seen)
		}
	}
}

func TestWaitingOutlivesTheServerAndAnInterruptLeavesTheRun(t *testing.T) {
	u := newUser(t)
	waiting := u.command("workflow", "run", workflowIn(t, "steps: [{id: a, wait: {signal: one}}, {id: b, wait: {signal: two}}]"))
	id, progress := startWaiting(t, waiting)
	readUntil(t, progress, "a: waiting")
	want.NoError(t, syscall.Kill(u.serverPID(), syscall.SIGKILL))
	u.must("workflow", "signal", id, "one")
	readUntil(t, progress, "b: waiting")

	want.NoError(t, waiting.Process.Signal(os.Interrupt))
	readUntil(t, progress, "berth workflow cancel "+id)
	_ = waiting.Wait()
	want.Equal(t, waiting.ProcessState.ExitCode(), statusSignalBase+int(syscall.SIGINT))
	want.Equal(t, decode[protocol.Run](t, u.must("workflow", "show", id, "--json")).State, events.RunWaiting)
}

func TestProgressIsRedrawnInItsPlaceOnASmallTerminal(t *testing.T) {
	u, steps := newUser(t), "steps:\n"
	for i := range 20 {
		steps += fmt.Sprintf("- {id: rest%d, sleep: 1ms}\n", i)
	}
	id := strings.TrimSpace(u.must("workflow", "run", "--detach", workflowIn(t, steps+"- {id: approve, wait: {signal: "+strings.Repeat("s", 60)+"}}")))
	w := u.openWindow(50, 10, "workflow", "wait", id)
	w.see("waits for signal")
	u.must("workflow", "signal", id, strings.Repeat("s", 60))
	w.see("restored, status 0")
	history := w.tmux("capture-pane", "-p", "-S", "-")
	want.Equal(t, []int{strings.Count(history, "rest"), strings.Count(history, "approve"), strings.Count(history, "waiting")}, []int{21, 1, 0}) // one is of "restored"
}
