package agent

import (
	"bytes"
	"context"
	"errors"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/wire"
)

// Results are told in Linux's terms, whatever the box runs.
const (
	sigInt  = 2
	sigKill = 9
)

// process is never set, as a Windows guest takes no provider.Process.
type process struct{}

func (a *Agent) start(id string, cmd *wire.Command) *wire.Fault {
	switch {
	case cmd == nil || len(cmd.Args) == 0:
		return badRequest("the command is empty")
	case cmd.Boot != a.boot:
		return &wire.Fault{Kind: wire.FaultOtherBoot}
	case cmd.CPUTime > 0:
		return &wire.Fault{Kind: wire.FaultNoMeter}
	case cmd.User != "":
		return badRequest("a Windows box has one user")
	}
	e, created, fault := a.execs.claim(id)
	if !created {
		return fault
	}
	defer close(e.launched)
	p, fault := prepare(cmd, a.workspace)
	if fault == nil {
		launch := e.launch
		if cmd.Terminal != nil {
			launch = e.launchInTerminal
		}
		if err := launch(p, cmd); err != nil {
			e.tree.close()
			fault = whyNotStarted(err)
		}
	}
	if fault != nil {
		e.endUnstarted(wire.Result{NotStarted: fault})
	}
	return nil
}

func (e *exec) launch(p program, cmd *wire.Command) error {
	var stdin, stdout, stderr pipe
	defer func() { stdin.closeTheirs(); stdout.closeTheirs(); stderr.closeTheirs() }()
	started := time.Now()
	var exited <-chan uint32
	err := errors.Join(stdin.open(toCommand), stdout.open(fromCommand), stderr.open(fromCommand))
	if err == nil {
		exited, err = e.spawn(p, [3]windows.Handle{stdin.theirs, stdout.theirs, stderr.theirs})
	}
	if err != nil {
		_, _, _ = stdin.ours.Close(), stdout.ours.Close(), stderr.ours.Close()
		return err
	}

	if input := cmd.Input; cmd.StreamedInput {
		e.stdin.connect(stdin.ours)
	} else {
		go func() {
			if len(input) > 0 {
				_, _ = stdin.ours.Write(input)
			}
			_ = stdin.ours.Close()
		}()
	}
	streamed, timeout := cmd.Streamed, cmd.Timeout
	keep := func(o *output, kind protocol.FrameKind) func([]byte) {
		return func(data []byte) {
			if o.add(data); streamed {
				_ = e.frames.Add(context.Background(), kind, bytes.Clone(data))
			}
		}
	}
	finishStdout, finishStderr := collect(stdout.ours, keep(&e.stdout, protocol.FrameStdout)), collect(stderr.ours, keep(&e.stderr, protocol.FrameStderr))
	go func() {
		e.conclude(exited, started, timeout)
		_ = stdin.ours.Close()
		finishStdout()
		finishStderr()
		close(e.ended)
	}()
	return nil
}

// spawn lets a command inherit its own three pipes, and none of another's that is starting just now.
func (e *exec) spawn(p program, stdio [3]windows.Handle) (<-chan uint32, error) {
	attributes, err := windows.NewProcThreadAttributeList(1)
	if err != nil {
		return nil, err
	}
	defer attributes.Delete()
	if err := attributes.Update(windows.PROC_THREAD_ATTRIBUTE_HANDLE_LIST, unsafe.Pointer(&stdio), unsafe.Sizeof(stdio)); err != nil {
		return nil, err
	}
	return e.tree.spawn(p, &windows.StartupInfoEx{
		StartupInfo:             windows.StartupInfo{Flags: windows.STARTF_USESTDHANDLES, StdInput: stdio[0], StdOutput: stdio[1], StdErr: stdio[2]},
		ProcThreadAttributeList: attributes.List(),
	}, windows.CREATE_NEW_PROCESS_GROUP, true)
}

// conclude waits for the command's exit, and sets its result.
func (e *exec) conclude(exited <-chan uint32, started time.Time, timeout time.Duration) {
	var timeIsUp <-chan time.Time
	if timeout > 0 {
		timeIsUp = time.After(timeout)
	}
	var code uint32
	select {
	case code = <-exited:
	case <-timeIsUp:
		e.killing.Lock()
		e.timedOut = true
		e.tree.kill()
		e.killing.Unlock()
		code = <-exited
	}

	e.killing.Lock()
	graceEnds := e.graceEnds
	e.killing.Unlock()
	e.tree.awaitEmpty(graceEnds)
	e.killing.Lock()
	defer e.killing.Unlock()
	if e.cancelled {
		e.tree.kill()
	}
	e.tree.close()
	e.result = wire.Result{TimedOut: e.timedOut, Started: started.UnixNano(), Ended: started.Add(time.Since(started)).UnixNano()}
	switch {
	case code == killedCode && (e.cancelled || e.timedOut):
		e.result.Signal = sigKill
	case code == uint32(windows.STATUS_CONTROL_C_EXIT):
		e.result.Signal = sigInt
	default:
		e.result.ExitCode = int(min(code, wire.MaxExitCode))
	}
}

func (a *Agent) cancel(id string, how *wire.Cancel) *wire.Fault {
	if how == nil || how.Signal < 0 || how.Signal > wire.MaxSignal {
		return badRequest("there is no such signal")
	}
	signal := how.Signal
	if signal == 0 {
		signal = sigKill
	}
	e, created, fault := a.execs.claim(id)
	if e == nil {
		return fault
	}
	if created {
		e.endUnstarted(wire.Result{Signal: signal})
		close(e.launched)
		return nil
	}
	if how.Abandon {
		e.frames.Abandon()
	}
	<-e.launched
	e.killing.Lock()
	defer e.killing.Unlock()
	e.cancelled = true
	if signal != sigKill && how.Grace > 0 && e.hub == nil && e.tree.interrupt() {
		e.graceEnds = time.Now().Add(how.Grace)
		time.AfterFunc(how.Grace, e.tree.kill)
	} else {
		e.tree.kill()
	}
	return nil
}
