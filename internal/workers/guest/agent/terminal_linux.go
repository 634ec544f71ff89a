package agent

import (
	"crypto/rand"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/terminal"
	"github.com/berthworks/berth/internal/terminal/hub"
	"github.com/berthworks/berth/internal/workers/guest/wire"
)

// restartGrace is how long a command has to tidy up when it is restarted.
const restartGrace = time.Second

// session is an exec's terminal, through all the starts of its command.
type session struct {
	*pty
	exec    *exec
	spawner *spawner
	program program
	cpuTime time.Duration
	hub     *hub.Hub
	// inside takes connections from the box's own processes.
	inside   *os.File
	restarts chan struct{}
}

func (e *exec) launchInTerminal(s *spawner, cmd *wire.Command) *wire.Fault {
	address, token := "@berth-terminal-"+rand.Text(), rand.Text()
	cmd.Env = slices.Concat([][]byte{[]byte("TERM=" + terminal.Name)}, cmd.Env,
		[][]byte{[]byte("BERTH_TERMINAL_SOCKET=" + address), []byte("BERTH_TERMINAL_TOKEN=" + token)})
	p, fault := prepare(cmd, s.env)
	if fault != nil {
		return fault
	}
	p.controlsTerminal = true
	t := &session{exec: e, spawner: s, program: p, cpuTime: cmd.CPUTime, restarts: make(chan struct{}, 1)}
	var err error
	if t.pty, err = openPTY(); err != nil {
		return whyNoPTY(err)
	}
	t.hub = hub.New(t, terminal.Size{Cols: cmd.Terminal.Cols, Rows: cmd.Terminal.Rows}, token, cmd.Terminal.Record)

	started, killsBefore := time.Now(), s.outOfMemoryKills()
	child := make(chan unix.WaitStatus, 1)
	if t.inside, err = Listen(address, terminal.MaxViewers); err == nil {
		e.killing.Lock()
		err = t.spawn(child)
		e.killing.Unlock()
	}
	if err != nil {
		t.close()
		return whyNotStarted(err)
	}
	e.hub = t.hub
	go acceptAll(t.inside, func(conn *os.File) { t.hub.Serve(conn, false) }) //nolint:errcheck // it ends when the socket is closed
	exited := make(chan unix.WaitStatus, 1)
	go func() { exited <- t.run(child) }()
	go func() {
		e.conclude(s, e.awaitExit(exited, cmd.Timeout), started, killsBefore)
		t.close()
		t.tellEnd()
		close(e.ended)
	}()
	return nil
}

// spawn is called with exec.killing held. Every start belongs to the same tree, so what ends the exec ends any of them.
func (t *session) spawn(child chan<- unix.WaitStatus) error {
	return t.exec.metered(t.spawner, t.cpuTime, func(m *meter) error {
		theirs := uintptr(t.theirs)
		started, _, err := t.spawner.spawn(t.program, [3]uintptr{theirs, theirs, theirs}, m, child)
		if err == nil && t.program.tree == (tree{}) {
			t.program.tree, t.exec.tree = started, started
		}
		return err
	})
}

// run returns the status of the command's last start.
func (t *session) run(child chan unix.WaitStatus) (status unix.WaitStatus) {
	for {
		collected := t.collect(t.show)
		select {
		case status = <-child:
			collected()
			return status
		case <-t.restarts:
		}
		t.exec.tree.signal(unix.SIGHUP)
		select {
		case status = <-child:
			t.exec.tree.kill()
		case <-time.After(restartGrace):
			t.exec.tree.kill()
			status = <-child
		}
		if collected(); !t.startAgain(child) {
			return status
		}
	}
}

func (t *session) startAgain(child chan<- unix.WaitStatus) bool {
	e := t.exec
	e.killing.Lock()
	defer e.killing.Unlock()
	if e.cancelled || e.timedOut || e.outOfCPUTime {
		return false
	}
	select {
	case <-t.restarts: // one that was asked for meanwhile is this one
	default:
	}
	t.reset()
	t.hub.Restarting()
	err := t.spawn(child)
	if err != nil {
		t.show([]byte("berth: the command cannot be started again: " + whyNotStarted(err).Reason + "\r\n"))
	}
	return err == nil
}

func (t *session) close() {
	t.pty.close()
	_ = t.inside.Close()
}
