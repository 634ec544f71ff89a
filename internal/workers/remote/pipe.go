package remote

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"sync"
	"time"

	"github.com/berthworks/berth/internal/nodelink"
)

const (
	maxChunk = 128 << 10
	// A chunk's length is endMark after the last of a direction, and knockMark for one that means nothing.
	endMark, knockMark = 0, math.MaxUint32
	knockEvery         = 10 * time.Second
)

// pipe carries bytes both ways, in chunks, so that the end of a direction cannot be taken for a cut.
type pipe struct {
	stream *nodelink.Stream
	// release, if set, is called by Close.
	release func()

	// accept, if set, comes before the first read.
	accept  func() error
	left    uint32 // of the chunk that is being read
	readErr error

	writing sync.Mutex
	chunk   []byte
	ended   bool
}

func cut(err error) error { return fmt.Errorf("%w (%s)", nodelink.ErrCut, err.Error()) }

func (p *pipe) Read(into []byte) (int, error) {
	if p.accept != nil {
		p.readErr, p.accept = p.accept(), nil
	}
	for p.left == 0 && p.readErr == nil {
		var header [4]byte
		_, err := io.ReadFull(p.stream, header[:])
		switch length := binary.BigEndian.Uint32(header[:]); {
		case err != nil:
			p.readErr = cut(err)
		case length == endMark:
			p.readErr = io.EOF
		case length != knockMark:
			p.left = length
		}
	}
	if p.readErr != nil {
		return 0, p.readErr
	}
	n, err := p.stream.Read(into[:min(len(into), int(min(p.left, maxChunk)))])
	if p.left -= uint32(n); err != nil {
		p.readErr = cut(err)
	}
	return n, p.readErr
}

// send is called with the lock held.
func (p *pipe) send(length uint32, data []byte) error {
	p.chunk = append(binary.BigEndian.AppendUint32(p.chunk[:0], length), data...)
	if _, err := p.stream.Write(p.chunk); err != nil {
		return cut(err)
	}
	return nil
}

func (p *pipe) Write(data []byte) (written int, _ error) {
	p.writing.Lock()
	defer p.writing.Unlock()
	if p.ended {
		return 0, io.ErrClosedPipe
	}
	for written < len(data) {
		n := min(len(data)-written, maxChunk)
		if err := p.send(uint32(n), data[written:written+n]); err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}

func (p *pipe) CloseWrite() error {
	p.writing.Lock()
	defer p.writing.Unlock()
	if p.ended {
		return nil
	}
	p.ended = true
	return p.send(endMark, nil)
}

func (p *pipe) Close() error {
	if p.release != nil {
		p.release()
	}
	return p.stream.Close()
}

// knocking calls write. While that is stuck nobody reads the pipe and sees a hang-up, which only a write can then find.
func (p *pipe) knocking(write func() error, hungUp func()) error {
	written := make(chan struct{})
	defer close(written)
	defer time.AfterFunc(knockEvery, func() {
		for p.knock() == nil {
			select {
			case <-written:
				return
			case <-time.After(knockEvery):
			}
		}
		hungUp()
	}).Stop()
	return write()
}

func (p *pipe) knock() error {
	p.writing.Lock()
	defer p.writing.Unlock()
	return p.send(knockMark, nil)
}
