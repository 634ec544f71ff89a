package inject

import (
	"net"
	"sync"
)

// onlyConn is a listener with one connection. It ends when that is closed, by a server or by whoever took it over.
type onlyConn struct {
	net.Conn
	accepted bool
	closed   chan struct{}
	markDone func()
}

func listenTo(conn net.Conn) net.Listener {
	only := &onlyConn{Conn: conn, closed: make(chan struct{})}
	only.markDone = sync.OnceFunc(func() { close(only.closed) })
	return only
}

func (c *onlyConn) Accept() (net.Conn, error) {
	if !c.accepted {
		c.accepted = true
		return c, nil
	}
	<-c.closed
	return nil, net.ErrClosed
}

func (c *onlyConn) Addr() net.Addr { return c.LocalAddr() }

func (c *onlyConn) Close() error {
	c.markDone()
	return c.Conn.Close()
}
