package berth

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"sync"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/httpapi"
	"github.com/berthworks/berth/internal/api/natsapi"
	"github.com/berthworks/berth/internal/fleet"
	"github.com/berthworks/berth/internal/nodelink"
)

// maxForwarded is how many connections one server passes on, which leaves room on its link for its boxes.
const maxForwarded = 8192

// A server that does not lead passes whole connections to the one that does, so every door behaves as it does there.
var (
	forwardMethod = nodelink.Method[forwarded, nodelink.None]{Name: "door.open"}
	// welcomeMethod says that the leader's doors are open, and that the ledger has this node.
	welcomeMethod = nodelink.Method[nodelink.None, nodelink.None]{Name: "door.ready"}
)

type forwarded struct {
	NATS bool `json:"nats,omitzero"`
	// Private says that it came through the home's socket.
	Private bool           `json:"private,omitzero"`
	From    netip.AddrPort `json:"from,omitzero"`
	// Port is that of the HTTP door of the server that passes it on.
	Port int `json:"port,omitzero"`
}

type following struct {
	*fleet.Following
	ctx context.Context

	mu       sync.Mutex
	welcomed bool
	open     int
	relays   sync.WaitGroup
}

// forwardTo returns the function that cuts what has been passed on.
func (s *Server) forwardTo(leader *fleet.Following) (stop func()) {
	ctx, cancel := context.WithCancel(s.ctx)
	f := &following{Following: leader, ctx: ctx}
	s.fleet.following.Store(f)
	stopNATS := s.forwardNATS(f)
	return func() {
		s.fleet.following.Store(nil)
		stopNATS()
		f.mu.Lock()
		cancel()
		f.mu.Unlock()
		f.relays.Wait()
	}
}

func (s *Server) beWelcomed(context.Context, nodelink.None) (nodelink.None, error) {
	f := s.fleet.following.Load()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.welcomed = true
	s.fleet.settle()
	return nodelink.None{}, nil
}

// crowding says why a connection was not passed on, if that was for want of room.
func (f *following) crowding() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.open < maxForwarded {
		return nil
	}
	return protocol.Errorf(protocol.CodeOverloaded, "close some, or connect to another server", "this server already passes %d connections on to the leader", maxForwarded)
}

// relay reports whether it has taken the connection.
func (f *following) relay(conn net.Conn, as forwarded, join func(*nodelink.Stream)) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.welcomed || f.ctx.Err() != nil || f.open >= maxForwarded {
		return false
	}
	if from, isTCP := conn.RemoteAddr().(*net.TCPAddr); isTCP {
		as.From = from.AddrPort()
	}
	f.open++
	f.relays.Go(func() {
		forget := context.AfterFunc(f.ctx, func() { _ = conn.Close() })
		if stream, err := forwardMethod.Open(f.ctx, f.Link, as); err == nil {
			join(stream)
			_ = stream.Close()
		}
		_, _ = forget(), conn.Close()
		f.mu.Lock()
		defer f.mu.Unlock()
		f.open--
	})
	return true
}

func (s *Server) forwardHTTP(conn net.Conn, kind httpapi.Listener) bool {
	f := s.fleet.following.Load()
	// Whoever can reach a worker's socket is no admin of the fleet for that.
	return f != nil && !s.fleet.isWorker && f.relay(conn, forwarded{Private: kind == httpapi.PrivateSocket, Port: s.port}, func(stream *nodelink.Stream) {
		if secured, isTLS := conn.(*tls.Conn); isTLS {
			ctx, cancel := context.WithTimeout(f.ctx, headerTimeout)
			defer cancel()
			if secured.HandshakeContext(ctx) != nil {
				return
			}
		}
		stream.Join(conn)
	})
}

// forwardNATS has the door's port only for as long as the link, since NATS listens by itself in a term.
func (s *Server) forwardNATS(f *following) (stop func()) {
	if s.fleet.isWorker {
		return func() {}
	}
	listener, err := onKeptPort(s.natsAt, s.kept().NATSPort, s.natsAt.listen)
	if err != nil {
		s.config.Logger.Error("the NATS door cannot be opened", "error", err)
		return func() {}
	}
	s.announceNATS(portOf(listener))
	closeListener := acceptAll(listener, func(conn net.Conn) {
		taken := f.relay(conn, forwarded{NATS: true}, func(stream *nodelink.Stream) {
			if client, err := natsapi.Introduce(f.ctx, stream, conn, s.config.TLS); err == nil {
				stream.Join(client)
			}
		})
		if !taken {
			_ = conn.Close()
		}
	})
	return func() { _ = closeListener() }
}

func (t *term) takeForwarded(peer *fleet.Peer) {
	forwardMethod.HandleStream(peer.Routes, func(ctx context.Context, as forwarded, stream *nodelink.Stream) {
		if t.term.Load() != t {
			return
		}
		if as.NATS {
			if door, err := t.nats.Enter(); err == nil {
				stream.Join(door)
			}
			return
		}
		kind := httpapi.Network
		if as.Private {
			kind = httpapi.PrivateSocket
		}
		served, done := context.WithCancel(ctx)
		defer done()
		if t.inlets[kind].offer(&forwardedConn{stream, peer, net.TCPAddrFromAddrPort(as.From), as.Port, done}) {
			<-served.Done()
		}
	})
}

type forwardedConn struct {
	net.Conn
	via  *fleet.Peer
	from net.Addr
	port int
	done func()
}

func (c *forwardedConn) RemoteAddr() net.Addr { return c.from }

func (c *forwardedConn) Close() error {
	defer c.done()
	return c.Conn.Close()
}

type entryKey struct{}

func withEntry(ctx context.Context, conn net.Conn) context.Context {
	if forwarded, is := conn.(*forwardedConn); is {
		return context.WithValue(ctx, entryKey{}, forwarded)
	}
	return ctx
}

// entryOf returns the other server at which a request has come in, or nil.
func entryOf(ctx context.Context) *fleet.Peer {
	if conn, is := ctx.Value(entryKey{}).(*forwardedConn); is {
		return conn.via
	}
	return nil
}

// entryPort returns the HTTP port of the server that was asked, which the caller can reach whoever leads.
func (s *Server) entryPort(ctx context.Context) int {
	if conn, is := ctx.Value(entryKey{}).(*forwardedConn); is && conn.port != 0 {
		return conn.port
	}
	return s.port
}
