package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

// fullScreen draws once, and never again but for the size in its second row. It leaves its modes on.
const fullScreen = `printf '\033[?1049h\033[?25l\033[?1002h\033[?2004h\033[H\033[1;32mdrawn once\033[m'
size() { printf '\033[2H\033[Ksize %s' "$(stty size)"; }
trap size WINCH; stty -echo; size
until [ "$key" = quit ]; do read key && printf '\033[3H\033[Kgot %s' "$key"; done; exit 7`

// window is a pane of a tmux server of its own, in which berth runs once. The pane then tells how that ended.
type window struct {
	*user
	socket string
}

func (u *user) openWindow(cols, rows int, args ...string) window {
	u.t.Helper()
	if _, err := exec.LookPath("tmux"); err != nil {
		testenv.Missing(u.t, "tmux", "install the package tmux")
	}
	dir, err := os.MkdirTemp("", "berth-tmux-") // a socket's path must be short
	want.NoError(u.t, err)
	w := window{u, filepath.Join(dir, "socket")}
	u.t.Cleanup(func() {
		_ = exec.Command("tmux", "-S", w.socket, "kill-server").Run()
		_ = os.RemoveAll(dir)
	})
	const script = `before=$(stty -g); sh -c 'echo $$ > "$0"; exec "$@"' "$0" "$@"; status=$?
		[ "$(stty -g)" = "$before" ] && echo "restored, status $status"; exec cat`
	w.tmux(append([]string{"new-session", "-d", "-x", strconv.Itoa(cols), "-y", strconv.Itoa(rows), "sh", "-c", script, w.socket + ".pid", program}, args...)...)
	return w
}

func (w window) tmux(args ...string) string {
	w.t.Helper()
	command := exec.CommandContext(w.ctx, "tmux", append([]string{"-f", os.DevNull, "-S", w.socket}, args...)...)
	command.Env = append(os.Environ(), "BERTH_HOME="+w.home, "TMUX=")
	got := outcomeOf(command)
	if got.status != 0 {
		w.t.Fatalf("tmux %q: %+v", args, got)
	}
	return got.stdout
}

// see looks again and again, since tmux tells nobody when a pane has changed.
func (w window) see(text string) {
	w.t.Helper()
	for {
		pane := w.tmux("capture-pane", "-p", "-J")
		if strings.Contains(pane, text) {
			return
		}
		if deadline, _ := w.ctx.Deadline(); time.Until(deadline) < patience/2 {
			w.t.Fatalf("%q never came:\n%s", text, pane)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// modes returns whether the alternate screen, the cursor and the mouse are on.
func (w window) modes() string {
	return strings.TrimSpace(w.tmux("display-message", "-p", "#{alternate_on} #{cursor_flag} #{mouse_button_flag}"))
}

func (w window) signal(sig syscall.Signal) {
	text, err := os.ReadFile(w.socket + ".pid")
	want.NoError(w.t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	want.NoError(w.t, err)
	want.NoError(w.t, syscall.Kill(pid, sig))
}

// outlast returns once a lease that starts now has run out.
func (u *user) outlast(lease string) {
	id := strings.TrimSpace(u.must("up", "--as", "clock", "--lease", lease))
	u.awaitLedger(func(box protocol.Box) bool { return box.ID != id || ended(box) })
}

func TestAFullScreenProgramSurvivesItsClientAndItsServer(t *testing.T) {
	needBoxes(t)
	t.Parallel()
	u := newUser(t)
	u.must("ls")
	first := u.openWindow(80, 24, "run", "--name", "dev", "--lease", "1s", "-t", "--", "sh", "-c", fullScreen)
	first.see("size 24 80")
	first.signal(syscall.SIGKILL)
	u.outlast("2s")
	want.Equal(t, decode[protocol.Box](t, u.must("show", "dev", "--json")).State, protocol.BoxRunning)
	want.NoError(t, syscall.Kill(u.serverPID(), syscall.SIGKILL))

	second := u.openWindow(132, 40, "term", "dev")
	second.see("size 40 132")
	want.Contains(t, second.tmux("capture-pane", "-p", "-e"), "\x1b[32mdrawn once")
	want.Equal(t, second.modes(), "1 0 1")
	second.tmux("resize-window", "-x", "100", "-y", "30")
	second.see("size 30 100")

	// This client stays, and finds its own way back.
	want.NoError(t, syscall.Kill(u.serverPID(), syscall.SIGKILL))
	for strings.Count(u.must("events", "--type", "terminal.joined"), "\n") < 3 {
		second.see("")
	}
	second.tmux("send-keys", "back", "Enter")
	second.see("got back")
	second.see("drawn once")
	second.tmux("send-keys", "quit", "Enter")
	second.see("restored, status 7")
	want.Equal(t, second.modes(), "0 1 0")
	u.wantOnlyWhatTheLedgerHolds(u.awaitLedger(ended))
}

func TestEveryWayOutRestoresTheTerminalAndEndsNothing(t *testing.T) {
	needBoxes(t)
	t.Parallel()
	u := newUser(t)
	u.must("up", "dev")
	for i, leave := range []struct {
		act    func(window)
		status int
	}{
		{func(w window) { w.tmux("send-keys", "C-]") }, 0},
		{func(w window) { w.signal(syscall.SIGTERM) }, 143},
		{func(w window) { w.signal(syscall.SIGHUP) }, 129},
		{func(w window) { w.signal(syscall.SIGQUIT) }, 131},
		{func(w window) {
			u.must("server", "stop")
			w.see("the connection is lost")
			w.tmux("send-keys", "C-]")
		}, 0},
	} {
		w := u.openWindow(80+i, 24, "term", "dev", "agent", "--", "sh", "-c", fullScreen)
		w.see(fmt.Sprint("size 24 ", 80+i))
		leave.act(w)
		w.see(fmt.Sprint("restored, status ", leave.status))
		w.see("return with `berth term dev agent`")
		want.Equal(t, w.modes(), "0 1 0")
	}
	want.Equal(t, len(decode[[]protocol.Exec](t, u.must("logs", "dev", "--list", "--json"))), 1)

	w := u.openWindow(80, 24, "term", "dev")
	w.see("drawn once")
	want.Contains(t, u.must("terminals", "dev"), "\t1 (admin)\tsh -c")
	u.must("terminals", "end", "dev")
	w.see("restored, status 129")
	u.refused(protocol.CodeExecNotFound, "terminals", "restart", "dev")
}

func TestWithoutALocalTerminalInputIsTypedAndNothingIsAddedToTheOutput(t *testing.T) {
	needBoxes(t)
	t.Parallel()
	u := newUser(t)
	run := u.command("run", "--name", "job", "--record", "--", "sh", "-c", `read line; stty size; exit $line`)
	run.Stdin = strings.NewReader("3\n")
	want.Equal(t, outcomeOf(run), outcome{3, "3\r\n24 80\r\n", ""})
	want.Contains(t, u.must("terminals", "recording", "job"), `24 80`)
	want.Equal(t, u.try("run", "-t", "--", "no-such-program").status, statusNotFound)

	u.must("up", "dev")
	shell := u.command("term", "dev")
	shell.Stdin = strings.NewReader("exit $((2 + 3))\n")
	want.Equal(t, outcomeOf(shell).status, 5)
	want.Equal(t, u.try("term", "dev", "name", "ls").status, statusUsage)

	want.Contains(t, u.try("term").stderr, "no terminal running")
	c, err := client.New(client.Options{Home: u.home})
	want.NoError(t, err)
	defer c.Close()
	_, err = c.OpenTerminal(t.Context(), protocol.TerminalRequest{Box: "dev", Name: "left", Args: []string{"sh", "-c", "read line; exit $line"}})
	want.NoError(t, err)
	only := u.command("term")
	only.Stdin = strings.NewReader("6\n")
	want.Equal(t, outcomeOf(only).status, 6)
}
