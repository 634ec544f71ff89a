package mux

import (
	"encoding/binary"
	"errors"
	"io"
	"sync"
	"sync/atomic"
)

const chunk = 32 << 10

// HalfCloser is a connection whose directions end apart, as those of TCP do.
type HalfCloser interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Carry joins a connection to the one that the stream's other end carries, and closes both when it is done.
// The bytes travel in chunks, of which an empty one ends a direction. So the end of the stream is always a hang-up.
func (s *Stream) Carry(conn HalfCloser) {
	var ended atomic.Int32
	cut := sync.OnceFunc(func() { _, _ = s.Close(), conn.Close() })
	end := func(err error) {
		if err != nil || ended.Add(1) == 2 {
			cut()
		}
	}
	var sending sync.WaitGroup
	defer sending.Wait()
	defer cut()
	sending.Go(func() { end(s.sendChunks(conn)) })
	end(s.receiveChunks(conn))
	_, _ = s.Read(make([]byte, 1))
}

func (s *Stream) sendChunks(from io.Reader) error {
	buffer := make([]byte, 4+chunk)
	for {
		n, readErr := from.Read(buffer[4:])
		if binary.BigEndian.PutUint32(buffer, uint32(n)); n > 0 {
			if _, err := s.Write(buffer[:4+n]); err != nil {
				return err
			}
		}
		if errors.Is(readErr, io.EOF) {
			_, err := s.Write(make([]byte, 4))
			return err
		} else if readErr != nil {
			return readErr
		}
	}
}

func (s *Stream) receiveChunks(to HalfCloser) error {
	buffer := make([]byte, chunk)
	for {
		size, err := readSize(s, chunk)
		if err != nil {
			return err
		} else if size == 0 {
			_ = to.CloseWrite() // a program that has left needs no end
			return nil
		}
		if _, err := io.ReadFull(s, buffer[:size]); err != nil {
			return err
		}
		if _, err := to.Write(buffer[:size]); err != nil {
			return err
		}
	}
}

// Join copies both ways as it is, and closes both once either has ended.
func (s *Stream) Join(conn io.ReadWriteCloser) {
	var copying sync.WaitGroup
	for _, way := range [][2]io.ReadWriter{{s, conn}, {conn, s}} {
		copying.Go(func() {
			_, _ = io.CopyBuffer(struct{ io.Writer }{way[0]}, struct{ io.Reader }{way[1]}, make([]byte, 4*chunk))
			_, _ = s.Close(), conn.Close()
		})
	}
	copying.Wait()
}
