package berth_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/terminal"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

func (n *node) openTerminal(r protocol.TerminalRequest, script string) protocol.Terminal {
	n.t.Helper()
	r.Box, r.Args = "dev", []string{"sh", "-c", script}
	opened, err := n.OpenTerminal(n.ctx, r)
	want.NoError(n.t, err)
	return opened
}

// frames is a connection to the only terminal of "dev", on which a test speaks the protocol itself.
type frames struct {
	net.Conn
	t      *testing.T
	output string
}

func (n *node) dialTerminal(token string) (*frames, int) {
	n.t.Helper()
	options := &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + token}}, HTTPClient: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
	socket, response, err := websocket.Dial(n.ctx, n.server.URL()+protocol.RouteTerminalStream+"?box=dev", options) //nolint:bodyclose // Dial does
	if err != nil {
		return nil, response.StatusCode
	}
	n.t.Cleanup(func() { _ = socket.CloseNow() })
	return &frames{Conn: websocket.NetConn(n.ctx, socket, websocket.MessageBinary), t: n.t}, response.StatusCode
}

func (n *node) viewAs(token string) *frames {
	n.t.Helper()
	f, status := n.dialTerminal(token)
	want.Equal(n.t, status, http.StatusSwitchingProtocols)
	want.NoError(n.t, terminal.Greeting{Size: terminal.Size{Cols: 100, Rows: 30}, Token: token}.Send(f))
	return f
}

func (f *frames) send(kind terminal.Type, payload string) {
	f.t.Helper()
	want.NoError(f.t, terminal.Write(f, terminal.Frame{Type: kind, Payload: []byte(payload)}))
}

// await returns the payload of the next frame of a type.
func (f *frames) await(kind terminal.Type) string {
	f.t.Helper()
	for {
		frame, err := terminal.Read(f)
		if err != nil || frame.Type == terminal.Error && kind != terminal.Error {
			f.t.Fatalf("waiting for type %d after %q: %v %s", kind, f.output, err, frame.Payload)
		}
		if frame.Type == terminal.Output {
			f.output += string(frame.Payload)
		}
		if frame.Type == kind {
			return string(frame.Payload)
		}
	}
}

func (f *frames) see(text string) {
	f.t.Helper()
	for !strings.Contains(f.output, text) {
		f.await(terminal.Output)
	}
	_, f.output, _ = strings.Cut(f.output, text)
}

func (n *node) recording(name string) (string, error) {
	content, err := n.Recording(n.ctx, "dev", name)
	if err != nil {
		return "", err
	}
	defer content.Close()
	cast, err := io.ReadAll(content)
	return string(cast), err
}

func TestATerminalShowsEveryByteButTheClipboardsAndTellsTheStatus(t *testing.T) {
	t.Parallel()
	n := startNode(t, berth.Config{})
	n.boot(protocol.BootRequest{Name: "dev"})
	const script = `[ $LINES = 3 ] || read key; printf 'a\033]52;c;eA==\007b '; echo $TERM $(stty size) $(tty); seq $LINES; exit 7`
	for _, lines := range []int{3, 300_000} {
		opened := n.openTerminal(protocol.TerminalRequest{Cols: 90, Rows: 20, Env: []string{"LINES=" + strconv.Itoa(lines)}}, script)
		if lines == 3 { // the command is over before its viewer comes
			_, err := n.Exec(n.ctx, protocol.ExecQuery{Exec: opened.Exec, Wait: true})
			want.NoError(t, err)
		}
		var shown bytes.Buffer
		result, err := n.View(n.ctx, opened, client.Viewer{Input: strings.NewReader("\r"), Output: &shown})
		want.NoError(t, err)
		want.Equal(t, *result.ExitCode, 7)
		got := strings.Split(strings.TrimPrefix(shown.String(), "\r\n"), "\r\n")
		want.Equal(t, got[0], "ab xterm-256color 20 90 /dev/pts/0")
		want.Equal(t, got[len(got)-2], strconv.Itoa(lines))
		want.Equal(t, len(got), lines+2)
	}
}

func TestATerminalOutlivesAPauseAndARestartOfItsCommandOrTheServer(t *testing.T) {
	t.Parallel()
	n := startNode(t, berth.Config{})
	n.boot(protocol.BootRequest{Name: "dev"})
	opened := n.openTerminal(protocol.TerminalRequest{}, `sleep 1000 & echo start >> starts; echo "run $(wc -l < starts)"; while read l; do echo "got $l $(stty size)"; done`)
	first := n.viewAs(n.token())
	first.see("run 1")
	want.NoError(t, n.RestartTerminal(n.ctx, opened))
	first.await(terminal.Restarting)
	first.see("run 2")
	want.Equal(t, n.sh("dev", "cat /proc/[0-9]*/comm 2>/dev/null | grep -c '^sleep$' | grep -c '^[01]$'"), "1\n")

	viewers := func() *int {
		running, err := n.Terminals(n.ctx, "dev")
		want.NoError(t, err)
		return running[0].RemoteViewers
	}
	want.Equal(t, viewers(), new(1))
	pause := func() {
		_, err := n.Pause(n.ctx, "dev")
		want.NoError(t, err)
	}
	pause()
	want.Equal(t, viewers(), nil)
	first.send(terminal.Ping, "")
	first.await(terminal.Status)
	first.send(terminal.Input, "key\r")
	first.see("got key 30 100")

	pause()
	n.restart()
	second := n.viewAs(n.token())
	second.see("got key 30 100")
	_, err := n.CancelExec(n.ctx, protocol.CancelExecRequest{Exec: opened.Exec, Signal: 1})
	want.NoError(t, err)
	want.Equal(t, second.await(terminal.Exit), string(terminal.ExitFrame(129).Payload))
	want.Equal(t, len(n.events(protocol.EventsRequest{Type: "terminal.restarted"})), 1)
}

func TestAViewerWhoBreaksTheProtocolIsToldWhy(t *testing.T) {
	t.Parallel()
	n := startNode(t, berth.Config{})
	n.boot(protocol.BootRequest{Name: "dev"})
	n.openTerminal(protocol.TerminalRequest{}, "cat")
	const hello = "\x01\x05\x00\x00\x00P\x00\x18\x00\x00"
	for sent, reason := range map[string]string{
		"\x02\x01\x00\x00\x00x":                        "invalid_request: malformed terminal frame: the first frame must be a Hello",
		"\x01\x0a\x00\x00\x00P\x00\x18\x00\x00wrong":   "unauthenticated: the token in the Hello",
		hello + "\x02\xff\xff\xff\xff":                 "past the limit",
		hello + "\x11\x04\x00\x00\x00\x00\x00\x00\x00": "type 17 cannot follow a Hello",
	} {
		f, _ := n.dialTerminal(n.token())
		_, err := io.WriteString(f, sent)
		want.NoError(t, err)
		want.Contains(t, f.await(terminal.Error), reason)
	}
}

func TestWhoMayViewATerminalAndReadItsRecording(t *testing.T) {
	t.Parallel()
	n, tokens := startNode(t, berth.Config{}), map[string]string{}
	for _, name := range []string{"owner", "guest", "second", "reader", "stranger"} {
		tokens[name] = n.enrol(name, events.RoleMember)
	}
	tokens["review"] = n.enrol("review", events.RoleAuditor)
	owner := n.with(tokens["owner"])
	owner.boot(protocol.BootRequest{Name: "dev"})
	share := func(r protocol.ShareRequest) {
		r.Box = "dev"
		_, err := owner.Share(n.ctx, r)
		want.NoError(t, err)
	}
	share(protocol.ShareRequest{Principal: "guest"})
	share(protocol.ShareRequest{Principal: "second"})
	share(protocol.ShareRequest{Principal: "reader", Actions: []string{"logs"}})
	opened := owner.openTerminal(protocol.TerminalRequest{Name: "agent", Record: true}, `stty -echo; printf 'recorded\033]52;c;eA==\007'; read password`)
	for name, status := range map[string]int{"reader": 403, "review": 403, "stranger": 404} {
		_, got := n.dialTerminal(tokens[name])
		want.Equal(t, got, status)
	}

	guest, second := n.viewAs(tokens["guest"]), n.viewAs(tokens["second"])
	guest.see("recorded")
	second.see("recorded")
	share(protocol.ShareRequest{Principal: "guest", Revoke: true})
	want.Contains(t, guest.await(terminal.Error), "exec_not_found")
	_, err := n.with(tokens["second"]).recording("agent")
	want.Code(t, err, protocol.CodeForbidden)
	_, err = n.RevokeToken(n.ctx, "second")
	want.NoError(t, err)
	_, _ = io.Copy(io.Discard, second)
	var left []string
	for event, err := range n.Events(n.ctx, protocol.EventsRequest{Type: "terminal.left", Wait: true}) {
		want.NoError(t, err)
		want.Contains(t, string(event.Data), `"reason":"unshared"`)
		if left = append(left, event.Actor); len(left) == 2 {
			break
		}
	}
	want.Equal(t, left, []string{"guest", "second"})

	soFar, err := n.with(tokens["review"]).recording("")
	want.NoError(t, err)
	want.Contains(t, soFar, `"o","recorded"]`)
	_, err = owner.View(n.ctx, opened, client.Viewer{Input: strings.NewReader("hunter2\r"), Output: io.Discard})
	want.NoError(t, err)
	whole, err := n.with(tokens["reader"]).recording("agent")
	want.NoError(t, err)
	want.Equal(t, whole, soFar)
	_, err = n.Erase(n.ctx, protocol.EraseRequest{Classes: []events.Class{events.ClassRecordings}})
	want.NoError(t, err)
	_, err = owner.recording(opened.Exec)
	want.Code(t, err, protocol.CodeContentErased)
}

func TestAProgramInTheBoxCanAskWhoIsViewing(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/usr/bin/perl"); err != nil || exec.Command("/usr/bin/perl", "-MSocket", "-e1").Run() != nil {
		testenv.Missing(t, "perl", "install the package perl-base")
	}
	n := startNode(t, berth.Config{})
	n.boot(protocol.BootRequest{Name: "dev"})
	const ask = `sub hello { socket(my $s, AF_UNIX, SOCK_STREAM, 0); connect($s, pack_sockaddr_un($ENV{BERTH_TERMINAL_SOCKET} =~ s/@/\0/r)) or die;
		syswrite($s, pack("C V/a", 1, pack("vvC", 0, 0, $_[0]) . $_[1])); sysread($s, my $frame, 5); sysread($s, $frame, unpack("x V", $frame)); ($frame, $s) }
		<STDIN>; my @viewer = hello(0, $ENV{BERTH_TERMINAL_TOKEN});
		printf "%d viewers, %d remote; %s\n", unpack("vv", (hello(2, $ENV{BERTH_TERMINAL_TOKEN}))[0]), (hello(2, "guess"))[0]`
	n.openTerminal(protocol.TerminalRequest{Env: []string{"ASK=" + ask}}, `perl -MSocket -e "$ASK"`)
	viewer := n.viewAs(n.token())
	viewer.send(terminal.Input, "\r")
	viewer.await(terminal.Exit)
	want.Contains(t, viewer.output, "2 viewers, 1 remote; the token is not this terminal's")
}

func TestATerminalsCommandEndsAtItsTimeOutAndCanBeLeft(t *testing.T) {
	t.Parallel()
	n := startNode(t, berth.Config{})
	n.boot(protocol.BootRequest{Name: "dev"})
	result, err := n.View(n.ctx, n.openTerminal(protocol.TerminalRequest{TimeoutMs: 50}, "sleep 1000"), client.Viewer{Output: io.Discard})
	want.NoError(t, err)
	want.Equal(t, result.TimedOut, true)

	opened := n.openTerminal(protocol.TerminalRequest{}, "echo up; cat")
	ctx, detach := context.WithCancel(n.ctx)
	defer detach()
	_, err = n.View(ctx, opened, client.Viewer{Output: writerFunc(detach)})
	want.Equal(t, err, context.Canceled)
	want.Equal(t, n.openTerminal(protocol.TerminalRequest{}, "echo up; cat").Exec, opened.Exec)
	box, err := n.Box(n.ctx, "dev")
	want.NoError(t, err)
	want.Equal(t, slices.Contains(box.Execs, opened.Exec), true)
}

type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}
