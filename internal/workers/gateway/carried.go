package gateway

import (
	"context"
	"net"
	"sync"
	"sync/atomic"

	"github.com/berthworks/berth/events"
)

// roomBeside lets a connection have one of something, and counts each more as a connection of the box's. Otherwise
// HTTP/2 would multiply the box's limit.
func (g *Gateway) roomBeside(one *connection) func() (free func(), ok bool) {
	var firstTaken atomic.Bool
	return func() (func(), bool) {
		if firstTaken.CompareAndSwap(false, true) {
			return func() { firstTaken.Store(false) }, true
		}
		another := *one
		if g.open.admit(&another) {
			if free, ok := g.open.weigh(); ok {
				return func() {
					free()
					g.open.release(&another)
				}, true
			}
			g.open.release(&another)
		}
		g.tally.note(events.EgressVerdict{Host: one.host, Port: one.port, Reason: events.EgressLimit})
		return nil, false
	}
}

// countedDial gives connections that last no longer than the box's.
func (g *Gateway) countedDial(life context.Context, one *connection, verdict events.EgressVerdict) func(context.Context) (net.Conn, error) {
	room := g.roomBeside(one)
	return func(ctx context.Context) (net.Conn, error) {
		free, ok := room()
		if !ok {
			return nil, errDenied
		}
		conn, err := g.dial(life, ctx, verdict)
		if err != nil {
			free()
			return nil, err
		}
		free = sync.OnceFunc(free)
		outlive := context.AfterFunc(life, func() {
			reset(conn)
			free()
		})
		return countedConn{conn, func() {
			outlive()
			free()
		}}, nil
	}
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c countedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}
