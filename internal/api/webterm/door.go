// Package webterm lets a web page view a terminal without an emulator of its own. It joins as an ordinary viewer, follows the
// output on a screen, and sends the page the rows that have changed. However fast the output or slow the page, a connection
// holds one screen and a bounded scrollback.
//
// The page's first message is a hello. After it a binary message is keys, and a text message is a note.
package webterm

import (
	"context"
	"net/http"
	"time"

	"github.com/coder/websocket"
	"github.com/go-json-experiment/json"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/terminal"
	"github.com/berthworks/berth/internal/terminal/screen"
)

const (
	maxMessage = 16 << 10
	// maxStrangers is how many connections may be waiting to say whose they are.
	maxStrangers = 256
	// partingWait is how long a page has to take the last picture, and how the connection ended.
	partingWait = 10 * time.Second
)

type size struct {
	Cols int `json:"cols"`
	Rows int `json:"rows"`
}

// hello has the token, since a page cannot give a WebSocket a header and a URL ends up in logs.
type hello struct {
	Token    string `json:"token"`
	Box      string `json:"box"`
	Terminal string `json:"terminal"`
	Size     size   `json:"size"`
}

// note is a new size, or says that one more picture has been drawn.
type note struct {
	Size  *size `json:"size"`
	Drawn bool  `json:"drawn"`
}

// ending is the last message. A connection that closes without one was lost.
type ending struct {
	Exit  *int            `json:"exit,omitzero"`
	Error *protocol.Error `json:"error,omitzero"`
}

type door struct {
	service   *service.Service
	strangers chan struct{}
}

// New returns the handler of the WebSocket. It refuses pages of another origin.
func New(s *service.Service) http.Handler {
	return &door{service: s, strangers: make(chan struct{}, maxStrangers)}
}

func (d *door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return // Accept has answered
	}
	defer socket.CloseNow() //nolint:errcheck // it may be closed already
	socket.SetReadLimit(maxMessage)
	// The end of a context closes the socket, so that of the session must not be the one for reads and writes.
	open, cut := context.WithCancel(r.Context())
	defer cut()

	var end ending
	if end.Exit, err = d.serve(r.Context(), open, socket); end.Exit == nil {
		if protocol.CodeOf(err) == "" {
			return // the page has left, or will connect again
		}
		end.Error = service.Coded(err)
	}
	defer time.AfterFunc(partingWait, cut).Stop()
	if send(open, socket, end) == nil {
		_ = socket.Close(websocket.StatusNormalClosure, "")
	}
}

func (d *door) serve(ctx, open context.Context, socket *websocket.Conn) (exit *int, err error) {
	greeting, err := d.greet(ctx, socket)
	if err != nil {
		return nil, err
	}
	session, err := d.service.SignIn(ctx, greeting.Token)
	if err != nil {
		return nil, err
	}
	caller := service.Caller{Session: session}
	err = d.service.Serve(ctx, caller, "terminal.stream", service.Members, func(ctx context.Context) error {
		id, err := d.service.FindTerminal(ctx, caller, greeting.Box, greeting.Terminal)
		if err != nil {
			return err
		}
		exit, err = newViewer(socket, greeting.Size).run(ctx, open, func(ctx context.Context, v *viewer) error {
			return d.service.ViewTerminal(ctx, caller, id, v, v.cut)
		})
		return err
	})
	return exit, err
}

func (d *door) greet(ctx context.Context, socket *websocket.Conn) (greeting hello, err error) {
	select {
	case d.strangers <- struct{}{}:
		defer func() { <-d.strangers }()
	default:
		return greeting, protocol.Errorf(protocol.CodeOverloaded, "try again", "%d connections have yet to give a token", maxStrangers)
	}
	ctx, cancel := context.WithTimeout(ctx, terminal.HelloWait)
	defer cancel()
	_, message, err := socket.Read(ctx)
	if err != nil {
		return greeting, err
	}
	if json.Unmarshal(message, &greeting) != nil {
		return greeting, errMalformed()
	}
	return greeting, greeting.Size.check()
}

func (s size) check() error {
	if s.Cols < 1 || s.Cols > screen.MaxCols || s.Rows < 1 || s.Rows > screen.MaxRows {
		return protocol.Errorf(protocol.CodeInvalidRequest, "use another size of window", "a terminal has 1 to %d columns and 1 to %d rows", screen.MaxCols, screen.MaxRows)
	}
	return nil
}

func errMalformed() error {
	return protocol.Errorf(protocol.CodeInvalidRequest, "load the page again", "that is no message of the console's terminal")
}

func send(ctx context.Context, socket *websocket.Conn, message any) error {
	encoded, err := service.Encode(message)
	if err != nil {
		return err
	}
	return socket.Write(ctx, websocket.MessageText, encoded)
}
