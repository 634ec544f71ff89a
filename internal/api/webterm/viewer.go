package webterm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/go-json-experiment/json"

	"github.com/berthworks/berth/internal/terminal"
	"github.com/berthworks/berth/internal/terminal/screen"
)

const (
	// maxUndrawn is how many pictures may be on their way. More than one spares an echo the wait for a round trip.
	maxUndrawn = 3
	// pictureGap is the least time between two pictures.
	pictureGap = 15 * time.Millisecond
	// maxQueued is how many messages may wait for a program that does not read.
	maxQueued = 128
)

// picture is what has changed since the one before. One comes at least with each Ping, so the page can tell a dead link.
type picture struct {
	State   screen.State         `json:"state"`
	Viewers int                  `json:"viewers"`
	Rows    map[int][]screen.Run `json:"rows"`
	// Scrolled is added to the scrollback, or with Broken replaces it.
	Scrolled [][]screen.Run `json:"scrolled"`
	Broken   bool           `json:"broken"`
}

// viewer is the client of service.ViewTerminal, which reads the page's frames from it and writes the terminal's to it.
type viewer struct {
	socket *websocket.Conn
	queued chan terminal.Frame
	unread bytes.Buffer
	cutOff chan struct{}
	cut    func()

	changed, undrawn chan struct{}
	sent             [][]screen.Run

	mu      sync.Mutex
	screen  *screen.Screen
	viewers int
	exit    *int
}

func newViewer(socket *websocket.Conn, window size) *viewer {
	v := &viewer{
		socket: socket, queued: make(chan terminal.Frame, maxQueued), cutOff: make(chan struct{}),
		changed: make(chan struct{}, 1), undrawn: make(chan struct{}, maxUndrawn), screen: screen.New(window.Cols, window.Rows),
	}
	v.cut = sync.OnceFunc(func() { close(v.cutOff) })
	v.screen.KeepScrolled()
	_ = terminal.Greeting{Size: terminal.Size(window)}.Send(&v.unread) // the size has been checked
	return v
}

// run returns once view has, and the page has been sent the last picture. The socket is used until open ends.
func (v *viewer) run(ctx, open context.Context, view func(context.Context, *viewer) error) (exit *int, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() { cancel(v.listen(open)) }()
	go func() { cancel(v.ping(ctx, open)) }()
	painted := make(chan struct{})
	go func() {
		defer close(painted)
		cancel(v.paint(ctx, open))
	}()
	err = view(ctx, v)
	cancel(err)
	v.cut()
	defer time.AfterFunc(partingWait, func() { _ = v.socket.CloseNow() }).Stop()
	<-painted
	v.mu.Lock()
	exit = v.exit
	v.mu.Unlock()
	if exit != nil {
		err = send(open, v.socket, v.nextPicture())
	}
	return exit, cmp.Or(err, context.Cause(open))
}

func (v *viewer) Read(p []byte) (int, error) {
	if v.unread.Len() == 0 {
		select {
		case frame := <-v.queued:
			v.unread.Write(frame.Append(nil))
		case <-v.cutOff:
			return 0, io.EOF
		}
	}
	return v.unread.Read(p)
}

// Write takes one whole frame, and never waits for the page. An Error is left to run, which gets it with its code.
func (v *viewer) Write(p []byte) (int, error) {
	frame, err := terminal.Read(bytes.NewReader(p))
	if err != nil {
		return 0, err
	}
	v.change(func() {
		switch frame.Type {
		case terminal.Output:
			if answers := v.screen.Feed(frame.Payload); len(answers) > 0 && len(answers) <= maxMessage {
				v.offer(terminal.Frame{Type: terminal.Input, Payload: answers})
			}
		case terminal.Status:
			audience, _ := terminal.ParseAudience(frame.Payload) // the service has checked it
			v.viewers = audience.Viewers
		case terminal.Exit:
			v.exit = new(int(int32(binary.LittleEndian.Uint32(frame.Payload))))
		default:
		}
	})
	return len(p), nil
}

func (v *viewer) change(do func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	do()
	select {
	case v.changed <- struct{}{}:
	default:
	}
}

// offer drops a frame that a program is too far behind to get.
func (v *viewer) offer(frame terminal.Frame) {
	select {
	case v.queued <- frame:
	default:
	}
}

// listen goes on after the view has ended, since the socket's close has to be read.
func (v *viewer) listen(open context.Context) error {
	for {
		kind, message, err := v.socket.Read(open)
		if err != nil {
			return err
		}
		frame := terminal.Frame{Type: terminal.Input, Payload: message}
		if kind == websocket.MessageText {
			window, err := v.takeNote(message)
			if err != nil {
				return err
			} else if window == nil {
				continue
			}
			v.change(func() { v.screen.Resize(window.Cols, window.Rows) })
			frame, _ = terminal.Size(*window).Frame() // it has been checked
		}
		select {
		case v.queued <- frame:
		case <-v.cutOff:
		}
	}
}

func (v *viewer) takeNote(message []byte) (window *size, err error) {
	var n note
	if json.Unmarshal(message, &n) != nil {
		return nil, errMalformed()
	}
	if n.Drawn {
		select {
		case <-v.undrawn:
		default:
		}
	}
	if n.Size != nil {
		err = n.Size.check()
	}
	return n.Size, err
}

// ping vouches for the page while its browser answers. The page could not do it, as a hidden tab's timers hardly run.
func (v *viewer) ping(ctx, open context.Context) error {
	for ticks := time.Tick(terminal.PingEvery); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
		patience, cancel := context.WithTimeout(open, terminal.Silence)
		err := v.socket.Ping(patience)
		if cancel(); err != nil {
			return err
		}
		v.change(func() { v.offer(terminal.Frame{Type: terminal.Ping}) })
	}
}

func (v *viewer) paint(ctx, open context.Context) error {
	for {
		select {
		case v.undrawn <- struct{}{}:
		case <-ctx.Done():
			return nil
		}
		select {
		case <-v.changed:
		case <-ctx.Done():
			return nil
		}
		gap := time.After(pictureGap)
		if err := send(open, v.socket, v.nextPicture()); err != nil {
			return err
		}
		<-gap
	}
}

func (v *viewer) nextPicture() picture {
	v.mu.Lock()
	defer v.mu.Unlock()
	p := picture{State: v.screen.State(), Viewers: v.viewers, Rows: map[int][]screen.Run{}}
	p.Scrolled, p.Broken = v.screen.TakeScrolled()
	rows := make([][]screen.Run, p.State.Rows)
	for y := range rows {
		if rows[y] = v.screen.Row(y); y >= len(v.sent) || !slices.Equal(rows[y], v.sent[y]) {
			p.Rows[y] = rows[y]
		}
	}
	v.sent = rows
	return p
}
