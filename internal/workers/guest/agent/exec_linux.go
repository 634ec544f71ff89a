package agent

import (
	"bytes"
	"context"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/wire"
)

func (a *Agent) start(id string, cmd *wire.Command) *wire.Fault {
	if cmd == nil || len(cmd.Args) == 0 {
		return badRequest("the command is empty")
	}
	if cmd.Boot != a.boot {
		return &wire.Fault{Kind: wire.FaultOtherBoot}
	}
	if cmd.CPUTime > 0 && a.spawner.cfg.Cgroup == nil {
		return &wire.Fault{Kind: wire.FaultNoMeter}
	}
	e, created, fault := a.execs.claim(id)
	if !created {
		return fault
	}
	defer close(e.launched)
	if fault := e.launch(a.spawner, cmd); fault != nil {
		e.endUnstarted(wire.Result{NotStarted: fault})
	}
	return nil
}

func (e *exec) launch(s *spawner, cmd *wire.Command) *wire.Fault {
	if cmd.Terminal != nil {
		return e.launchInTerminal(s, cmd)
	} else if cmd.Process != nil && cmd.Process.Cols != 0 {
		return e.launchOnPTY(s, cmd)
	}
	p, fault := prepare(cmd, s.env)
	if fault != nil {
		return fault
	}
	var stdin, stdout, stderr pipe
	defer func() { stdin.closeTheirs(); stdout.closeTheirs(); stderr.closeTheirs() }()
	err := errors.Join(stdout.open(fromCommand), stderr.open(fromCommand))
	stdio := [3]uintptr{s.null.Fd(), uintptr(stdout.theirs), uintptr(stderr.theirs)}
	if cmd.StreamedInput || len(cmd.Input) > 0 || cmd.Process != nil && cmd.Process.Input {
		err = errors.Join(err, stdin.open(toCommand))
		stdio[0] = uintptr(stdin.theirs)
	}

	started, killsBefore := time.Now(), s.outOfMemoryKills()
	var exited <-chan unix.WaitStatus
	if err == nil {
		exited, err = e.spawn(s, p, stdio, cmd.CPUTime)
	}
	if err != nil {
		_, _, _ = stdin.ours.Close(), stdout.ours.Close(), stderr.ours.Close()
		return whyNotStarted(err)
	}

	if cmd.StreamedInput {
		e.stdin.connect(stdin.ours)
	} else if input := cmd.Input; len(input) > 0 {
		go func() {
			_, _ = stdin.ours.Write(input)
			_ = stdin.ours.Close()
		}()
	}
	pass := func(protocol.FrameKind, []byte) {}
	if cmd.Process != nil {
		e.process = newProcess(stdin.ours, nil)
		pass = e.process.followers.add
	} else if cmd.Streamed {
		pass = func(kind protocol.FrameKind, data []byte) {
			_ = e.frames.Add(context.Background(), kind, bytes.Clone(data))
		}
	}
	collected := collectOutputs(&e.stdout, &e.stderr, stdout.ours, stderr.ours, pass)
	timeout := cmd.Timeout

	go func() {
		status := e.awaitExit(exited, timeout)
		_ = stdin.ours.Close()
		e.conclude(s, status, started, killsBefore)
		if e.process != nil {
			e.process.followers.end(collected)
		} else {
			collected()
		}
		close(e.ended)
	}()
	return nil
}

// spawn starts a command that is started only once.
func (e *exec) spawn(s *spawner, p program, stdio [3]uintptr, cpuTime time.Duration) (<-chan unix.WaitStatus, error) {
	exited := make(chan unix.WaitStatus, 1)
	return exited, e.metered(s, cpuTime, func(m *meter) (err error) {
		e.tree, e.pid, err = s.spawn(p, stdio, m, exited)
		return err
	})
}

// conclude sets the result of a command that has exited.
func (e *exec) conclude(s *spawner, status unix.WaitStatus, started time.Time, killsBefore int) {
	e.awaitCancelledTree()
	e.killing.Lock()
	e.result = wire.Result{PID: e.pid, TimedOut: e.timedOut, Started: started.UnixNano(), Ended: started.Add(time.Since(started)).UnixNano()}
	e.result.OutOfCPUTime = e.outOfCPUTime && status != 0 && !e.timedOut
	e.result.OutOfMemory = status != 0 && !e.timedOut && !e.outOfCPUTime && !e.cancelled && s.outOfMemoryKills() > killsBefore
	e.killing.Unlock()
	if status.Signaled() {
		e.result.Signal = int(status.Signal())
	} else {
		e.result.ExitCode = status.ExitStatus()
	}
}

func (e *exec) awaitExit(exited <-chan unix.WaitStatus, timeout time.Duration) unix.WaitStatus {
	if timeout <= 0 {
		return <-exited
	}
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	select {
	case status := <-exited:
		return status
	case <-timer.C:
	}
	e.killing.Lock()
	e.timedOut = true
	e.tree.kill()
	e.killing.Unlock()
	return <-exited
}

// awaitCancelledTree keeps a cancelled command's result back until its descendants have ended or their grace has.
func (e *exec) awaitCancelledTree() {
	e.killing.Lock()
	deadline := e.graceEnds
	e.killing.Unlock()
	if deadline.IsZero() {
		return
	}
	for pids, _ := e.tree.members(); len(pids) > 0 && time.Now().Before(deadline); pids, _ = e.tree.members() {
		time.Sleep(5 * settlePoll)
	}
	e.tree.kill()
}

func (a *Agent) cancel(id string, how *wire.Cancel) *wire.Fault {
	if how == nil || how.Signal < 0 || how.Signal > wire.MaxSignal {
		return badRequest("there is no such signal")
	}
	sig := unix.Signal(how.Signal)
	if sig == 0 {
		sig = unix.SIGKILL
	}
	e, created, fault := a.execs.claim(id)
	if e == nil {
		return fault
	}
	if created {
		e.endUnstarted(wire.Result{Signal: int(sig)})
		close(e.launched)
		return nil
	}
	if how.Abandon {
		e.frames.Abandon()
	}
	if <-e.launched; e.tree == (tree{}) {
		return nil
	}

	e.killing.Lock()
	defer e.killing.Unlock()
	e.cancelled = true
	if sig != unix.SIGKILL {
		e.tree.signal(sig)
	}
	if sig == unix.SIGKILL || how.Grace <= 0 {
		e.tree.kill()
	} else {
		e.graceEnds = time.Now().Add(how.Grace)
		time.AfterFunc(how.Grace, e.tree.kill)
	}
	return nil
}
