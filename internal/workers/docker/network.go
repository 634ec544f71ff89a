package docker

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/relay"
	"github.com/berthworks/berth/internal/workers/providerkit"
	"github.com/berthworks/berth/workers/provider"
)

const (
	// What a box sends beyond these, before the gateway has taken them, is dropped.
	maxQueries, maxStrays = 256, 1024
	// relinkPause is the wait before a relay that has ended is replaced.
	relinkPause = 500 * time.Millisecond
)

// network is a box's way out, carried by whichever relay the run has. It is its own net.PacketConn.
type network struct {
	providerkit.NameFile
	p    *docker
	box  box
	boot string
	ctx  context.Context
	stop context.CancelFunc

	packets  atomic.Pointer[relay.Packets]
	queries  chan relay.Notice
	deadline atomic.Pointer[time.Time]

	mu        sync.Mutex
	strays    []netip.AddrPort
	hasStrays chan struct{}
}

func (p *docker) OpenNetwork(ctx context.Context, ref provider.Ref) (provider.Network, error) {
	c, err := p.running(ctx, box(ref))
	if err != nil {
		return nil, err
	} else if c.HostConfig.Runtime == gVisor {
		return nil, protocol.Errorf(protocol.CodeCannotEnforce, "leave out either the network rules or config.runtime",
			"a box under gVisor can have no network, since gVisor cannot divert its connections")
	}
	n := &network{
		NameFile: providerkit.NameFile(p.note(box(ref), namesNote)), p: p, box: box(ref), boot: c.boot(),
		queries: make(chan relay.Notice, maxQueries), hasStrays: make(chan struct{}, 1),
	}
	if !c.State.Paused {
		if err := n.openPackets(ctx); err != nil {
			return nil, err
		}
	}
	n.ctx, n.stop = context.WithCancel(context.Background())
	go n.receive()
	return n, nil
}

// link fails with provider.ErrOtherBoot once the run has ended.
func (n *network) link(ctx context.Context) (*link, error) {
	l, err := n.p.linkTo(ctx, n.box)
	if errors.Is(err, provider.ErrAsleep) || errors.Is(err, provider.ErrNoBox) || errors.Is(err, errClosed) || err == nil && l.boot != n.boot {
		return nil, provider.ErrOtherBoot
	}
	return l, err
}

func (n *network) openPackets(ctx context.Context) error {
	l, err := n.link(ctx)
	if err != nil {
		return err
	}
	packets, err := l.Packets(ctx)
	if err == nil {
		n.packets.Store(&packets)
	}
	return err
}

// retry waits after a failure, and reports whether another try could help.
func (n *network) retry(ctx context.Context, err error) bool {
	pause := time.After(relinkPause)
	if errors.Is(err, provider.ErrOtherBoot) {
		pause = nil
	}
	select {
	case <-pause:
		return true
	case <-ctx.Done():
		return false
	}
}

func (n *network) receive() {
	for err := error(nil); ; err = n.openPackets(n.ctx) {
		if packets := n.packets.Load(); packets != nil && err == nil {
			stop := context.AfterFunc(n.ctx, func() { _ = packets.Close() })
			for notice, err := packets.Receive(); err == nil; notice, err = packets.Receive() {
				n.take(notice)
			}
			stop()
			_ = packets.Close()
		}
		if !n.retry(n.ctx, err) {
			return
		}
	}
}

func (n *network) take(notice relay.Notice) {
	if len(notice.Packet) > 0 {
		select {
		case n.queries <- notice:
		default:
		}
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.strays) < maxStrays && notice.Peer.Addr().Is4() {
		n.strays = append(n.strays, notice.Peer)
	}
	select {
	case n.hasStrays <- struct{}{}:
	default:
	}
}

func (n *network) Strays() (dialed []netip.AddrPort) {
	n.mu.Lock()
	defer n.mu.Unlock()
	dialed, n.strays = n.strays, nil
	return dialed
}

func (n *network) AwaitStrays() error {
	select {
	case <-n.hasStrays:
		return nil
	case <-n.ctx.Done():
		return net.ErrClosed
	}
}

func (n *network) Close() error {
	n.stop()
	if packets := n.packets.Load(); packets != nil {
		return packets.Close()
	}
	return nil
}

func (n *network) Queries() net.PacketConn { return n }

func (n *network) ReadFrom(into []byte) (int, net.Addr, error) {
	var late <-chan time.Time
	if deadline := n.deadline.Load(); deadline != nil && !deadline.IsZero() {
		late = time.After(time.Until(*deadline))
	}
	select {
	case query := <-n.queries:
		return copy(into, query.Packet), net.UDPAddrFromAddrPort(query.Peer), nil
	case <-late:
		return 0, nil, os.ErrDeadlineExceeded
	case <-n.ctx.Done():
		return 0, nil, net.ErrClosed
	}
}

func (n *network) WriteTo(answer []byte, to net.Addr) (int, error) {
	peer, isUDP := to.(*net.UDPAddr)
	if packets := n.packets.Load(); packets != nil && isUDP {
		return len(answer), packets.Send(relay.Notice{Peer: peer.AddrPort(), Packet: answer})
	}
	return 0, net.ErrClosed
}

func (n *network) LocalAddr() net.Addr              { return &net.UDPAddr{Port: 53} }
func (n *network) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
func (n *network) SetDeadline(at time.Time) error   { return n.SetReadDeadline(at) }

// SetReadDeadline holds for the reads that begin later.
func (n *network) SetReadDeadline(at time.Time) error {
	n.deadline.Store(&at)
	return nil
}

// listener is for one goroutine to accept from.
type listener struct {
	*network
	ctx  context.Context
	stop context.CancelFunc
	// next is what Listen has asked for. closeFirst stops its closing with the listener.
	next       *relay.Conn
	closeFirst func() bool
}

func (n *network) Listen(ctx context.Context) (net.Listener, error) {
	first, err := n.askForConnection(ctx)
	if err != nil {
		return nil, err
	}
	l := &listener{network: n, next: first}
	l.ctx, l.stop = context.WithCancel(n.ctx)
	l.closeFirst = context.AfterFunc(l.ctx, func() { _ = first.Close() })
	return l, nil
}

func (n *network) askForConnection(ctx context.Context) (*relay.Conn, error) {
	l, err := n.link(ctx)
	if err != nil {
		return nil, err
	}
	return l.Accept(ctx)
}

func (l *listener) Accept() (_ net.Conn, err error) {
	conn := l.next
	if l.next = nil; conn != nil {
		l.closeFirst()
	} else if conn, err = l.askForConnection(l.ctx); err != nil {
		l.retry(l.ctx, err)
		return nil, err
	}
	stop := context.AfterFunc(l.ctx, func() { _ = conn.Close() })
	if err := conn.Await(); !stop() || err != nil {
		_ = conn.Close()
		return nil, cmp.Or(err, net.ErrClosed)
	}
	return conn, nil
}

func (l *listener) Addr() net.Addr { return &net.TCPAddr{} }

func (l *listener) Close() error {
	l.stop()
	return nil
}
