package gateway

import (
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/berthworks/berth/internal/pump"
)

const (
	// busyRead is how much one read must give for the transfer to be left to the kernel.
	busyRead = 16 << 10
	// spliceFor is how long a transfer keeps its pipe before it must show again that it is busy.
	spliceFor = time.Second
	// lastWords is how long a host that no longer listens may go on with its answer.
	lastWords = time.Second
	// lookEvery is how often a connection that the box has half closed is looked at.
	lookEvery = 15 * time.Second
)

// relay passes each side's end on by itself, and a failure as a reset, so that what is cut off never looks whole.
func (g *Gateway) relay(box *opening, host net.Conn) {
	answered, sent := make(chan struct{}), make(chan struct{})
	abort := func() {
		reset(box.Conn)
		reset(host)
	}
	resetOnClose(true, box.Conn, host) // also if this process is killed
	go func() {
		defer close(sent)
		if g.send(host, box) == nil {
			awaitLoss(box.Conn, answered, lookEvery)
		}
		select {
		case <-answered:
		case <-time.After(lastWords):
			abort()
		}
	}()
	if g.receive(box.Conn, host) != nil {
		abort()
	}
	close(answered)
	<-sent
	resetOnClose(false, box.Conn, host)
	_, _ = box.Close(), host.Close()
}

// awaitLoss returns once keep-alives have found that the program is gone, or the host has answered. Nothing reads that
// connection any more, so a host that never hangs up would otherwise keep its place for good.
func awaitLoss(box net.Conn, answered <-chan struct{}, interval time.Duration) {
	for {
		select {
		case <-answered:
			return
		case <-time.After(interval):
		}
		if _, err := box.Write(nil); err != nil {
			return
		}
	}
}

func (g *Gateway) send(host net.Conn, box *opening) error {
	buffer := g.open.shared.buffers.Buffer()
	defer buffer.Release()
	for !box.isPast() {
		if _, ended, err := pass(host, box, buffer); ended {
			return err
		}
	}
	box.seen = nil
	return g.pump(host, box.Conn, buffer)
}

func (g *Gateway) receive(box, host net.Conn) error {
	buffer := g.open.shared.buffers.Buffer()
	defer buffer.Release()
	return g.pump(box, host, buffer)
}

// pump leaves the copying to the kernel while there is much of it.
func (g *Gateway) pump(to, from net.Conn, buffer *pump.Buffer) error {
	for {
		n, ended, err := pass(to, from, buffer)
		if ended {
			return err
		}
		if n < busyRead || !take(&g.open.splices, 1, maxSplices) {
			continue
		}
		buffer.Release()
		_ = from.SetReadDeadline(time.Now().Add(spliceFor))
		_, err = io.Copy(to, from)
		_ = from.SetReadDeadline(time.Time{})
		if g.open.splices.Add(-1); err == nil {
			return closeWrite(to)
		} else if !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
}

// pass copies what one read gives, and then the end if that has come.
func pass(to net.Conn, from io.Reader, buffer *pump.Buffer) (n int, ended bool, err error) {
	if n, ended, err = buffer.Pass(to, from); ended && err == nil {
		err = closeWrite(to)
	}
	return n, ended, err
}

func closeWrite(conn net.Conn) error {
	if half, can := conn.(interface{ CloseWrite() error }); can {
		return half.CloseWrite()
	}
	return conn.Close()
}

func resetOnClose(on bool, conns ...net.Conn) {
	linger := -1
	if on {
		linger = 0
	}
	for _, conn := range conns {
		if tcp, is := conn.(interface{ SetLinger(int) error }); is {
			_ = tcp.SetLinger(linger)
		}
	}
}

func reset(conn net.Conn) {
	resetOnClose(true, conn)
	_ = conn.Close()
}
