package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/wire"
)

const (
	maxNotice = 2 << 10
	// lastWords is how long a Close waits for a box to make room for the end of its input.
	lastWords = 5 * time.Second
)

// Notice is a DNS packet from or for Peer, or with no Packet an address that the box has dialed.
type Notice struct {
	Peer   netip.AddrPort `json:"peer,omitzero"`
	Packet []byte         `json:"packet,omitzero"`
	// Refusal says why the box has no network.
	Refusal string `json:"refusal,omitzero"`
}

func send(to io.Writer, notice Notice) error {
	encoded, err := wire.Encode(notice, maxNotice)
	if err == nil {
		_, err = to.Write(encoded)
	}
	return err
}

func receive(from io.Reader) (notice Notice, err error) {
	if wire.Read(from, &notice, maxNotice) != nil {
		return Notice{}, errors.New("the box's network was cut off")
	}
	if notice.Refusal != "" {
		return Notice{}, protocol.Errorf(protocol.CodeCannotEnforce,
			"use a kernel that has nf_tables and nft_tproxy, and a runtime that gives boxes that kernel", "%s", wire.Printable(notice.Refusal))
	}
	return notice, nil
}

// openWayOut returns once the relay has the guest's sockets.
func (l *Link) openWayOut(ctx context.Context, purpose byte) (net.Conn, error) {
	conn, err := l.open(ctx, purpose)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := receive(conn); err != nil {
		return nil, errors.Join(ctx.Err(), err, conn.Close())
	}
	return conn, nil
}

// Packets brings a container's DNS queries, and the foreign addresses that it dials in vain. It takes the answers.
type Packets struct{ conn net.Conn }

// Packets needs a guest with a hosted.Container.
func (l *Link) Packets(ctx context.Context) (Packets, error) {
	conn, err := l.openWayOut(ctx, forPackets)
	return Packets{conn}, err
}

// Receive waits for a query or a stray.
func (p Packets) Receive() (Notice, error) { return receive(p.conn) }

// Send answers a query.
func (p Packets) Send(answer Notice) error { return send(p.conn, answer) }

// Close leaves what the box sends later waiting in it.
func (p Packets) Close() error { return p.conn.Close() }

// Accept readies the container for its next TCP connection to a name. Until one is asked for, they wait in the box.
func (l *Link) Accept(ctx context.Context) (*Conn, error) {
	conn, err := l.openWayOut(ctx, forAccept)
	if err != nil {
		return nil, err
	}
	return newConn(conn), nil
}

// Conn is a TCP connection from a box. Each direction is a body, so that a cut never passes for an end.
type Conn struct {
	net.Conn
	dialed netip.AddrPort
	reset  atomic.Bool

	reading sync.Mutex
	from    wire.BodyReader
	writing sync.Mutex
	to      wire.TunnelWriter
	ended   bool
}

func newConn(conn net.Conn) *Conn {
	return &Conn{Conn: conn, from: wire.BodyReader{From: conn}, to: wire.NewTunnelWriter(conn)}
}

// Await returns once the box has connected. It comes before any other use but Close.
func (c *Conn) Await() error {
	notice, err := receive(c.Conn)
	c.dialed = notice.Peer
	return err
}

// LocalAddr is what the box dialed.
func (c *Conn) LocalAddr() net.Addr { return net.TCPAddrFromAddrPort(c.dialed) }

func (c *Conn) Read(p []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	n, err := c.from.Read(p)
	if late, is := errors.AsType[net.Error](err); is && late.Timeout() {
		err = os.ErrDeadlineExceeded
	}
	return n, err
}

func (c *Conn) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.ended {
		return 0, io.ErrClosedPipe
	}
	return c.to.Write(p)
}

// CloseWrite gives the box the end of its input.
func (c *Conn) CloseWrite() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.ended {
		return nil
	}
	c.ended = true
	return c.to.End()
}

// SetLinger with 0 makes Close a reset, as it does for TCP.
func (c *Conn) SetLinger(seconds int) error {
	c.reset.Store(seconds == 0)
	return nil
}

// Close is a reset also if a Write is under way.
func (c *Conn) Close() error {
	if !c.reset.Load() && c.writing.TryLock() {
		c.writing.Unlock()
		late := time.AfterFunc(lastWords, func() { _ = c.Conn.Close() })
		_ = c.CloseWrite() // without it the box sees a reset
		late.Stop()
	}
	return c.Conn.Close()
}
