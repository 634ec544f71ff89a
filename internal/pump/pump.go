// Package pump copies the bytes of many connections in bounded memory. Each waits with a small buffer, and borrows a large
// one while it is busy.
package pump

import (
	"io"
	"sync"
	"sync/atomic"
)

const (
	small, large = 4 << 10, 64 << 10
	// maxLent bounds what receivers that have stalled can hold. Beyond it, connections go on with their small buffers.
	maxLent = 512
	// plenty is how many may be out before one is taken back at each short read, after which its connection may fall silent.
	plenty = 128
)

var spare = sync.Pool{New: func() any { return new([large]byte) }}

// Pool lends the large buffers. The zero value is ready.
type Pool struct{ lent atomic.Int64 }

// Buffer is that of one direction of a connection.
type Buffer struct {
	pool     *Pool
	own      []byte
	borrowed *[large]byte
}

// Buffer returns one that the caller releases.
func (p *Pool) Buffer() *Buffer { return &Buffer{pool: p, own: make([]byte, small)} }

// Pass copies what one read gives, and says whether that was the last.
func (b *Buffer) Pass(to io.Writer, from io.Reader) (n int, ended bool, err error) {
	room := b.own
	if b.borrowed != nil {
		room = b.borrowed[:]
	}
	if n, err = from.Read(room); n > 0 {
		if written, err := to.Write(room[:n]); err != nil {
			return written, true, err
		}
	}
	switch {
	case err == io.EOF: // a wrapped one may be a cut
		return n, true, nil
	case n < len(room) && b.pool.lent.Load() > plenty:
		b.Release()
	case n == len(room) && b.borrowed == nil:
		b.borrow()
	}
	return n, err != nil, err
}

func (b *Buffer) borrow() {
	if b.pool.lent.Add(1) > maxLent {
		b.pool.lent.Add(-1)
		return
	}
	b.borrowed = spare.Get().(*[large]byte)
}

// Release gives back what it has borrowed. It can be used again.
func (b *Buffer) Release() {
	if b.borrowed != nil {
		spare.Put(b.borrowed)
		b.borrowed = nil
		b.pool.lent.Add(-1)
	}
}

// Copy is io.Copy.
func (p *Pool) Copy(to io.Writer, from io.Reader) (copied int64, _ error) {
	buffer := p.Buffer()
	defer buffer.Release()
	for {
		n, ended, err := buffer.Pass(to, from)
		if copied += int64(n); ended {
			return copied, err
		}
	}
}
