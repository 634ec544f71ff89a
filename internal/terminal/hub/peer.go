package hub

import (
	"bufio"
	"bytes"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/berthworks/berth/internal/terminal"
)

const (
	// A viewer is behind with this much waiting for it, and is dropped with more than maxBacklog.
	behind     = 256 << 10
	maxBacklog = 4 << 20
	// frameWeight is what a waiting frame counts besides its payload, which bounds their number.
	frameWeight = 64
	// batchSize is how much output goes into one frame.
	batchSize = 64 << 10
	// maxControls bounds the control connections, and likewise those from inside the box that have yet to say Hello.
	maxControls = 32
)

// Conn is a connection to a viewer.
type Conn interface {
	io.ReadWriteCloser
	SetReadDeadline(t time.Time) error
	SetWriteDeadline(t time.Time) error
}

// peer is a viewer or a control connection. The hub's lock guards it.
type peer struct {
	conn          Conn
	remote, views bool
	size          terminal.Size
	queue         []terminal.Frame
	backlog       int
	queued        chan struct{}
	lags          bool // the program no longer waits for it
	ending        bool // its last frame is in the queue
}

// Serve speaks the protocol on a connection until that ends, and closes it. A remote one has been let in by the server.
func (h *Hub) Serve(conn Conn, remote bool) {
	defer conn.Close()
	in := bufio.NewReader(conn)
	p := &peer{conn: conn, remote: remote, queued: make(chan struct{}, 1)}
	greeting, err := h.greet(p, in)
	if err == nil && greeting.Flags&terminal.QueryOnly != 0 {
		h.mu.Lock()
		status := h.audience().Frame()
		h.mu.Unlock()
		_ = terminal.Write(conn, status)
		return
	}
	if err == nil {
		p.views, p.size = greeting.Flags == 0, greeting.Size
		err = h.admit(p)
	}
	if err != nil {
		_ = terminal.Write(conn, terminal.ErrorFrame(err.Error()))
		return
	}
	go func() {
		err := h.listen(p, in)
		h.mu.Lock()
		defer h.mu.Unlock()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = fmt.Errorf("nothing came from this viewer for %v", terminal.Silence)
		}
		p.drop(err.Error())
	}()
	h.deliver(p)
	h.dismiss(p)
}

func (h *Hub) greet(p *peer, in io.Reader) (terminal.Greeting, error) {
	if !p.remote {
		defer h.countWaiting(-1)
		if h.countWaiting(+1) > maxControls {
			return terminal.Greeting{}, errors.New("too many connections have yet to say Hello")
		}
	}
	_ = p.conn.SetReadDeadline(time.Now().Add(terminal.HelloWait))
	greeting, err := terminal.ReadGreeting(in)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("no Hello came within %v", terminal.HelloWait)
	case err == nil && !p.remote && subtle.ConstantTimeCompare([]byte(greeting.Token), []byte(h.token)) != 1:
		err = errors.New("the token is not this terminal's")
	}
	return greeting, err
}

func (h *Hub) countWaiting(change int) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.waiting += change
	return h.waiting
}

func (h *Hub) admit(p *peer) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	alike := 0
	for _, other := range h.peers {
		if other.views == p.views {
			alike++
		}
	}
	if p.views && alike >= terminal.MaxViewers {
		return fmt.Errorf("the terminal already has %d viewers, the most allowed", alike)
	} else if !p.views && alike >= maxControls {
		return fmt.Errorf("the terminal already has %d control connections, the most allowed", alike)
	}
	if h.peers = append(h.peers, p); p.views {
		h.resize()
		h.broadcast(h.audience().Frame())
		h.catchUp(p)
	} else {
		p.send(h.audience().Frame())
	}
	if h.exit != nil {
		p.finish(*h.exit)
	}
	return nil
}

// catchUp gives the first viewer all that the program has written, as if it had been there, and any other the screen.
func (h *Hub) catchUp(p *peer) {
	if h.exit != nil && !h.viewed {
		return // the box may be gone before it has been sent, and the server has the captured output
	}
	picture := h.opening
	if h.fresh {
		h.unanswered = h.unanswered[:0]
	} else {
		picture = h.screen.Draw()
	}
	h.fresh, h.opening, h.viewed = false, nil, true
	for piece := range slices.Chunk(picture, batchSize) {
		p.enqueue(terminal.Frame{Type: terminal.Output, Payload: piece})
	}
}

func (h *Hub) dismiss(p *peer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p.ending, p.queue = true, nil
	if h.peers = slices.DeleteFunc(h.peers, func(other *peer) bool { return other == p }); p.views {
		h.broadcast(h.audience().Frame())
		h.resizeSoon()
	}
	signal(h.drained)
}

func (h *Hub) listen(p *peer, in io.Reader) error {
	for {
		// The server times a remote one. Here, a pause of the box would pass for its silence.
		var deadline time.Time
		if !p.remote {
			deadline = time.Now().Add(terminal.Silence)
		}
		_ = p.conn.SetReadDeadline(deadline)
		frame, err := terminal.ReadFromViewer(in)
		if err != nil {
			return err
		}
		switch frame.Type {
		case terminal.Input:
			h.typeIn(p, frame.Payload)
		case terminal.Resize:
			size, _ := terminal.ParseSize(frame.Payload) // ReadFromViewer has checked it
			h.mu.Lock()
			p.size = size
			h.activate(p)
			h.resizeSoon()
			h.mu.Unlock()
		case terminal.Restart:
			h.program.Restart()
		case terminal.Ping:
			h.tellStatus(p)
		}
	}
}

func (h *Hub) tellStatus(p *peer) (there bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p.send(h.audience().Frame())
	return !p.ending
}

func (h *Hub) typeIn(p *peer, input []byte) {
	h.mu.Lock()
	if leader := h.leader(); p.views && leader != nil && leader != p {
		if isReport(input) {
			input = nil // every viewer's terminal answers a question, and the program expects one answer
		} else {
			h.activate(p)
			h.resizeSoon()
		}
	}
	h.mu.Unlock()
	for len(input) > 0 {
		n, err := h.program.Type(input, terminal.PingEvery)
		// Its pings are not being read meanwhile.
		if input = input[n:]; err != nil || len(input) > 0 && !h.tellStatus(p) {
			return
		}
	}
}

// isReport tells what a terminal says by itself from what a person types.
func isReport(input []byte) bool {
	if len(input) < 3 || input[0] != 0x1b {
		return false
	}
	last := input[len(input)-1:]
	return input[1] == ']' || input[1] == 'P' || input[1] == '[' && (input[2] == '?' || bytes.ContainsAny(last, "RcntO"))
}

// deliver writes a peer's queue until its last frame, or until the connection fails.
func (h *Hub) deliver(p *peer) {
	var encoded, output []byte
	for range p.queued {
		for {
			h.mu.Lock()
			var frame terminal.Frame
			frame, output = p.next(output)
			done := p.ending && len(p.queue) == 0
			if p.backlog < behind {
				signal(h.drained)
			}
			h.mu.Unlock()
			if frame.Type == 0 {
				break
			}
			encoded = frame.Append(encoded[:0])
			if _, err := p.conn.Write(encoded); err != nil || done {
				return
			}
		}
	}
}

// next takes a frame off the queue, or returns the zero one. Pieces of output are joined, in the buffer.
func (p *peer) next(buffer []byte) (frame terminal.Frame, _ []byte) {
	buffer = buffer[:0]
	for len(p.queue) > 0 && (frame.Type == 0 || frame.Type == terminal.Output && p.queue[0].Type == terminal.Output && len(buffer) < batchSize) {
		buffer = append(buffer, p.queue[0].Payload...)
		frame = terminal.Frame{Type: p.queue[0].Type, Payload: buffer}
		p.backlog -= len(p.queue[0].Payload) + frameWeight
		p.queue[0], p.queue = terminal.Frame{}, p.queue[1:]
	}
	p.lags = p.lags && frame.Type != 0
	return frame, buffer
}

func (p *peer) send(frame terminal.Frame) {
	if p.backlog > maxBacklog {
		p.drop("this viewer fell too far behind the output")
	}
	p.enqueue(frame)
}

func (p *peer) enqueue(frame terminal.Frame) {
	if !p.ending {
		p.queue, p.backlog = append(p.queue, frame), p.backlog+len(frame.Payload)+frameWeight
		signal(p.queued)
	}
}

func (p *peer) finish(last terminal.Frame) {
	if p.enqueue(last); !p.ending {
		p.ending = true
		_ = p.conn.SetWriteDeadline(time.Now().Add(terminal.Silence))
	}
}

func (p *peer) drop(reason string) {
	if !p.ending {
		p.queue, p.backlog = nil, 0
		p.finish(terminal.ErrorFrame(reason))
		p.lags = true
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
