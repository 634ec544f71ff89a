package client

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/berthworks/berth/events/protocol"
)

// output writes a command's frames from a goroutine of its own, so that a writer which blocks keeps the client neither
// from connecting again nor from giving up. Frames are acknowledged once written, so the sender's window bounds the queue.
type output struct {
	stdout, stderr sink
	failed         func(error)
	wake           chan struct{}

	mu       sync.Mutex
	queue    []protocol.Frame
	received uint64
	written  uint64
	// missed is set once another client has taken a frame. From then on nothing is written, as it would be out of place.
	missed bool
	ack    func(protocol.Frame) error
	ended  bool
}

type sink struct {
	to   io.Writer // nil to discard
	size int64
}

func (s *sink) write(data []byte) error {
	if s.size += int64(len(data)); s.to == nil {
		return nil
	}
	if _, err := s.to.Write(data); err != nil {
		s.to = nil
		return fmt.Errorf("writing the command's output: %w", err)
	}
	return nil
}

// change calls act with the lock held, and has the writer look again.
func (o *output) change(act func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	act()
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// connected sends acknowledgements there from now on, and first one that the last connection may have lost.
func (o *output) connected(ack func(protocol.Frame) error) {
	var written uint64
	o.change(func() { o.ack, written = ack, o.written })
	if written > 0 {
		_ = ack(protocol.Frame{Kind: protocol.FrameAck, Seq: written})
	}
}

func (o *output) add(frame protocol.Frame) {
	o.change(func() {
		if frame.Seq <= o.received {
			return
		}
		if o.missed = o.missed || frame.Seq > o.received+1; o.missed {
			frame.Data = nil
		}
		o.received, o.queue = frame.Seq, append(o.queue, frame)
	})
}

func (o *output) end() { o.change(func() { o.ended = true }) }

// run returns once all is written that came before end.
func (o *output) run(ctx context.Context) {
	for {
		o.mu.Lock()
		frames, ended := o.queue, o.ended
		o.queue = nil
		o.mu.Unlock()
		for _, frame := range frames {
			if ctx.Err() != nil {
				return
			}
			o.write(frame)
		}
		if ended {
			return
		}
		select {
		case <-o.wake:
		case <-ctx.Done():
			return
		}
	}
}

func (o *output) write(frame protocol.Frame) {
	to := &o.stdout
	if frame.Kind == protocol.FrameStderr {
		to = &o.stderr
	}
	if len(frame.Data) > 0 {
		if err := to.write(frame.Data); err != nil {
			o.failed(err)
		}
	}
	o.mu.Lock()
	ack := o.ack
	o.written = frame.Seq
	o.mu.Unlock()
	_ = ack(protocol.Frame{Kind: protocol.FrameAck, Seq: frame.Seq}) // or the next connection does
}

// complete writes what the stream did not bring from the captured copy, and fails if that does not have it all.
func (o *output) complete(ctx context.Context, c *Client, result protocol.Exec) error {
	if o.stdout.size >= result.Stdout.Size && o.stderr.size >= result.Stderr.Size {
		return nil
	}
	kept, err := c.Exec(ctx, protocol.ExecQuery{Exec: result.ID})
	if err != nil {
		return err
	}
	lacking := int64(0)
	for to, copied := range map[*sink]protocol.Output{&o.stdout: kept.Stdout, &o.stderr: kept.Stderr} {
		if to.size < int64(len(copied.Data)) {
			if err := to.write(copied.Data[to.size:]); err != nil {
				return err
			}
		}
		lacking += max(copied.Size-to.size, 0)
	}
	if lacking == 0 {
		return nil
	}
	return protocol.Errorf(protocol.CodeOutputTruncated, "have the command write to a file in the box, and copy that out",
		"the last %d bytes of output are truncated: they went to an earlier client or were given up, and only the first MiB is kept", lacking)
}
