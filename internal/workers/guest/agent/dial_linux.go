package agent

import (
	"cmp"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/workers/guest/wire"
)

const (
	// dialTimeout is for a program whose queue of connections is full.
	dialTimeout = 10 * time.Second
	// stallCheck is how long a program may leave its input unread before the guest asks whether the host is still there.
	stallCheck = 30 * time.Second
)

var loopback4, loopback6 = [4]byte{127, 0, 0, 1}, [16]byte{15: 1}

func serveDial(c *call) {
	program, err := dialLoopback(c.Port)
	if errors.Is(err, unix.ECONNREFUSED) {
		c.finish(&wire.Fault{Kind: wire.FaultNotFound})
		return
	} else if err != nil {
		c.finish(&wire.Fault{Kind: wire.FaultRefused, Reason: err.Error()})
		return
	}
	defer program.Close()
	c.finish(nil)
	relay(c, program)
}

// socketEnd is the guest's end of a connection to a program in the box.
type socketEnd struct{ *os.File }

func (s socketEnd) CloseWrite() error {
	raw, err := s.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_WR) })
}

// relay carries a tunnel until the host hangs up.
func relay(c *call, program socketEnd) {
	go func() {
		if host := wire.NewTunnelWriter(c.conn); wire.Pump(host, program) != nil || host.End() != nil {
			_ = c.conn.Close()
		}
	}()
	if wire.Pump(patientWriter{program, c.conn}, &wire.BodyReader{From: c.in}) == nil {
		_ = program.CloseWrite() // a program that has left needs no end
	}
	// A program that has stopped reading may still be answering.
	_, _ = io.Copy(io.Discard, c.in)
}

// dialLoopback reports IPv4's failure, since a box may have no IPv6 at all.
func dialLoopback(port uint16) (socketEnd, error) {
	conn, err := dial(unix.AF_INET, &unix.SockaddrInet4{Addr: loopback4, Port: int(port)})
	if errors.Is(err, unix.ECONNREFUSED) {
		if conn, err := dial(unix.AF_INET6, &unix.SockaddrInet6{Addr: loopback6, Port: int(port)}); err == nil {
			return conn, nil
		}
	}
	return conn, os.NewSyscallError("connect", err)
}

// dial does without package net, whose initialiser comes late: see package guest.
func dial(family int, to unix.Sockaddr) (_ socketEnd, err error) {
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return socketEnd{}, err
	}
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1) // without it the tunnel is only slower
	conn := os.NewFile(uintptr(fd), "tcp")
	defer func() {
		if err != nil {
			_ = conn.Close()
		}
	}()
	raw, err := conn.SyscallConn()
	if err != nil {
		return socketEnd{}, err
	}
	_ = conn.SetWriteDeadline(time.Now().Add(dialTimeout)) // it fails only where the wait does
	var outcome error
	err = raw.Write(func(uintptr) bool {
		// A repeated call tells how the first has fared.
		outcome = unix.Connect(fd, to)
		return !errors.Is(outcome, unix.EINPROGRESS) && !errors.Is(outcome, unix.EALREADY)
	})
	if err := cmp.Or(err, outcome); err != nil {
		return socketEnd{}, err
	}
	// Where nobody listens, the kernel may pick that very port for this end and connect it to itself.
	if from, _ := unix.Getsockname(fd); portOf(from) == portOf(to) {
		return socketEnd{}, unix.ECONNREFUSED
	}
	return socketEnd{conn}, nil
}

func portOf(address unix.Sockaddr) int {
	switch address := address.(type) {
	case *unix.SockaddrInet4:
		return address.Port
	case *unix.SockaddrInet6:
		return address.Port
	}
	return 0
}

// patientWriter waits for a program to read for only as long as the host is there.
type patientWriter struct {
	program socketEnd
	host    *os.File
}

func (w patientWriter) Write(p []byte) (sent int, err error) {
	for sent < len(p) {
		_ = w.program.SetWriteDeadline(time.Now().Add(stallCheck)) // it fails only where the write does
		n, err := w.program.Write(p[sent:])
		if sent += n; err != nil && (!errors.Is(err, os.ErrDeadlineExceeded) || hasHungUp(w.host)) {
			return sent, err
		}
	}
	return sent, nil
}

// hasHungUp also sees a hang-up that lies behind unread bytes.
func hasHungUp(conn *os.File) bool {
	raw, err := conn.SyscallConn()
	polled := make([]unix.PollFd, 1)
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			polled[0].Fd = int32(fd)
			_, _ = unix.Poll(polled, 0) // a failure leaves it for the next check
		})
	}
	return err != nil || polled[0].Revents&unix.POLLHUP != 0
}
