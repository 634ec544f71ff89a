// Package spool is the sending half of an exec's stream, used by the client for input and by the guest for output.
// It keeps frames until they are acknowledged, so that they can be sent again on a new connection.
package spool

import (
	"context"
	"sync"

	"github.com/berthworks/berth/events/protocol"
)

// Spool holds at most protocol.StreamWindow of unacknowledged frames. The zero value is ready to use.
type Spool struct {
	mu        sync.Mutex
	frames    []protocol.Frame // numbered from acked+1
	acked     uint64
	weight    int
	abandoned bool
	changed   chan struct{}
}

// Add numbers and keeps a frame, waiting while the window is full. The Spool owns data from then on.
func (s *Spool) Add(ctx context.Context, kind protocol.FrameKind, data []byte) error {
	frame := protocol.Frame{Kind: kind, Data: data}
	return s.when(ctx, func() bool {
		if s.abandoned {
			return true
		}
		if s.weight+frame.Weight() > protocol.StreamWindow {
			return false
		}
		frame.Seq = s.acked + uint64(len(s.frames)) + 1
		s.frames = append(s.frames, frame)
		s.weight += frame.Weight()
		s.announce()
		return true
	})
}

// SendTo passes every unacknowledged frame to send, in order, and then each new one, until send fails or ctx ends.
func (s *Spool) SendTo(ctx context.Context, send func(protocol.Frame) error) error {
	var frame protocol.Frame
	next := func() bool {
		index := max(frame.Seq, s.acked) - s.acked
		if index >= uint64(len(s.frames)) {
			return false
		}
		frame = s.frames[index]
		return true
	}
	for {
		if err := s.when(ctx, next); err != nil {
			return err
		}
		if err := send(frame); err != nil {
			return err
		}
	}
}

// Ack drops the frames up to seq. A number that is old or was never given out is harmless.
func (s *Spool) Ack(seq uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropThrough(seq)
}

// Abandon drops all frames, those still to come included.
func (s *Spool) Abandon() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.abandoned = true
	s.dropThrough(s.acked + uint64(len(s.frames)))
}

// Drained waits until no frame is unacknowledged.
func (s *Spool) Drained(ctx context.Context) error {
	return s.when(ctx, func() bool { return len(s.frames) == 0 })
}

func (s *Spool) dropThrough(seq uint64) {
	for len(s.frames) > 0 && s.frames[0].Seq <= seq {
		s.weight -= s.frames[0].Weight()
		s.frames[0] = protocol.Frame{}
		s.frames = s.frames[1:]
		s.acked++
	}
	s.announce()
}

func (s *Spool) announce() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// when calls done with the lock held, again after every change, until it returns true.
func (s *Spool) when(ctx context.Context, done func() bool) error {
	for {
		s.mu.Lock()
		if done() {
			s.mu.Unlock()
			return nil
		}
		if s.changed == nil {
			s.changed = make(chan struct{})
		}
		changed := s.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
