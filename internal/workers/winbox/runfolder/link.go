package runfolder

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

const (
	window, backlog = 1 << 20, 64
	// silence is how long a host waits for a sign of life, and either end for room in the folder.
	silence = 30 * time.Second
	// readAhead is how many pieces a connection reads before it is asked to.
	readAhead, pieceSize = 4, 32 << 10
)

type announcement struct {
	Session string `json:"session"`
}

func muxConfig(isHost bool) *yamux.Config {
	return &yamux.Config{
		AcceptBacklog: backlog, MaxStreamWindowSize: window, LogOutput: io.Discard,
		EnableKeepAlive: isHost, KeepAliveInterval: silence / 2, ConnectionWriteTimeout: silence,
	}
}

// Link is the host's end of a session.
type Link struct{ session *yamux.Session }

// Link starts a session, in the place of any other. It does not wait for the guest.
func (f *Folder) Link() (*Link, error) {
	f.requests.sweep()
	f.responses.sweep()
	id := rand.Text()
	if err := f.sessions.write(sessionID, announcement{id}); err != nil {
		return nil, err
	}
	session, _ := yamux.Client(newPipe(id, f.responses, f.requests), muxConfig(true)) // it refuses only a config that is not valid
	return &Link{session}, nil
}

// IsCut reports whether the link was closed, or the guest fell silent or broke the protocol.
func (l *Link) IsCut() bool { return l.session.IsClosed() }

// Close cuts all connections.
func (l *Link) Close() error { return l.session.Close() }

// Dial opens a connection to the guest.
func (l *Link) Dial(ctx context.Context) (net.Conn, error) {
	type opened struct {
		stream *yamux.Stream
		err    error
	}
	result := make(chan opened)
	go func() { // since opening waits while the guest has a backlog
		stream, err := l.session.OpenStream()
		select {
		case result <- opened{stream, err}:
		case <-ctx.Done():
			if err == nil {
				_ = stream.Close()
			}
		}
	}()
	select {
	case got := <-result:
		if got.err != nil {
			return nil, got.err
		}
		return newConn(got.stream), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Serve is the guest's end. It gives each connection of the host's latest session to serve, until ctx ends.
func (f *Folder) Serve(ctx context.Context, serve func(net.Conn)) {
	var current string
	leave := func() error { return nil }
	for {
		if latest := (announcement{}); f.sessions.read(sessionID, &latest) && latest.Session != current && isID(latest.Session) {
			_ = leave()
			session, _ := yamux.Server(newPipe(latest.Session, f.requests, f.responses), muxConfig(false))
			current, leave = latest.Session, session.Close
			go func() {
				for stream, err := session.AcceptStream(); err == nil; stream, err = session.AcceptStream() {
					go serve(newConn(stream))
				}
			}()
		}
		select {
		case <-time.After(maxPoll):
		case <-ctx.Done():
			_ = leave()
			return
		}
	}
}

// conn makes a stream behave like a socket: once the other end has closed it, writes fail and do not wait for room. To
// learn of that while nobody reads, it reads a little ahead.
type conn struct {
	net.Conn // the near end of a pipe, for reading
	stream   *yamux.Stream
	closing  sync.Once
}

func newConn(stream *yamux.Stream) *conn {
	near, far := net.Pipe()
	pieces := make(chan []byte, readAhead)
	go func() {
		defer close(pieces)
		for buffer := make([]byte, pieceSize); ; {
			n, err := stream.Read(buffer)
			if err != nil {
				_ = stream.SetWriteDeadline(time.Unix(1, 0))
				return
			}
			pieces <- bytes.Clone(buffer[:n])
		}
	}()
	go func() {
		defer far.Close()
		for piece := range pieces {
			_, _ = far.Write(piece) // which fails at once after Close
		}
	}()
	return &conn{Conn: near, stream: stream}
}

func (c *conn) Write(data []byte) (int, error)     { return c.stream.Write(data) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.stream.SetWriteDeadline(t) }

func (c *conn) SetDeadline(t time.Time) error {
	_ = c.SetWriteDeadline(t)
	return c.SetReadDeadline(t)
}

func (c *conn) Close() error {
	c.closing.Do(func() {
		_, _, _ = c.Conn.Close(), c.stream.SetDeadline(time.Unix(1, 0)), c.stream.Close()
	})
	return nil
}
