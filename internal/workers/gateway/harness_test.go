package gateway

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules/egress"
	"github.com/berthworks/berth/internal/want"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience turns a hang into a failure. It measures nothing.
const patience = time.Minute

// rig is a gateway with all around it: it plays the box's network, the ledger, and the world. Whatever the gateway
// resolves or dials, it reaches only the rig's own listener on loopback.
type rig struct {
	t       *testing.T
	gateway *Gateway
	queries net.PacketConn
	box     *net.TCPListener // what the box's connections arrive on
	host    *net.TCPListener
	dialing chan netip.AddrPort // what the next of the box's connections is to
	closed  chan struct{}
	carrier Carrier

	mu       sync.Mutex
	policy   egress.Policy
	changed  chan struct{}
	stored   []events.EgressDecision
	failing  error
	names    []string
	answers  map[string][]netip.Addr
	resolved []string
	dialed   []string
}

func listen(t *testing.T) *net.TCPListener {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	want.NoError(t, err)
	want.NoError(t, listener.SetDeadline(time.Now().Add(patience)))
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func newRig(t *testing.T, allow ...string) *rig {
	r := &rig{t: t, host: listen(t), policy: egress.Allowing(allow), changed: make(chan struct{}, 1)}
	r.open()
	t.Cleanup(func() { want.NoError(t, r.gateway.Close()) })
	return r
}

func (r *rig) open() {
	var err error
	r.queries, err = net.ListenPacket("udp", "127.0.0.1:0")
	want.NoError(r.t, err)
	r.box, r.dialing, r.closed = listen(r.t), make(chan netip.AddrPort, 1), make(chan struct{})
	r.gateway, err = Open(Config{
		Box: "box", Network: r, Ledger: r, Dialer: Dialer{world: r}, Shared: &Shared{}, Logger: slog.New(slog.DiscardHandler),
		Intercept: func(context.Context, string, uint16) Carrier {
			defer r.lock()()
			return r.carrier
		},
	})
	want.NoError(r.t, err)
}

func (r *rig) lock() (unlock func()) {
	r.mu.Lock()
	return r.mu.Unlock
}

func (r *rig) Queries() net.PacketConn                      { return r.queries }
func (r *rig) Listen(context.Context) (net.Listener, error) { return diverted{r.box, r.dialing}, nil }
func (r *rig) Strays() []netip.AddrPort                     { return nil }
func (r *rig) Names() ([]string, error)                     { return r.names, nil }

func (r *rig) AwaitStrays() error {
	<-r.closed
	return net.ErrClosed
}

func (r *rig) AddName(name string) error {
	defer r.lock()()
	r.names = append(r.names, name)
	return nil
}

func (r *rig) Close() error {
	close(r.closed)
	return r.queries.Close()
}

// diverted gives connections the local address that the box dialed, as tproxy does.
type diverted struct {
	*net.TCPListener
	dialing chan netip.AddrPort
}

type divertedConn struct {
	*net.TCPConn
	dialed netip.AddrPort
}

func (c divertedConn) LocalAddr() net.Addr { return net.TCPAddrFromAddrPort(c.dialed) }

func (l diverted) Accept() (net.Conn, error) {
	conn, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	return divertedConn{conn, <-l.dialing}, nil
}

func (r *rig) Policy(context.Context, string) (egress.Policy, error) {
	defer r.lock()()
	return r.policy, nil
}

func (r *rig) Follow(ctx context.Context, box string, changed func(egress.Policy)) error {
	for {
		policy, _ := r.Policy(ctx, box)
		changed(policy)
		select {
		case <-r.changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r *rig) Record(_ context.Context, _ string, decisions []events.EgressDecision) error {
	defer r.lock()()
	if r.failing == nil {
		r.stored = append(r.stored, decisions...)
	}
	return r.failing
}

func (r *rig) resolve(_ context.Context, host string) ([]netip.Addr, error) {
	defer r.lock()()
	if r.resolved = append(r.resolved, host); r.answers[host] != nil {
		return r.answers[host], nil
	}
	return addresses("192.0.2.1"), nil
}

func (*rig) ownAddresses() ([]netip.Addr, error) { return addresses("198.51.100.1"), nil }

func (r *rig) connect(ctx context.Context, _ netip.Addr, to netip.AddrPort) (net.Conn, error) {
	defer r.lock()()
	if r.dialed = append(r.dialed, to.String()); to.Addr() == netip.MustParseAddr("192.0.2.99") {
		return nil, errors.New("planted")
	}
	return new(net.Dialer).DialContext(ctx, "tcp", r.host.Addr().String())
}

func addresses(list string) (all []netip.Addr) {
	for text := range strings.FieldsSeq(list) {
		all = append(all, netip.MustParseAddr(text))
	}
	return all
}

func question(name string, kind byte) []byte {
	packet := []byte{0xbe, 0xef, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0}
	for label := range strings.SplitSeq(name, ".") {
		packet = append(append(packet, byte(len(label))), label...)
	}
	return append(packet, 0, 0, kind, 0, classIN)
}

func (r *rig) patient(conn net.Conn, err error) net.Conn {
	r.t.Helper()
	want.NoError(r.t, err)
	want.NoError(r.t, conn.SetDeadline(time.Now().Add(patience)))
	r.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (r *rig) lookUp(name string) (code byte, address netip.Addr) {
	conn := r.patient(net.Dial("udp", r.queries.LocalAddr().String()))
	defer conn.Close()
	say(r.t, conn, string(question(name, typeA)))
	reply := make([]byte, 512)
	n, err := conn.Read(reply)
	want.NoError(r.t, err)
	if binary.BigEndian.Uint16(reply[6:]) == 1 {
		address = netip.AddrFrom4([4]byte(reply[n-4 : n]))
	}
	return reply[3] & 0x0f, address
}

func (r *rig) dialAddress(address netip.Addr, port uint16) net.Conn {
	r.dialing <- netip.AddrPortFrom(address, port)
	conn, err := net.Dial("tcp", r.box.Addr().String())
	if errors.Is(err, syscall.ECONNRESET) {
		idle, _ := net.Pipe()
		return cutAtOnce{idle, err}
	}
	return r.patient(conn, err)
}

// cutAtOnce is a connection that was reset before its dialer had seen it open.
type cutAtOnce struct {
	net.Conn
	reset error
}

func (c cutAtOnce) Read([]byte) (int, error)  { return 0, c.reset }
func (c cutAtOnce) Write([]byte) (int, error) { return 0, c.reset }

func (r *rig) dial(name string, port uint16) net.Conn {
	r.t.Helper()
	code, address := r.lookUp(name)
	want.Equal(r.t, code, codeOK)
	return r.dialAddress(address, port)
}

func (r *rig) accept() net.Conn { return r.patient(r.host.Accept()) }

// wantStored compares the decisions since the last call, whichever events they came in.
func (r *rig) wantStored(wanted ...string) {
	r.t.Helper()
	want.NoError(r.t, r.gateway.Record())
	defer r.lock()()
	counts := map[events.EgressVerdict]int64{}
	for _, decision := range r.stored {
		counts[decision.EgressVerdict] += decision.Count
	}
	var got []string
	for v, count := range counts {
		got = append(got, strings.TrimSpace(fmt.Sprintf("%dx %s:%d %t %s%s", count, v.Host, v.Port, v.Allowed, v.Rule, v.Reason)))
	}
	slices.Sort(got)
	want.Equal(r.t, got, wanted)
	r.stored = nil
}

func (r *rig) wantWorldUntouched() {
	r.t.Helper()
	defer r.lock()()
	want.Equal(r.t, slices.Concat(r.resolved, r.dialed), nil)
}

func say(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	want.NoError(t, err)
}

func hear(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	got := make([]byte, len(text))
	_, err := io.ReadFull(conn, got)
	want.NoError(t, err)
	want.Equal(t, string(got), text)
}

// wantCut wants a connection to end with nothing more said.
func wantCut(t *testing.T, conn net.Conn) {
	t.Helper()
	rest, err := io.ReadAll(conn)
	if timeout, ok := errors.AsType[net.Error](err); len(rest) > 0 || ok && timeout.Timeout() {
		t.Fatalf("the connection went on: %q, %v", rest, err)
	}
}
