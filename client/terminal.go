package client

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/terminal"
	"github.com/berthworks/berth/internal/timespan"
)

const (
	// typeAhead is how many reads of input are kept while there is no connection.
	typeAhead = 256
	// The wait before joining again doubles while connections are short, since each leaves events in the log.
	leastRejoinWait, mostRejoinWait = 100 * time.Millisecond, 5 * time.Second
)

// OpenTerminal returns a terminal that runs in a box, or else starts one. It runs whether or not anyone views it.
func (c *Client) OpenTerminal(ctx context.Context, r protocol.TerminalRequest) (protocol.Terminal, error) {
	return command[protocol.Terminal](ctx, c, protocol.OpTerminalOpen, r)
}

// Terminals lists those that run in a box, oldest first.
func (c *Client) Terminals(ctx context.Context, box string) ([]protocol.Terminal, error) {
	answer, err := query[protocol.Terminals](ctx, c, protocol.OpTerminalList, protocol.BoxRequest{Box: box})
	return answer.Terminals, err
}

// Recording opens a terminal's recording as asciicast v2. The name may also be the id of its command, or empty for the
// box's only terminal or its latest.
func (c *Client) Recording(ctx context.Context, box, name string) (io.ReadCloser, error) {
	return c.download(ctx, protocol.RouteTerminalRecording+terminalQuery(box, name))
}

func terminalQuery(box, name string) string {
	return "?" + url.Values{"box": {box}, "terminal": {name}}.Encode()
}

// Viewer is one end of a terminal. Any field but Output may be nil.
type Viewer struct {
	// Input is what is typed. Its end means nothing to the command, and a Read that is under way may outlast View.
	Input  io.Reader
	Output io.Writer
	// Size is asked at each connection, and whenever Resized says so. Without one, the terminal keeps the size that it has.
	Size    func() (cols, rows int)
	Resized <-chan struct{}
	// Lost is called when a connection has broken. The next draws the screen anew, for a terminal whose modes are as they start.
	Lost func()
}

func (v Viewer) size() (size terminal.Size) {
	if v.Size != nil {
		size.Cols, size.Rows = v.Size()
	}
	return size
}

// View shows a terminal until its command has ended, and returns the result. It connects again by itself, though keys that
// were on their way are then lost. The end of ctx detaches, and leaves the command running.
func (c *Client) View(ctx context.Context, t protocol.Terminal, viewer Viewer) (protocol.Exec, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	v := &view{Viewer: viewer, client: c, terminal: t, typed: make(chan []byte, typeAhead)}
	if viewer.Input != nil {
		go v.readInput(ctx)
	}
	for wait := leastRejoinWait; ; wait = min(2*wait, mostRejoinWait) {
		began := time.Now()
		if err := c.persist(ctx, func() error { return v.connect(ctx) }); err != nil {
			return protocol.Exec{}, err
		} else if v.failure != nil {
			return protocol.Exec{}, v.failure
		} else if v.ended {
			return c.Exec(ctx, protocol.ExecQuery{Exec: t.Exec, Wait: true})
		}
		if viewer.Lost != nil && ctx.Err() == nil {
			viewer.Lost()
		}
		if time.Since(began) > healthyAfter {
			wait = leastRejoinWait
		}
		if !timespan.Pause(ctx, wait) {
			return protocol.Exec{}, ctx.Err()
		}
	}
}

// view is a Viewer's stay, across however many connections it takes.
type view struct {
	Viewer
	client   *Client
	terminal protocol.Terminal
	typed    chan []byte
	ended    bool
	failure  error // of Output
}

func (v *view) readInput(ctx context.Context) {
	for chunk := make([]byte, inputChunk); ; {
		n, err := v.Input.Read(chunk)
		if n > 0 {
			select {
			case v.typed <- bytes.Clone(chunk[:n]):
			case <-ctx.Done():
				return
			}
		}
		if err != nil {
			return
		}
	}
}

// connect returns nil for any connection that was let in, so that the client's patience is for one outage at a time.
func (v *view) connect(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conn, err := v.client.dialTerminal(ctx, v.terminal, terminal.Greeting{Size: v.size()})
	if err != nil {
		return err
	}
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		v.send(ctx, conn)
	}()
	defer func() {
		cancel()
		<-sent
	}()
	for in, admitted := bufio.NewReader(conn), false; ; admitted = true {
		if admitted { // until then the box may be booting, and nobody answers a Ping
			_ = conn.SetReadDeadline(time.Now().Add(terminal.Silence))
		}
		frame, err := receiveFrame(in)
		switch {
		case err != nil && admitted:
			return nil // a refusal that lasts is given again at the next connection
		case err != nil:
			return err
		case frame.Type == terminal.Output:
			_ = conn.SetReadDeadline(time.Time{})
			_, v.failure = v.Output.Write(frame.Payload)
		}
		if v.ended = frame.Type == terminal.Exit; v.ended || v.failure != nil {
			return nil
		}
	}
}

// send leaves it to the receiving side to notice a broken connection.
func (v *view) send(ctx context.Context, conn io.Writer) {
	pings := time.NewTicker(terminal.PingEvery)
	defer pings.Stop()
	for err := error(nil); err == nil; {
		select {
		case keys := <-v.typed:
			err = terminal.Write(conn, terminal.Frame{Type: terminal.Input, Payload: keys})
		case <-v.Resized:
			if frame, unfit := v.size().Frame(); unfit == nil {
				err = terminal.Write(conn, frame)
			}
		case <-pings.C:
			err = terminal.Write(conn, terminal.Frame{Type: terminal.Ping})
		case <-ctx.Done():
			return
		}
	}
}

// dialTerminal returns a connection that has said Hello, and that the end of ctx closes.
func (c *Client) dialTerminal(ctx context.Context, t protocol.Terminal, greeting terminal.Greeting) (net.Conn, error) {
	hello, err := greeting.Frame()
	if err != nil {
		return nil, protocol.Errorf(protocol.CodeInvalidRequest, "use a smaller window", "%v", err)
	}
	dialing, cancel := context.WithTimeout(ctx, terminal.Silence)
	defer cancel()
	socket, err := c.dialSocket(dialing, protocol.RouteTerminalStream+terminalQuery(t.Box, t.Exec))
	if err != nil && protocol.CodeOf(err) == "" && dialing.Err() != nil {
		return nil, silenceError{err}
	} else if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = socket.CloseNow() })
	conn := websocket.NetConn(ctx, socket, websocket.MessageBinary)
	if err := terminal.Write(conn, hello); err != nil {
		return nil, streamError{err}
	}
	return conn, nil
}

// receiveFrame turns an Error back into the protocol.Error whose text it has.
func receiveFrame(in io.Reader) (terminal.Frame, error) {
	frame, err := terminal.Read(in)
	if err != nil {
		return frame, streamError{err}
	} else if frame.Type != terminal.Error {
		return frame, nil
	}
	code, text, _ := strings.Cut(string(frame.Payload), ": ")
	end := strings.LastIndex(text, "; ")
	if end < 0 {
		return frame, streamError{errors.New(terminal.Printable(frame.Payload))}
	}
	return frame, protocol.Errorf(protocol.Code(code), text[end+2:], "%s", text[:end])
}

// RestartTerminal ends a terminal's command and all its descendants, and starts it again for every viewer. It is not
// tried again once the request may have arrived.
func (c *Client) RestartTerminal(ctx context.Context, t protocol.Terminal) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var conn net.Conn
	err := c.persist(ctx, func() (err error) {
		conn, err = c.dialTerminal(ctx, t, terminal.Greeting{Flags: terminal.ControlOnly})
		return err
	})
	if err != nil {
		return err
	}
	err = terminal.Write(conn, terminal.Frame{Type: terminal.Restart})
	go (&view{}).send(ctx, conn)
	for frame := (terminal.Frame{}); err == nil; frame, err = receiveFrame(conn) {
		switch frame.Type {
		case terminal.Restarting:
			return nil
		case terminal.Exit:
			return protocol.Errorf(protocol.CodeTerminalRefused, "start a new one with `berth term`", "the command of terminal %s has ended", t.Name)
		}
	}
	return c.explain(err)
}
