// Package hub shares one program's terminal among its viewers. It is the host's end of the frame protocol.
package hub

import (
	"bytes"
	"slices"
	"sync"
	"time"

	"github.com/berthworks/berth/internal/terminal"
	"github.com/berthworks/berth/internal/terminal/screen"
)

const (
	// resizeDelay is how long a size must stand before the program hears of it.
	resizeDelay = 50 * time.Millisecond
	// firstViewerWait is how long a new program's questions are left for its first viewer's terminal to answer.
	firstViewerWait = time.Second
	// maxOpening bounds the output that is kept for the first viewer.
	maxOpening = 1 << 20
	// maxAnswers bounds what is kept for a program that asks and does not listen.
	maxAnswers = 4096
	// pace is how long the program is held back for viewers who are all behind, before they are left to their fate.
	pace = time.Second
	// Once the program has ended, the fastest viewer has lastWait to take the rest, and the others stragglerWait more.
	lastWait, stragglerWait = 5 * time.Second, 100 * time.Millisecond
)

// Program is what runs in a terminal.
type Program interface {
	// Type gives it as much input as it takes within the wait. Only a program that has ended gives an error.
	Type(input []byte, wait time.Duration) (int, error)
	Resize(size terminal.Size)
	// Restart asks for a new start, and does not wait for it.
	Restart()
}

// Hub is one terminal. Output, Restarting and End are for one goroutine.
type Hub struct {
	program Program
	token   string
	started time.Time
	drained chan struct{} // a viewer has caught up or left

	mu       sync.Mutex
	screen   *screen.Screen
	size     terminal.Size
	resizing *time.Timer
	peers    []*peer // the most recently active last
	waiting  int     // connections from inside the box that have not been admitted
	recorder *terminal.Recorder
	exit     *terminal.Frame
	viewed   bool
	// opening is all the output so far, for as long as fresh says that a first viewer may get it as it was written.
	opening    []byte
	fresh      bool
	unanswered []byte
}

// New returns the hub of a program that starts in that size. The token admits connections from inside the box.
func New(program Program, size terminal.Size, token string, record bool) *Hub {
	h := &Hub{program: program, token: token, started: time.Now(), drained: make(chan struct{}, 1), size: bounded(size), fresh: true}
	h.screen = screen.New(h.size.Cols, h.size.Rows)
	if record {
		h.recorder = &terminal.Recorder{}
	}
	program.Resize(h.size)
	return h
}

// bounded leaves the rest of a larger window unused.
func bounded(size terminal.Size) terminal.Size {
	return terminal.Size{Cols: min(size.Cols, screen.MaxCols), Rows: min(size.Rows, screen.MaxRows)}
}

// Output shows what the program has written. It goes at the speed of the fastest viewer, so that one who keeps up misses nothing.
func (h *Hub) Output(output []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.show(output)
	if !h.await(pace, h.hasRoom) {
		for _, p := range h.peers {
			p.lags = p.views
		}
	}
}

func (h *Hub) show(output []byte) {
	frame := terminal.Frame{Type: terminal.Output, Payload: bytes.Clone(output)}
	h.record(frame)
	h.broadcast(frame)
	if h.fresh = h.fresh && len(h.opening)+len(output) <= maxOpening; h.fresh {
		h.opening = append(h.opening, output...)
	} else {
		h.opening = nil
	}
	if answers := h.screen.Feed(output); len(answers) > 0 && h.audience().Viewers == 0 && len(h.unanswered) < maxAnswers {
		if h.unanswered == nil {
			time.AfterFunc(h.answerDelay(), h.answer)
		}
		h.unanswered = append(h.unanswered, answers...)
	}
}

func (h *Hub) answerDelay() time.Duration {
	if h.fresh {
		return firstViewerWait - time.Since(h.started)
	}
	return 0
}

// answer stands in for a viewer's terminal while there is none.
func (h *Hub) answer() {
	h.mu.Lock()
	answers := h.unanswered
	h.fresh, h.opening = false, nil
	h.mu.Unlock()
	_, _ = h.program.Type(answers, pace)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.unanswered = h.unanswered[min(len(answers), len(h.unanswered)):]; len(h.unanswered) > 0 {
		time.AfterFunc(0, h.answer)
	} else {
		h.unanswered = nil
	}
}

func (h *Hub) hasRoom() bool {
	waitedFor := false
	for _, p := range h.peers {
		if p.views && !p.lags {
			if waitedFor = true; p.backlog < behind {
				return true
			}
		}
	}
	return !waitedFor
}

// await lets go of the lock until done agrees or the time is up.
func (h *Hub) await(limit time.Duration, done func() bool) bool {
	if done() {
		return true
	}
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for late := false; !done(); {
		if late {
			return false
		}
		h.mu.Unlock()
		select {
		case <-h.drained:
		case <-timer.C:
			late = true
		}
		h.mu.Lock()
	}
	return true
}

// Restarting says that the program has been ended, and is about to start again on a clean screen.
func (h *Hub) Restarting() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.broadcast(terminal.Frame{Type: terminal.Restarting})
	h.show(h.screen.Undo())
}

// End tells the program's exit status, and returns once the viewers who keep up have had all its output.
func (h *Hub) End(status int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.exit = new(terminal.ExitFrame(status))
	for _, p := range h.peers {
		p.finish(*h.exit)
	}
	awaited := func() int {
		return len(slices.DeleteFunc(slices.Clone(h.peers), func(p *peer) bool { return !p.remote || !p.views || p.lags }))
	}
	all := awaited()
	h.await(lastWait, func() bool { return all == 0 || awaited() < all })
	h.await(stragglerWait, func() bool { return awaited() == 0 })
}

// Recording returns what has been recorded so far.
func (h *Hub) Recording() []byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.recorder == nil {
		return nil
	}
	return h.recorder.Bytes()
}

func (h *Hub) record(frame terminal.Frame) {
	if h.recorder != nil {
		h.recorder.Add(time.Since(h.started), frame)
	}
}

func (h *Hub) broadcast(frame terminal.Frame) {
	for _, p := range h.peers {
		if p.views || frame.Type != terminal.Output {
			p.send(frame)
		}
	}
}

func (h *Hub) audience() (a terminal.Audience) {
	for _, p := range h.peers {
		if p.views && !p.ending {
			if a.Viewers++; p.remote {
				a.Remote++
			}
		}
	}
	return a
}

// leader returns the most recently active of the viewers that have a window, or nil.
func (h *Hub) leader() *peer {
	for _, p := range slices.Backward(h.peers) {
		if p.views && !p.ending && p.size.Known() {
			return p
		}
	}
	return nil
}

func (h *Hub) activate(p *peer) {
	if i := slices.Index(h.peers, p); i >= 0 {
		h.peers = append(slices.Delete(h.peers, i, i+1), p)
	}
}

func (h *Hub) resizeSoon() {
	if h.resizing != nil {
		h.resizing.Reset(resizeDelay)
		return
	}
	h.resizing = time.AfterFunc(resizeDelay, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.resize()
	})
}

func (h *Hub) resize() {
	leader := h.leader()
	if leader == nil || bounded(leader.size) == h.size || h.exit != nil {
		return
	}
	h.size, h.fresh = bounded(leader.size), false
	h.screen.Resize(h.size.Cols, h.size.Rows)
	h.program.Resize(h.size)
	frame, _ := h.size.Frame() // it is bounded
	h.record(frame)
}
