package gateway

import (
	"errors"
	"io"
	"net"
	"os"
	"time"
)

const (
	relayBuffer = 16 << 10
	// spliceFor is how long a transfer keeps its pipe before it must show again that it is busy.
	spliceFor = time.Second
	// lastWords is how long a host that no longer listens may go on with its answer.
	lastWords = time.Second
)

// relay passes each side's end on by itself, and a failure as a reset, so that what is cut off never looks whole.
func (g *Gateway) relay(box *opening, host net.Conn) {
	answered, sent := make(chan struct{}), make(chan struct{})
	abort := func() {
		reset(box.Conn)
		reset(host)
	}
	go func() {
		defer close(sent)
		if g.send(host, box) == nil {
			return
		}
		select {
		case <-answered:
		case <-time.After(lastWords):
			abort()
		}
	}()
	if g.pump(box.Conn, host, make([]byte, relayBuffer)) != nil {
		abort()
	}
	close(answered)
	<-sent
	_, _ = box.Close(), host.Close()
}

func (g *Gateway) send(host net.Conn, box *opening) error {
	buffer := make([]byte, relayBuffer)
	for !box.isPast() {
		if ended, err := pass(host, box, buffer, nil); ended {
			return err
		}
	}
	box.seen = nil
	return g.pump(host, box.Conn, buffer)
}

// pump leaves the copying to the kernel while there is much of it.
func (g *Gateway) pump(to, from net.Conn, buffer []byte) error {
	for {
		var full bool
		if ended, err := pass(to, from, buffer, &full); ended {
			return err
		}
		if !full || !takeOne(&g.open.splices, maxSplices) {
			continue
		}
		_ = from.SetReadDeadline(time.Now().Add(spliceFor))
		_, err := io.Copy(to, from)
		_ = from.SetReadDeadline(time.Time{})
		if g.open.splices.Add(-1); err == nil {
			return closeWrite(to)
		} else if !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
}

// pass copies what one read gives.
func pass(to net.Conn, from io.Reader, buffer []byte, full *bool) (ended bool, err error) {
	n, err := from.Read(buffer)
	if n > 0 {
		if _, err := to.Write(buffer[:n]); err != nil {
			return true, err
		}
	}
	if full != nil {
		*full = n == len(buffer)
	}
	if errors.Is(err, io.EOF) {
		return true, closeWrite(to)
	}
	return err != nil, err
}

func closeWrite(conn net.Conn) error {
	if half, can := conn.(interface{ CloseWrite() error }); can {
		return half.CloseWrite()
	}
	return conn.Close()
}

func reset(conn net.Conn) {
	if tcp, is := conn.(*net.TCPConn); is {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}
