package webterm_test

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/terminal/screen"
	"github.com/berthworks/berth/internal/testnode"
	"github.com/berthworks/berth/internal/want"
)

func TestMain(m *testing.M) {
	berth.Init()
	os.Exit(m.Run())
}

const route = "/console/terminal"

// page stands where a browser would.
type page struct {
	*testnode.Node
	t        *testing.T
	socket   *websocket.Conn
	rows     map[int][]screen.Run
	pictures int
}

type message struct {
	Rows     map[int][]screen.Run
	Scrolled [][]screen.Run
	Exit     *int
	Error    *protocol.Error
}

func dial(t *testing.T, n *testnode.Node, first string) *page {
	t.Helper()
	socket, _, err := websocket.Dial(n.Ctx, n.Server.URL()+route, nil) //nolint:bodyclose // the library does
	want.NoError(t, err)
	t.Cleanup(func() { _ = socket.CloseNow() })
	socket.SetReadLimit(1 << 20)
	p := &page{Node: n, t: t, socket: socket, rows: map[int][]screen.Run{}}
	p.send(websocket.MessageText, first)
	return p
}

func hello(token, terminal string, cols int) string {
	text, _ := json.Marshal(map[string]any{"token": token, "box": "dev", "terminal": terminal, "size": map[string]int{"cols": cols, "rows": 10}})
	return string(text)
}

func (p *page) send(kind websocket.MessageType, text string) {
	p.t.Helper()
	want.NoError(p.t, p.socket.Write(p.Ctx, kind, []byte(text)))
}

func (p *page) next() (m message) {
	p.t.Helper()
	want.NoError(p.t, wsjson.Read(p.Ctx, p.socket, &m))
	for y, runs := range m.Rows {
		p.rows[y] = runs
	}
	if len(m.Scrolled) > 1000 {
		p.t.Errorf("a picture has %d lines of scrollback", len(m.Scrolled))
	}
	p.pictures++
	return m
}

func (p *page) text() (text string) {
	for y := range len(p.rows) {
		for _, run := range p.rows[y] {
			text += run.Text
		}
		text += "\n"
	}
	return text
}

func (p *page) await(text string) {
	p.t.Helper()
	for !strings.Contains(p.text(), text) {
		p.next()
		p.send(websocket.MessageText, `{"drawn": true}`)
	}
}

// end reads to the last message, and never says that it has drawn anything.
func (p *page) end() message {
	p.t.Helper()
	for {
		if m := p.next(); m.Exit != nil || m.Error != nil {
			return m
		}
	}
}

func TestAPageViewsATerminal(t *testing.T) {
	n := testnode.Start(t, berth.Config{})
	n.Box(protocol.BootRequest{Name: "dev"})
	admin := n.Token("boss", events.RoleAdmin)
	open := func(t *testing.T, script string) string {
		terminal, err := n.OpenTerminal(n.Ctx, protocol.TerminalRequest{Box: "dev", New: true, Args: []string{"sh", "-c", script}})
		want.NoError(t, err)
		return terminal.Exec
	}

	t.Run("a page that draws nothing gets few pictures of a flood, and its end", func(t *testing.T) {
		p := dial(t, n, hello(admin, open(t, "echo ready; read go; seq 100000; exit 3"), 40))
		p.await("ready")
		p.pictures = 0
		p.send(websocket.MessageBinary, "\r")
		want.Equal(t, p.end(), message{Exit: new(3)})
		want.Contains(t, p.text(), "99999\n100000\n")
		if p.pictures > 5 {
			t.Errorf("%d messages came, where three pictures may be undrawn and two end it", p.pictures)
		}
	})

	t.Run("a program's question is answered", func(t *testing.T) {
		p := dial(t, n, hello(admin, open(t, `stty -icanon -echo; echo ready; read go; printf 'ab\033[6n'; head -c 6 | tail -c 4; read stay`), 40))
		p.await("ready")
		p.send(websocket.MessageBinary, "\r")
		p.await("ab2;3R")
	})

	waiting := open(t, "echo ready; read stay")
	t.Run("refusals have their codes", func(t *testing.T) {
		for first, code := range map[string]protocol.Code{
			"nonsense":                  protocol.CodeInvalidRequest,
			hello(admin, waiting, 1001): protocol.CodeInvalidRequest,
			hello("", waiting, 40):      protocol.CodeUnauthenticated,
			hello("wrong", waiting, 40): protocol.CodeUnauthenticated,
			hello(admin, "none", 40):    protocol.CodeExecNotFound,
			hello(n.Token("audit", events.RoleAuditor), waiting, 40):   protocol.CodeForbidden,
			hello(n.Token("stranger", events.RoleMember), waiting, 40): protocol.CodeBoxNotFound,
		} {
			p := dial(t, n, first)
			want.Code(t, p.end().Error, code)
			want.Equal(t, p.text(), "")
		}
		p := dial(t, n, hello(admin, waiting, 40))
		p.await("ready")
		p.send(websocket.MessageText, `{"size": {"cols": -1, "rows": 5}}`)
		want.Code(t, p.end().Error, protocol.CodeInvalidRequest)
	})

	t.Run("a page of another origin is refused", func(t *testing.T) {
		_, answer, _ := websocket.Dial(n.Ctx, n.Server.URL()+route, &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {"http://elsewhere.invalid"}}}) //nolint:bodyclose // the library does
		want.Equal(t, answer.StatusCode, http.StatusForbidden)
	})

	t.Run("a viewer is cut off with their token", func(t *testing.T) {
		p := dial(t, n, hello(n.Token("leaver", events.RoleAdmin), waiting, 40))
		p.await("ready")
		_, err := n.RevokeToken(n.Ctx, "leaver")
		want.NoError(t, err)
		want.Code(t, p.end().Error, protocol.CodeUnauthenticated)
	})
}
