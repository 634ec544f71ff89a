package providertest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/workers/provider"
)

// Linux's numbers, whatever system the suite runs on.
const (
	sigInt  = 2
	sigKill = 9
	sigTerm = 15
)

var execPromises = []promise{
	{name: "bytes are exact and the outputs apart", try: exactBytes, shares: true},
	{name: "a long output is cut but summed up in full", try: longOutput, shares: true},
	{name: "arguments and environment and folder", try: surroundings, shares: true},
	{name: "exit codes and signals", try: endings, shares: true},
	{name: "a command that cannot start says why and quotes nothing", try: notStarted, shares: true},
	{name: "a time-out ends the whole tree", try: timeOut, shares: true},
	{name: "a cancellation ends the whole tree", try: cancellation, shares: true},
	{name: "a background child lives on", try: backgroundChild, shares: true},
	{name: "an id runs at most once", try: atMostOnce, shares: true},
	{name: "another boot refuses", try: otherBoot, shares: true},
	{name: "a command outlives its caller", try: outlivesCaller, shares: true},
	{name: "many run side by side", try: sideBySide, shares: true},
}

func (t *trial) wantSummary(name string, got provider.Output, want []byte) {
	t.Helper()
	head := want[:min(len(want), provider.CaptureLimit)]
	if got.Size != int64(len(want)) || got.SHA256 != sha256.Sum256(want) || !bytes.Equal(got.Head, head) {
		t.Errorf("%s: %d bytes with a head of %d differ from the %d that were written", name, got.Size, len(got.Head), len(want))
	}
}

func exactBytes(t *trial) {
	b := t.newBox()
	cmd := b.script(`cat; printf '\377\000\r\n' >&2`)
	cmd.Input = randomBytes(300_000)
	result := b.run(cmd)
	t.wantSummary("stdout", result.Stdout, cmd.Input)
	t.wantSummary("stderr", result.Stderr, []byte("\xff\x00\r\n"))
	if result.Started.IsZero() || result.Ended.Before(result.Started) {
		t.Errorf("it ran from %v to %v", result.Started, result.Ended)
	}

	t.wantSummary("cat without input", b.run(b.command("cat")).Stdout, nil)
	deaf := b.script("exit 4")
	deaf.Input = cmd.Input
	if code := b.run(deaf).ExitCode; code != 4 {
		t.Errorf("a command that ignores its input ended with %d", code)
	}
}

func longOutput(t *trial) {
	b := t.newBox()
	const size = 5*provider.CaptureLimit + 1
	t.wantSummary("stdout", b.run(b.command("head", "-c", strconv.Itoa(size), "/dev/zero")).Stdout, make([]byte, size))
}

func surroundings(t *trial) {
	b := t.newBox()
	t.wantSummary("arguments", b.run(b.command("printf", "%s|", "a b", "", "$HOME *", "\xff\n")).Stdout, []byte("a b||$HOME *|\xff\n|"))

	b.sh(`mkdir -p sub/bin; printf '#!/bin/sh\necho "$A $B $PWD"' > sub/bin/own; chmod +x sub/bin/own`)
	for _, name := range []string{"own", "bin/own"} {
		cmd := b.command(name)
		cmd.Dir, cmd.Env = "sub", []string{"A=first", "B=x=\xfe", "A=last", "PATH=/workspace/sub/bin"}
		t.wantSummary(name, b.run(cmd).Stdout, []byte("last x=\xfe /workspace/sub\n"))
	}
	b.wantOutput(`echo "${A-unset}"`, "unset\n")
}

func endings(t *trial) {
	b := t.newBox()
	for script, want := range map[string][2]int{
		"true": {0, 0}, "exit 1": {1, 0}, "exit 255": {255, 0}, "no-such-program": {127, 0}, "/dev/null": {126, 0},
		"kill -INT $$": {0, sigInt}, "kill -TERM $$": {0, sigTerm}, "kill -KILL $$": {0, sigKill}, "kill -PIPE $$": {0, 13},
	} {
		r := b.run(b.script(script))
		if got := [2]int{r.ExitCode, r.Signal}; got != want || r.TimedOut || r.OutOfMemory || r.NotStarted != nil {
			t.Errorf("%s: got %+v, want exit code and signal %v", script, r, want)
		}
	}
}

func notStarted(t *trial) {
	b := t.newBox()
	b.sh(`mkdir secret-folder; touch secret-plain; echo '#!/secret/shell' > secret-script; printf '\0\1' > secret-junk; chmod +x secret-script secret-junk`)
	for _, c := range []struct {
		program, dir, env string
		want              protocol.Code
	}{
		{program: "secret-missing", want: protocol.CodeCommandNotFound},
		{program: "./secret-missing", want: protocol.CodeCommandNotFound},
		{program: "./secret-plain", want: protocol.CodeCommandNotRunnable},
		{program: "./secret-folder", want: protocol.CodeCommandNotRunnable},
		{program: "./secret-script", want: protocol.CodeCommandNotRunnable},
		{program: "./secret-junk", want: protocol.CodeCommandNotRunnable},
		{program: "true", dir: "secret-nowhere", want: protocol.CodeCommandNotRunnable},
		{program: "true", dir: "secret-plain", want: protocol.CodeCommandNotRunnable},
		{program: "true", env: "\x00secret", want: protocol.CodeCommandNotRunnable},
	} {
		cmd := b.command(c.program, "secret-argument")
		cmd.Dir, cmd.Env = c.dir, []string{"TOKEN=secret" + c.env}
		// The reason goes into the log in the clear.
		why := b.run(cmd).NotStarted
		if why == nil || why.Code != c.want || why.Message == "" || why.Remedy == "" || strings.Contains(why.Error(), "secret") {
			t.Errorf("%+v: got %v", c, why)
		}
	}
}

// family starts a child, an orphan, and one in a session of its own that ignores signals. Then it says so, and waits.
const family = `
	sleep 1000 & echo $! > pids
	(sleep 1000 & echo $! >> pids)
	setsid sh -c 'trap "" INT TERM HUP; echo $$ >> pids; echo ready; exec sleep 1000' &
	wait`

const survivors = `for pid in $(cat pids); do if kill -0 $pid 2>/dev/null; then echo $pid; fi; done`

func timeOut(t *trial) {
	b := t.newBox()
	neighbour := b.sh("sleep 1000 & echo $!")
	// On a slow machine the time may be up before the tree has grown, which would prove nothing.
	for limit, grown := 100*time.Millisecond, false; !grown; limit *= 2 {
		cmd := b.script(family)
		cmd.Timeout = limit
		result := b.run(cmd)
		if !result.TimedOut || result.Signal == 0 {
			t.Fatalf("got %+v", result)
		}
		grown = string(result.Stdout.Head) == "ready\n"
	}
	b.wantOutput(survivors, "")
	b.sh("kill -0 " + neighbour)

	quick := b.command("true")
	quick.Timeout = patience
	if b.run(quick).TimedOut {
		t.Error("a command that ended in time timed out")
	}
}

func cancellation(t *trial) {
	b := t.newBox()
	cancelled := func(script string, how provider.Cancellation) provider.Result {
		s := b.stream(b.script(script))
		s.readUntil("ready\n")
		how.Abandon = true
		t.must(b.Cancel(t.ctx, s.id, how))
		return b.wait(s.id)
	}
	if r := cancelled(family, provider.Cancellation{Signal: sigKill}); r.Signal != sigKill || r.TimedOut {
		t.Errorf("a killed command gave %+v", r)
	}
	b.wantOutput(survivors, "")

	r := cancelled(`trap 'echo tidied; exit 7' INT; echo ready; while :; do :; done`, provider.Cancellation{Signal: sigInt, Grace: patience})
	if r.ExitCode != 7 || string(r.Stdout.Head) != "ready\ntidied\n" {
		t.Errorf("a command with time to tidy up ended with %d and %q", r.ExitCode, r.Stdout.Head)
	}
	r = cancelled(`trap '' TERM; echo ready; exec sleep 1000`, provider.Cancellation{Signal: sigTerm, Grace: time.Millisecond})
	if r.Signal != sigKill {
		t.Errorf("a command that ignores the signal gave %+v", r)
	}

	// The command's own process ends at once, and leaves one that ignores the signal for the end of the grace.
	cancelled(family, provider.Cancellation{Signal: sigTerm, Grace: 20 * time.Millisecond})
	b.sh(`while [ -n "$(` + survivors + `)" ]; do :; done`)

	early := b.script("touch ran")
	t.must(b.Cancel(t.ctx, early.ID, provider.Cancellation{Signal: sigInt}))
	if r := b.run(early); r.Signal != sigInt {
		t.Errorf("a command cancelled before its start gave %+v", r)
	}
	b.sh("test ! -e ran")
}

func backgroundChild(t *trial) {
	b := t.newBox()
	b.sh("mkfifo gate answer")
	cmd := b.script(`(cat gate; head -c 300000 /dev/zero && echo survived > answer) & echo parent`)
	t.wantSummary("stdout", b.run(cmd).Stdout, []byte("parent\n"))
	t.must(b.Forget(t.ctx, cmd.ID))
	b.wantOutput("echo go > gate; cat answer", "survived\n")
}

func atMostOnce(t *trial) {
	b := t.newBox()
	cmd := b.script("echo ran >> runs; cat runs")
	var starting sync.WaitGroup
	for range 8 {
		starting.Go(func() {
			if err := b.Start(t.ctx, cmd); err != nil {
				t.Error(err)
			}
		})
	}
	starting.Wait()
	t.wantSummary("the result", b.wait(cmd.ID).Stdout, []byte("ran\n"))
	b.acrossRestart()
	t.wantSummary("the result once more", b.run(cmd).Stdout, []byte("ran\n"))

	t.must(b.Forget(t.ctx, cmd.ID))
	t.must(b.Forget(t.ctx, cmd.ID))
	t.must(b.Forget(t.ctx, "unknown"))
	t.must(b.Start(t.ctx, cmd))
	_, err := b.Wait(t.ctx, cmd.ID)
	t.wantErr("wait for a forgotten command", err, provider.ErrNoExec)
	b.wantOutput("cat runs", "ran\n")
}

func otherBoot(t *trial) {
	b := t.newBox()
	cmd := b.script("touch ran")
	cmd.Boot = "not" + b.boot
	t.wantErr("start", b.Start(t.ctx, cmd), provider.ErrOtherBoot)
	_, err := b.Wait(t.ctx, cmd.ID)
	t.wantErr("wait", err, provider.ErrNoExec)
	_, err = b.Stream(t.ctx, cmd.ID)
	t.wantErr("stream", err, provider.ErrNoExec)
	b.wantOutput("ls", "")
}

func outlivesCaller(t *trial) {
	b := t.newBox()
	b.sh("mkfifo gate")
	cmd := b.script("cat gate")
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	t.must(b.Start(ctx, cmd))
	waited := make(chan error, 1)
	go func() {
		_, err := b.Wait(ctx, cmd.ID)
		waited <- err
	}()
	b.sh("true")
	cancel()
	t.wantErr("wait", <-waited, context.Canceled)
	b.sh("echo still > gate")
	t.wantSummary("stdout", b.wait(cmd.ID).Stdout, []byte("still\n"))
}

// sideBySide passes a count down a chain of commands, which stalls if any of them waits for a slot.
func sideBySide(t *trial) {
	b := t.newBox()
	const count = 48
	b.sh("mkfifo $(seq 0 " + strconv.Itoa(count) + ")")
	var running sync.WaitGroup
	for i := range count {
		running.Go(func() {
			cmd := b.command("sh", "-c", `n=$(cat $0); echo $((n + 1)) > $(($0 + 1)); echo $n`, strconv.Itoa(i))
			if err := b.Start(t.ctx, cmd); err != nil {
				t.Error(err)
			}
			if r, err := b.Wait(t.ctx, cmd.ID); err != nil || string(r.Stdout.Head) != strconv.Itoa(i)+"\n" {
				t.Errorf("command %d printed %q: %v", i, r.Stdout.Head, err)
			}
		})
	}
	defer running.Wait()
	b.wantOutput("echo 0 > 0; cat "+strconv.Itoa(count), strconv.Itoa(count)+"\n")
}
