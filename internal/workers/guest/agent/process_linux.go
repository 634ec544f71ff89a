package agent

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/terminal"
	"github.com/berthworks/berth/internal/workers/guest/wire"
)

// process is what an exec has if anybody may follow and steer it.
type process struct {
	followers *followers
	input     *os.File // nil if it takes none
	pty       *pty     // nil if it has pipes
	// typing is held by one steer call at a time, so that inputs do not mix.
	typing chan struct{}
}

func newProcess(input *os.File, terminal *pty) *process {
	return &process{followers: newFollowers(), input: input, pty: terminal, typing: make(chan struct{}, 1)}
}

// launchOnPTY has no hub: the bytes pass as they are, and the followers' own terminals answer the program's questions.
func (e *exec) launchOnPTY(s *spawner, cmd *wire.Command) *wire.Fault {
	p, fault := prepare(cmd, s.env)
	if fault != nil {
		return fault
	}
	t, err := openPTY()
	if err != nil {
		return whyNoPTY(err)
	}
	t.Resize(terminal.Size{Cols: int(cmd.Process.Cols), Rows: int(cmd.Process.Rows)})
	p.controlsTerminal = true
	started, killsBefore := time.Now(), s.outOfMemoryKills()
	exited, err := e.spawn(s, p, [3]uintptr{uintptr(t.theirs), uintptr(t.theirs), uintptr(t.theirs)}, cmd.CPUTime)
	if err != nil {
		t.close()
		return whyNotStarted(err)
	}
	e.process = newProcess(t.ours, t)
	collected := t.collect(func(data []byte) {
		e.stdout.add(data)
		e.process.followers.add(protocol.FrameStdout, data)
	})
	timeout := cmd.Timeout
	go func() {
		e.conclude(s, e.awaitExit(exited, timeout), started, killsBefore)
		e.process.followers.end(collected)
		t.close()
		close(e.ended)
	}()
	return nil
}

func (t *execTable) serveProcesses(c *call) {
	pids := map[string]int{}
	t.mu.Lock()
	for id, e := range t.byID {
		if e != nil && isClosed(e.launched) && e.process != nil && !isClosed(e.ended) {
			pids[id] = e.pid
		}
	}
	t.mu.Unlock()
	c.finish(nil)
	if encoded, err := wire.Encode(pids, wire.MaxProcessList); err == nil {
		_, _ = c.conn.Write(encoded)
	}
}

// serveFollow goes on after the exec has been forgotten, until the follower has had the rest.
func (e *exec) serveFollow(c *call) {
	if <-e.launched; e.process == nil {
		c.finish(&wire.Fault{Kind: wire.FaultNoExec})
		return
	}
	all := e.process.followers
	one := all.join(c.FromStart)
	if one == nil && c.FromStart {
		c.finish(badRequest("the start of the command's output is no longer kept"))
		return
	} else if one == nil {
		c.finish(badRequest("the command has 32 followers, the most allowed"))
		return
	}
	defer all.drop(one)
	go func() {
		select {
		case <-c.untilHangUp().Done():
			all.drop(one)
		case <-one.gone:
			_ = c.conn.Close()
		}
	}()
	c.reply(wire.Reply{PID: e.pid})
	for body := (wire.BodyWriter{To: c.conn}); ; {
		frames, whole := all.next(one)
		if _, err := body.Write(frames); err != nil || len(frames) == 0 && !whole {
			return
		}
		if whole {
			_ = body.End()
			return
		}
	}
}

func (e *exec) serveSteer(c *call) {
	how := c.Steering
	switch <-e.launched; {
	case e.process == nil || isClosed(e.ended):
		c.finish(&wire.Fault{Kind: wire.FaultNoExec})
	case how == nil || how.Signal < 0 || how.Signal > wire.MaxSignal:
		c.finish(badRequest("there is no such signal"))
	case how.Signal != 0:
		_ = unix.Kill(e.pid, unix.Signal(how.Signal)) // it may have exited just now
		c.finish(nil)
	case how.Cols != 0 && e.process.pty == nil:
		c.finish(badRequest("the command has no terminal"))
	case how.Cols != 0:
		e.process.pty.Resize(terminal.Size{Cols: int(how.Cols), Rows: int(how.Rows)})
		c.finish(nil)
	case how.EndInput && e.process.pty != nil:
		c.finish(badRequest("a terminal's input cannot be closed; type Ctrl+D"))
	case how.EndInput:
		_ = e.process.input.Close()
		c.finish(nil)
	default:
		c.finish(e.process.write(c.untilHangUp(), how.Input))
	}
}

// write waits for the command to read, for as long as the caller does.
func (p *process) write(ctx context.Context, input []byte) *wire.Fault {
	const lookEvery = time.Second
	select {
	case p.typing <- struct{}{}:
		defer func() { <-p.typing }()
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		_ = p.input.SetWriteDeadline(time.Now().Add(lookEvery))
		n, err := p.input.Write(input)
		if err == nil {
			return nil
		} else if !errors.Is(err, os.ErrDeadlineExceeded) {
			return badRequest("the command's input is closed, or was never opened")
		}
		input = input[n:]
	}
	return badRequest("the caller has left")
}
