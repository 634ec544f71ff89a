package relay

import (
	"encoding/binary"
	"io"
	"sync"
	"time"
)

const (
	// maxBatch is how much is gathered for one write to the pipe.
	maxBatch = 128 << 10
	// linger is how long a frame that nobody is eager for waits for one to travel with.
	linger = 2 * time.Millisecond
)

// A frame's header, as yamux's specification has it.
const (
	headerSize                = 12
	kindAt, flagsAt, lengthAt = 1, 2, 8
	kindData, kindWindow      = 0, 1
)

// batcher makes one write of the small ones that come together. Each may pass through several processes.
type batcher struct {
	io.ReadWriteCloser
	mu      sync.Mutex
	changed sync.Cond
	waiting []byte
	due     bool
	overdue *time.Timer
	body    int // how much of the present frame's is still to come
	err     error
}

func newBatcher(pipe io.ReadWriteCloser) *batcher {
	b := &batcher{ReadWriteCloser: pipe}
	b.changed.L = &b.mu
	b.overdue = time.AfterFunc(linger, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.hurry()
	})
	go b.send()
	return b
}

func (b *batcher) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.waiting) >= maxBatch && b.err == nil {
		b.changed.Wait()
	}
	if b.err != nil {
		return 0, b.err
	}
	isFirst := len(b.waiting) == 0
	if b.waiting = append(b.waiting, p...); !b.canWait(p) {
		b.hurry()
	} else if isFirst {
		b.overdue.Reset(linger)
	}
	return len(p), nil
}

// canWait is true of a header whose body follows at once, and of one that only opens, accepts or closes a stream.
func (b *batcher) canWait(p []byte) bool {
	if b.body > 0 || len(p) != headerSize {
		b.body = max(0, b.body-len(p))
		return false
	}
	if p[kindAt] == kindData {
		b.body = int(binary.BigEndian.Uint32(p[lengthAt:]))
		return true
	}
	return p[kindAt] == kindWindow && binary.BigEndian.Uint16(p[flagsAt:]) != 0
}

func (b *batcher) hurry() {
	if b.due = len(b.waiting) > 0; b.due {
		b.overdue.Stop()
		b.changed.Broadcast()
	}
}

func (b *batcher) send() {
	for batch := b.next(nil); batch != nil; batch = b.next(batch) {
		if _, err := b.ReadWriteCloser.Write(batch); err != nil {
			_ = b.Close()
		}
	}
}

// next returns nil after Close.
func (b *batcher) next(used []byte) (batch []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for !b.due && b.err == nil {
		b.changed.Wait()
	}
	if b.err == nil {
		batch, b.waiting, b.due = b.waiting, used[:0], false
		b.changed.Broadcast()
	}
	return batch
}

func (b *batcher) Close() error {
	b.mu.Lock()
	b.err = io.ErrClosedPipe
	b.changed.Broadcast()
	b.mu.Unlock()
	return b.ReadWriteCloser.Close()
}
