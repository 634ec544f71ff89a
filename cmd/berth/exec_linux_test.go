package main

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

func peakMemoryMiB(t *testing.T, pid int) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	want.NoError(t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	_, err = fmt.Sscan(rest, &kib)
	want.NoError(t, err)
	return kib >> 10
}

func TestLargeStreamsAreExactAndTheServerHoldsLittleOfThem(t *testing.T) {
	t.Parallel()
	needBoxes(t)
	const size = 200 << 20
	u := newUser(t)
	u.must("up", "dev")
	before := peakMemoryMiB(t, u.serverPID())

	sent, stdout, stderr := sha256.New(), sha256.New(), sha256.New()
	command := u.command("exec", "dev", "-i", "--", "tee", "/dev/stderr")
	command.Stdin = io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), size), sent)
	command.Stdout, command.Stderr = stdout, stderr
	want.NoError(t, command.Run())
	want.Equal(t, stdout.Sum(nil), sent.Sum(nil))
	want.Equal(t, stderr.Sum(nil), sent.Sum(nil))
	want.Contains(t, u.must("events", "--type", "exec.finished"), fmt.Sprintf("stdout=%dB", size))
	grown := peakMemoryMiB(t, u.serverPID()) - before
	if t.Logf("the server's peak memory grew by %d MiB", grown); grown > 64 {
		t.Fail()
	}
}

// started returns once the command has printed its first line.
func started(t *testing.T, command *exec.Cmd) *bufio.Reader {
	pipe, err := command.StdoutPipe()
	want.NoError(t, err)
	want.NoError(t, command.Start())
	output := bufio.NewReader(pipe)
	_, err = output.ReadString('\n')
	want.NoError(t, err)
	return output
}

func TestASignalEndsTheWholeTree(t *testing.T) {
	t.Parallel()
	needBoxes(t)
	u := newUser(t)
	u.must("up", "dev")
	for _, c := range []struct {
		signal       syscall.Signal
		trap, output string
		status       int
	}{
		{syscall.SIGINT, "", "", 130},
		{syscall.SIGTERM, "", "", 143},
		{syscall.SIGINT, "trap 'echo tidied; exit 7' INT", "tidied\n", 7},
		{syscall.SIGTERM, "trap '' TERM", "", 137},
	} {
		command := u.command("exec", "dev", "--", "sh", "-c", c.trap+"\n(setsid sleep 600 & echo $! > child); sleep 600 & echo ready; wait")
		output := started(t, command)
		want.NoError(t, command.Process.Signal(c.signal))
		rest, _ := io.ReadAll(output)
		_ = command.Wait()
		want.Equal(t, outcome{command.ProcessState.ExitCode(), string(rest), ""}, outcome{c.status, c.output, ""})
		u.must("exec", "dev", "--", "sh", "-c", "! kill -0 $(cat child)")
	}
}

func TestARunClientThatEndsTakesItsBoxAlong(t *testing.T) {
	t.Parallel()
	needBoxes(t)
	for signal, reason := range map[syscall.Signal]string{syscall.SIGINT: "requested", syscall.SIGKILL: "lease_expired"} {
		u := newUser(t)
		command := u.command("run", "--lease", "2s", "--", "sh", "-c", "echo ready; exec sleep 600")
		started(t, command)
		want.NoError(t, command.Process.Signal(signal))
		_ = command.Wait()
		u.wantOnlyWhatTheLedgerHolds(u.awaitLedger(ended))
		_, afterCommand, _ := strings.Cut(u.must("events"), "exec.finished")
		want.Contains(t, afterCommand, "box.remove_requested")
		want.Contains(t, u.must("events", "--type", "box.detached"), "reason="+reason)
	}
}

func TestLimitsThatNeedACgroup(t *testing.T) {
	t.Parallel()
	needBoxes(t)
	u, manifest := newUser(t), filepath.Join(t.TempDir(), "SANDBOX.md")
	want.NoError(t, os.WriteFile(manifest, []byte("---\nprovider: local\nlimits: {cpu_ms: 2000, memory_mb: 256}\n---\n"), 0o600))
	if up := u.try("up", "dev", "-f", manifest); strings.Contains(up.stderr, string(protocol.CodeCannotEnforce)) {
		testenv.MissingCgroups(t)
	}
	want.Contains(t, u.must("usage", "dev"), " of 256 MiB")
	u.refused(protocol.CodeOutOfCPUTime, "exec", "dev", "--", "sh", "-c", "while :; do :; done")

	greedy := []string{"exec", "dev", "--", "dd", "if=/dev/zero", "of=/dev/null", "bs=64M", "count=1", "status=none"}
	u.must("shape", "dev", "--memory", "32m", "--next-restart")
	u.must(greedy...)
	u.must("restart", "dev")
	u.refused(protocol.CodeOutOfMemory, greedy...)
	u.must("shape", "dev", "--memory", "none")
	u.must(greedy...)
}
