// Package mux carries many streams over one connection, each with backpressure of its own.
package mux

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/hashicorp/yamux"
)

const (
	// Patience is how long each end waits for the other's part in opening a stream.
	Patience = 5 * time.Second

	window, backlog = 1 << 20, 64
)

// The limits of a message.
const (
	Small = 64 << 10
	Large = 4 << 20
)

// Link is one end of a connection.
type Link struct{ session *yamux.Session }

// New takes over a connection. Exactly one of its ends has dialed.
func New(conn io.ReadWriteCloser, dialed bool) *Link {
	config := yamux.DefaultConfig()
	config.AcceptBacklog, config.MaxStreamWindowSize, config.LogOutput = backlog, window, io.Discard
	config.KeepAliveInterval, config.ConnectionWriteTimeout, config.StreamCloseTimeout = 15*time.Second, 30*time.Second, 30*time.Second
	open := yamux.Server
	if dialed {
		open = yamux.Client
	}
	session, _ := open(conn, config) // it refuses only a config that is not valid
	return &Link{session}
}

// Close cuts the connection and all its streams.
func (l *Link) Close() error { return l.session.Close() }

// Done is closed once the connection has ended.
func (l *Link) Done() <-chan struct{} { return l.session.CloseChan() }

// Accept returns the other end's next stream.
func (l *Link) Accept(ctx context.Context) (*Stream, error) {
	stream, err := l.session.AcceptStream()
	return wrap(ctx, stream, err)
}

// Open starts a stream.
func (l *Link) Open(ctx context.Context) (*Stream, error) {
	type opened struct {
		stream *Stream
		err    error
	}
	// Opening waits while the other end has a backlog. One that comes too late is closed by its context.
	result := make(chan opened, 1)
	go func() {
		raw, err := l.session.OpenStream()
		stream, err := wrap(ctx, raw, err)
		result <- opened{stream, err}
	}()
	select {
	case got := <-result:
		return got.stream, got.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Stream is closed at the latest when the context ends with which it was opened or accepted.
type Stream struct {
	net.Conn
	outlive func() bool
}

func wrap(ctx context.Context, conn net.Conn, err error) (*Stream, error) {
	if err != nil {
		return nil, err
	}
	return Over(ctx, conn), nil
}

// Over returns a whole connection as one stream, for what is said before it becomes a Link.
func Over(ctx context.Context, conn net.Conn) *Stream {
	return &Stream{conn, context.AfterFunc(ctx, func() { _ = hangUp(conn) })}
}

// hangUp also ends the reads that are waiting, which closing alone would not.
func hangUp(conn net.Conn) error {
	_ = conn.SetDeadline(time.Unix(1, 0))
	return conn.Close()
}

// Close hangs up.
func (s *Stream) Close() error {
	s.outlive()
	return hangUp(s.Conn)
}

// Outlive frees the stream from its context. It reports false if that has ended first.
func (s *Stream) Outlive() bool { return s.outlive() }

// Send writes one message.
func (s *Stream) Send(message any) error {
	encoded, err := json.Marshal(message, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		_, err = s.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(encoded))), encoded...))
	}
	return err
}

// Receive reads one message of up to limit bytes, and nothing beyond it.
func (s *Stream) Receive(message any, limit int) error {
	size, err := readSize(s, limit)
	if err != nil {
		return err
	}
	// It grows with what really comes.
	encoded, err := io.ReadAll(io.LimitReader(s, int64(size)))
	if err != nil {
		return err
	} else if len(encoded) < size {
		return io.ErrUnexpectedEOF
	}
	return json.Unmarshal(encoded, message)
}

// ReceiveSoon is Receive for what the other end says at once.
func (s *Stream) ReceiveSoon(message any) error {
	late := time.AfterFunc(Patience, func() { _ = s.Close() })
	defer late.Stop()
	return s.Receive(message, Small)
}

// UntilHangUp returns a context that ends when the other end hangs up, for a stream on which it has no more to say.
func (s *Stream) UntilHangUp(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		_, _ = s.Read(make([]byte, 1))
		cancel()
	}()
	return ctx, cancel
}

func readSize(from io.Reader, limit int) (int, error) {
	var header [4]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return 0, err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > uint32(limit) {
		return 0, fmt.Errorf("a message has %d bytes, and may have %d", size, limit)
	}
	return int(size), nil
}
