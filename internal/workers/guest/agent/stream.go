//go:build linux || windows

package agent

import (
	"context"
	"os"
	"sync"

	"github.com/berthworks/berth/events/protocol"
)

// serveStream sends output and takes input until the connection ends or another takes its place.
func (e *exec) serveStream(c *call) {
	<-e.launched
	if !e.adoptStream(c.conn) {
		return
	}
	c.finish(nil)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	var writing sync.Mutex
	var encoded []byte
	send := func(frame protocol.Frame) error {
		writing.Lock()
		defer writing.Unlock()
		encoded = frame.Append(encoded[:0])
		_, err := c.conn.Write(encoded)
		return err
	}
	go func() { _ = e.frames.SendTo(ctx, send) }()
	ackDue := make(chan struct{}, 1)
	e.stdin.notify(ackDue)
	go func() {
		for {
			select {
			case <-ackDue:
				_ = send(protocol.Frame{Kind: protocol.FrameAck, Seq: e.stdin.lastConsumed()})
			case <-ctx.Done():
				return
			}
		}
	}()

	// This loop never waits for the command, or input that it does not read would hold up the acknowledgements of its output.
	for {
		frame, err := protocol.ReadFrame(c.in)
		switch {
		case err != nil:
			return
		case frame.Kind == protocol.FrameAck:
			e.frames.Ack(frame.Seq)
		case frame.Kind != protocol.FrameStdin && frame.Kind != protocol.FrameStdinEnd, !e.stdin.take(frame):
			return
		}
	}
}

func (e *exec) adoptStream(conn *connection) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	_ = e.stream.Close()
	e.stream = conn
	return !e.released
}

// input is the receiving half of a stream. A frame is acknowledged once the command has it, or will never read it.
type input struct {
	mu       sync.Mutex
	pipe     *os.File // nil if the command takes no streamed input
	queue    []protocol.Frame
	weight   int
	consumed uint64
	ackDue   chan<- struct{}
}

func (in *input) connect(pipe *os.File) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.pipe = pipe
}

// notify names the channel that is told whenever an acknowledgement is due.
func (in *input) notify(ackDue chan<- struct{}) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.ackDue = ackDue
}

func (in *input) lastConsumed() uint64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.consumed
}

// take queues a frame. It refuses one that leaves a gap or overruns the window.
func (in *input) take(frame protocol.Frame) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	next := in.consumed + uint64(len(in.queue)) + 1
	if frame.Seq < next {
		in.acknowledge()
		return true
	}
	if frame.Seq > next || in.weight+frame.Weight() > protocol.StreamWindow {
		return false
	}
	in.queue = append(in.queue, frame)
	in.weight += frame.Weight()
	if len(in.queue) == 1 {
		go in.feed()
	}
	return true
}

// feed runs while the queue holds frames.
func (in *input) feed() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for len(in.queue) > 0 {
		frame, pipe := in.queue[0], in.pipe
		in.mu.Unlock()
		if frame.Kind == protocol.FrameStdinEnd {
			_ = pipe.Close()
		} else {
			_, _ = pipe.Write(frame.Data)
		}
		in.mu.Lock()
		in.queue[0] = protocol.Frame{}
		in.queue = in.queue[1:]
		in.weight -= frame.Weight()
		in.consumed++
		in.acknowledge()
	}
}

func (in *input) acknowledge() { nudge(in.ackDue) }
