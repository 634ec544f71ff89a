// Package natslink carries the link of a provider plug-in on NATS messages. docs/plugins.md describes what crosses.
//
//	conn, err := natslink.Dial(ctx, nc, natslink.Opening{Provider: "my-cloud", Instance: id}) // in the plug-in
//	serve := desk.Take(ctx, nc, request, "my-cloud")                                           // in the server
//
// NATS keeps the order of one sender's messages, may lose any, and cannot hold a sender back. So each frame says how many
// bytes came before it and how many its sender has read, and a gap ends the link.
package natslink

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/events/protocol"
)

const (
	frameData byte = 'D' // an empty one is a heartbeat
	frameEnd  byte = 'E' // with a protocol.Error, if trying again is of no use

	headerSize = 1 + 8 + 8
	maxChunk   = 256 << 10
	// window is how many bytes may be on their way or unread.
	window = 4 << 20

	beat = time.Second
	// maxSilentBeats is counted and not timed, so that an end which was itself held up blames nobody.
	maxSilentBeats = 20
)

var (
	errLost   = errors.New("a message of the link was lost")
	errGone   = errors.New("the other end of the link has gone")
	errSilent = errors.New("the other end of the link has fallen silent")
)

// Conn is one end of a link. Reads give exactly the bytes that were written, or fail; they never give io.EOF.
type Conn struct {
	nats    *nats.Conn
	in      *nats.Subscription
	out     string
	done    chan struct{}
	beating sync.WaitGroup
	writing sync.Mutex

	mu      sync.Mutex
	changed *sync.Cond
	err     error
	unread  bytes.Buffer
	// Counts of bytes: those of this end and how many the other has read; the other's, how many are read, and how many it knows of.
	sent, acknowledged, received, read, told uint64
	silentBeats                              int
}

// listen takes frames, and sends none until it is written to or started.
func listen(nc *nats.Conn, in, out string) (_ *Conn, err error) {
	c := &Conn{nats: nc, out: out, done: make(chan struct{})}
	c.changed = sync.NewCond(&c.mu)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.in, err = nc.Subscribe(in, c.receive)
	return c, err
}

func (c *Conn) start() {
	c.beating.Go(func() {
		ticker := time.NewTicker(beat)
		defer ticker.Stop()
		for {
			select {
			case <-c.done:
				return
			case <-ticker.C:
			}
			c.mu.Lock()
			if c.silentBeats++; c.silentBeats > maxSilentBeats {
				c.fail(errSilent)
			} else {
				c.send(frameData, nil)
			}
			c.mu.Unlock()
		}
	})
}

// send needs the lock, which keeps the frames in order. NATS answers on the reply subject if nobody listens.
func (c *Conn) send(kind byte, payload []byte) {
	frame := append(make([]byte, 0, headerSize+len(payload)), kind)
	frame = append(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(frame, c.sent), c.read), payload...)
	if err := c.nats.PublishRequest(c.out, c.in.Subject, frame); err != nil {
		c.fail(err)
	}
	c.sent, c.told = c.sent+uint64(len(payload)), c.read
}

func (c *Conn) fail(err error) {
	if c.err == nil {
		c.err = err
		close(c.done)
		c.changed.Broadcast()
	}
}

func (c *Conn) receive(msg *nats.Msg) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(msg.Data) < headerSize || c.err != nil {
		c.fail(errGone)
		return
	}
	kind, offset, read, payload := msg.Data[0], binary.BigEndian.Uint64(msg.Data[1:]), binary.BigEndian.Uint64(msg.Data[9:]), msg.Data[headerSize:]
	switch {
	case kind == frameEnd:
		c.fail(reasonOf(payload))
	case offset != c.received:
		c.fail(errLost)
	case kind != frameData || read < c.acknowledged || read > c.sent || c.unread.Len()+len(payload) > window:
		c.fail(errors.New("the other end of the link breaks its rules"))
	default:
		c.unread.Write(payload)
		c.received, c.acknowledged, c.silentBeats = c.received+uint64(len(payload)), read, 0
		c.changed.Broadcast()
	}
}

// Refusal is the other end's word that trying again is of no use.
type Refusal struct{ Reason *protocol.Error }

func (r Refusal) Error() string { return r.Reason.Error() }

func reasonOf(payload []byte) error {
	var body protocol.ErrorBody
	if json.Unmarshal(payload, &body) != nil || body.Error == nil {
		return errGone
	}
	return Refusal{body.Error}
}

func encode(reason *protocol.Error) []byte {
	if reason == nil {
		return nil
	}
	encoded, _ := json.Marshal(protocol.ErrorBody{Error: reason}) // without which the other end tries again
	return encoded
}

// cut keeps the other end's words from passing for those of a call.
func (c *Conn) cut() error { return fmt.Errorf("%w: %.200q", net.ErrClosed, c.err.Error()) }

func (c *Conn) Read(into []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.unread.Len() == 0 {
		if c.err != nil {
			return 0, c.cut()
		}
		c.changed.Wait()
	}
	n, _ := c.unread.Read(into)
	if c.read += uint64(n); c.read-c.told >= window/4 && c.err == nil {
		c.send(frameData, nil)
	}
	return n, nil
}

func (c *Conn) Write(data []byte) (written int, _ error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.err == nil && written < len(data) {
		if n := min(len(data)-written, maxChunk, int(window-(c.sent-c.acknowledged))); n > 0 {
			c.send(frameData, data[written:written+n])
			written += n
		} else {
			c.changed.Wait()
		}
	}
	if c.err != nil {
		return written, c.cut()
	}
	return written, nil
}

// Close ends reads and writes. The other end hears of it through Leave.
func (c *Conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fail(net.ErrClosed)
	return nil
}

// Leave closes the link, tells the other end, and returns what had ended it first, which may be a Refusal. A reason tells
// the other end not to come again.
func (c *Conn) Leave(reason *protocol.Error) error {
	_ = c.Close()
	c.beating.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.send(frameEnd, encode(reason))
	_ = c.in.Unsubscribe() // unless the connection has closed
	return c.err
}
