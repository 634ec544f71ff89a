package agent

import (
	"crypto/rand"
	"errors"
	"os"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/berthworks/berth/internal/terminal"
	"github.com/berthworks/berth/internal/terminal/hub"
	"github.com/berthworks/berth/internal/workers/guest/wire"
)

// lastOutputWait is how long a console that has been closed gets to write what it still holds.
const lastOutputWait = 5 * time.Second

// session is an exec's terminal, through all the starts of its command. Each start has a pseudo-console of its own.
type session struct {
	exec     *exec
	program  program
	hub      *hub.Hub
	restarts chan struct{}

	mu      sync.Mutex
	size    windows.Coord
	console windows.Handle // 0 between starts
	input   *os.File
	ended   bool
}

// consoleRun is one start.
type consoleRun struct {
	exited <-chan uint32
	output *os.File
}

func (e *exec) launchInTerminal(p program, cmd *wire.Command) error {
	t := &session{exec: e, program: p, restarts: make(chan struct{}, 1)}
	t.hub = hub.New(t, terminal.Size{Cols: cmd.Terminal.Cols, Rows: cmd.Terminal.Rows}, rand.Text(), cmd.Terminal.Record)
	started, timeout := time.Now(), cmd.Timeout
	first, err := t.spawn()
	if err != nil {
		return err
	}
	e.hub = t.hub
	exited := make(chan uint32, 1)
	go func() { exited <- t.run(first) }()
	go func() {
		e.conclude(exited, started, timeout)
		t.mu.Lock()
		t.ended = true
		t.mu.Unlock()
		t.tellEnd()
		close(e.ended)
	}()
	return nil
}

func (t *session) spawn() (run consoleRun, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var input, output pipe
	var console windows.Handle
	defer func() {
		input.closeTheirs()
		output.closeTheirs()
		if err != nil {
			_, _ = input.ours.Close(), output.ours.Close()
		}
		if err != nil && console != 0 {
			windows.ClosePseudoConsole(console)
		}
	}()
	if err := errors.Join(input.open(toCommand), output.open(fromCommand)); err != nil {
		return run, err
	}
	if err := windows.CreatePseudoConsole(t.size, input.theirs, output.theirs, 0, &console); err != nil {
		return run, err
	}
	attributes, err := windows.NewProcThreadAttributeList(1)
	if err != nil {
		return run, err
	}
	defer attributes.Delete()
	// This attribute is the handle itself, where the others point to their value.
	if err := attributes.Update(windows.PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE, *(*unsafe.Pointer)(unsafe.Pointer(&console)), unsafe.Sizeof(console)); err != nil {
		return run, err
	}
	// Naming no standard handles gives it the console's, whatever the guest's own are.
	startup := windows.StartupInfoEx{StartupInfo: windows.StartupInfo{Flags: windows.STARTF_USESTDHANDLES}, ProcThreadAttributeList: attributes.List()}
	if run.exited, err = t.exec.tree.spawn(t.program, &startup, 0, false); err != nil {
		return run, err
	}
	t.console, t.input, run.output = console, input.ours, output.ours
	return run, nil
}

// run returns the exit code of the command's last start.
func (t *session) run(current consoleRun) (code uint32) {
	for again := true; again; {
		shown := make(chan struct{})
		go func(output *os.File) {
			defer close(shown)
			defer output.Close()
			_ = readAll(output, t.show)
		}(current.output)
		select {
		case code = <-current.exited:
			again = false
		case <-t.restarts:
			t.exec.tree.kill()
			code = <-current.exited
		}
		t.closeConsole()
		select {
		case <-shown:
		case <-time.After(lastOutputWait):
			_ = current.output.SetReadDeadline(time.Unix(1, 0))
			<-shown
		}
		if again {
			current, again = t.startAgain()
		}
	}
	return code
}

func (t *session) closeConsole() {
	t.mu.Lock()
	defer t.mu.Unlock()
	// It may wait until its output has been read, and its programs have ended.
	go func(console windows.Handle, input *os.File) {
		windows.ClosePseudoConsole(console)
		_ = input.Close()
	}(t.console, t.input)
	t.console = 0
}

func (t *session) startAgain() (consoleRun, bool) {
	e := t.exec
	e.killing.Lock()
	defer e.killing.Unlock()
	if e.cancelled || e.timedOut {
		return consoleRun{}, false
	}
	select {
	case <-t.restarts: // one that was asked for meanwhile is this one
	default:
	}
	t.hub.Restarting()
	next, err := t.spawn()
	if err != nil {
		t.show([]byte("berth: the command cannot be started again: " + whyNotStarted(err).Reason + "\r\n"))
	}
	return next, err == nil
}

// Type implements hub.Program.
func (t *session) Type(keys []byte, wait time.Duration) (int, error) {
	t.mu.Lock()
	input, ended := t.input, t.ended
	t.mu.Unlock()
	if ended {
		return 0, os.ErrClosed
	}
	_ = input.SetWriteDeadline(time.Now().Add(wait))
	n, err := input.Write(keys)
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		n = len(keys) // they were for a start that is over
	}
	return n, nil
}

// Resize implements hub.Program.
func (t *session) Resize(size terminal.Size) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.size = (windows.Coord{X: int16(size.Cols), Y: int16(size.Rows)}); t.console != 0 {
		_ = windows.ResizePseudoConsole(t.console, t.size)
	}
}
