package providertest

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/workers/provider"
)

func init() {
	optionalPromises = append(optionalPromises,
		promise{name: "a process is followed and steered across a restart", try: steering},
		promise{name: "a process needs no follower, and a slow one misses nothing", try: following})
}

func (b *box) processes() provider.Processes {
	processes, offered := b.Box.(provider.Processes)
	if !offered || isRefused(processes.PIDs(b.t.ctx)) {
		b.t.Skip("the provider does not offer this")
	}
	return processes
}

func (b *box) startProcess(script string, how provider.Process) (id string, pid int, output io.ReadCloser) {
	b.t.Helper()
	processes, cmd := b.processes(), b.script(script)
	cmd.Process = &how
	b.t.must(b.Start(b.t.ctx, cmd))
	pid, output, err := processes.Follow(b.t.ctx, cmd.ID, true)
	b.t.must(err)
	b.t.Cleanup(func() { _ = output.Close() })
	return cmd.ID, pid, output
}

// readUntil joins both outputs, until they hold the text or, with none, have ended.
func (t *trial) readUntil(output io.Reader, text string) string {
	t.Helper()
	var all []byte
	for text == "" || !bytes.Contains(all, []byte(text)) {
		frame, err := protocol.ReadFrame(output)
		if text == "" && errors.Is(err, io.EOF) {
			break
		}
		t.must(err)
		all = append(all, frame.Data...)
	}
	return string(all)
}

func steering(t *trial) {
	b := t.newBox()
	id, pid, first := b.startProcess(`echo $$; cat; echo over`, provider.Process{Input: true})
	if told := t.readUntil(first, "\n"); told != strconv.Itoa(pid)+"\n" {
		t.Errorf("the pid is %d, and the process says %q", pid, told)
	}
	t.must(first.Close())
	b.acrossRestart()
	processes := b.processes()
	if pids, err := processes.PIDs(t.ctx); err != nil || len(pids) != 1 || pids[id] != pid {
		t.Errorf("got the pids %v and %v, want %d", pids, err, pid)
	}
	_, _, err := processes.Follow(t.ctx, id, true)
	t.wantCode("ask for the start again", err, protocol.CodeInvalidRequest)
	t.wantCode("resize", processes.Steer(t.ctx, id, provider.Steering{Cols: 9, Rows: 9}), protocol.CodeInvalidRequest)
	var outputs [2]io.ReadCloser
	for i := range outputs {
		_, outputs[i], err = processes.Follow(t.ctx, id, false)
		t.must(err)
		t.Cleanup(func() { _ = outputs[i].Close() })
	}
	t.must(processes.Steer(t.ctx, id, provider.Steering{Input: []byte("\xffin\n")}))
	t.must(processes.Steer(t.ctx, id, provider.Steering{EndInput: true}))
	if result := b.wait(id); result.PID != pid {
		t.Errorf("the result has the pid %d, want %d", result.PID, pid)
	}
	t.wantErr("steer what has ended", processes.Steer(t.ctx, id, provider.Steering{Signal: 15}), provider.ErrNoExec)
	t.must(b.Forget(t.ctx, id))
	for _, output := range outputs {
		if got := t.readUntil(output, ""); got != "\xffin\nover\n" {
			t.Errorf("a follower got %q", got)
		}
	}

	id, _, screen := b.startProcess(`stty size; read line; stty size; exec sleep 600`, provider.Process{Cols: 100, Rows: 30})
	t.readUntil(screen, "30 100\r\n")
	t.must(processes.Steer(t.ctx, id, provider.Steering{Cols: 50, Rows: 10}))
	t.must(processes.Steer(t.ctx, id, provider.Steering{Input: []byte("\r")}))
	t.readUntil(screen, "10 50\r\n")
	t.must(processes.Steer(t.ctx, id, provider.Steering{Signal: 15}))
	if result := b.wait(id); result.Signal != 15 {
		t.Errorf("the signal was %d", result.Signal)
	}
}

func following(t *trial) {
	const size = 4 << 20
	b, flood := t.newBox(), "head -c "+strconv.Itoa(size)+" /dev/zero"
	_, _, slow := b.startProcess(flood, provider.Process{})
	id, _, leaving := b.startProcess(flood, provider.Process{})
	t.must(leaving.Close())
	if result := b.wait(id); result.Stdout.Size != size {
		t.Errorf("without a follower it wrote %d bytes", result.Stdout.Size)
	}
	if got := t.readUntil(slow, ""); got != strings.Repeat("\x00", size) {
		t.Errorf("the slow follower got %d bytes", len(got))
	}
}
