// Package relay carries many connections to a hosted guest over one byte stream, for a host that has only a pipe to a
// process in the sandbox.
//
//	pipe := run(guestPath, relay.Args("@berth")...) // its standard input and output
//	link := relay.New(pipe)
//	box := client.New(link.Dial)
//
// The relay holds no state, and ends with its input. When a Link is done, start another: commands go on meanwhile. Several
// may be open at once. A relay waits for a guest that is still starting, and ends with status 1 if there is none.
//
// The stream is yamux. Only the host opens streams, and the first byte of each says what it is for. Boxes outlive upgrades,
// so that is promised like the guest protocol. Like package syncend, this one starts from its init.
package relay

import (
	"context"
	"io"
	"math"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

const flag, handOverFlag = "--berth-relay", "--berth-hand-over"

// What a stream is for.
const (
	forCall    = 'c' // one connection to the guest
	forPackets = 'p' // see Packets
	forAccept  = 'a' // see Accept
)

const window, backlog = 512 << 10, 256

func init() { MainIfAsked() }

// MainIfAsked returns at once, unless this process was started as a relay. Then it never returns.
func MainIfAsked() { mainIfAsked() }

// Args returns the arguments of a relay to the guest at that address. They follow the path of the guest's program.
func Args(address string) []string { return []string{flag, address} }

// HandOverArgs are those of a process that makes a socket at path, has the guest at that address serve it, and ends. Only
// the owner of its folder may connect, and each connection begins with the guest's key. Of the guest's namespaces the
// process needs only the network's.
func HandOverArgs(address, path string) []string { return []string{handOverFlag, address, path} }

// settings time nothing out, since a paused sandbox says nothing for as long as it likes.
func settings() *yamux.Config {
	config := yamux.DefaultConfig()
	config.AcceptBacklog, config.MaxStreamWindowSize, config.LogOutput = backlog, window, io.Discard
	config.EnableKeepAlive, config.StreamOpenTimeout, config.ConnectionWriteTimeout = false, 0, math.MaxInt64
	return config
}

// Link is the host's end of a relay.
type Link struct{ session *yamux.Session }

// New takes over the pipe, whose Close must interrupt its reads and writes.
func New(pipe io.ReadWriteCloser) *Link {
	session, _ := yamux.Client(newBatcher(pipe), settings()) // it refuses only settings that are not valid
	go func() {
		_, _ = session.AcceptStream() // which no relay opens
		_ = session.Close()
	}()
	return &Link{session}
}

// Close cuts all connections, and ends the relay.
func (l *Link) Close() error { return l.session.Close() }

// Done is closed once the Link has ended.
func (l *Link) Done() <-chan struct{} { return l.session.CloseChan() }

// Dial is a client.Dial.
func (l *Link) Dial(ctx context.Context) (io.ReadWriteCloser, error) { return l.open(ctx, forCall) }

func (l *Link) open(ctx context.Context, purpose byte) (net.Conn, error) {
	type opened struct {
		conn net.Conn
		err  error
	}
	// Opening waits while the relay has a backlog.
	result := make(chan opened)
	go func() {
		var got opened
		if got.conn, got.err = l.session.Open(); got.err == nil {
			got.conn = newStream(got.conn)
			if purpose == forCall {
				got.conn = Prefixed(got.conn, []byte{purpose})
			} else {
				_, _ = got.conn.Write([]byte{purpose}) // the next use fails too
			}
		}
		select {
		case result <- got:
		case <-ctx.Done():
			if got.err == nil {
				_ = got.conn.Close()
			}
		}
	}()
	select {
	case got := <-result:
		return got.conn, got.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// stream has a Close that ends the waiting reads too, and never waits for a sandbox that is paused.
type stream struct {
	net.Conn
	hangUp func()
}

func newStream(conn net.Conn) stream {
	return stream{conn, sync.OnceFunc(func() {
		_ = conn.SetDeadline(time.Unix(1, 0))
		go conn.Close()
	})}
}

func (s stream) Close() error {
	s.hangUp()
	return nil
}

// Prefixed sends prefix with the request, with which every call begins, so that the other end is woken only once.
func Prefixed(call net.Conn, prefix []byte) net.Conn { return &prefixed{call, prefix} }

type prefixed struct {
	net.Conn
	unsent []byte
}

func (s *prefixed) Write(p []byte) (int, error) {
	if s.unsent == nil {
		return s.Conn.Write(p)
	}
	prefix := s.unsent
	s.unsent = nil
	n, err := s.Conn.Write(append(prefix, p...))
	return max(0, n-len(prefix)), err
}
