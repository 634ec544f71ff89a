package deviceagent

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/devicelink"
	"github.com/berthworks/berth/internal/mux"
)

const (
	lowestPort  = 1024
	maxMirrored = 64
	// maxCarried leaves streams for a device's syncs and its other boxes.
	maxCarried = devicelink.MaxStreams / 2
)

var errTaken = errors.New("the port is in use on the device")

// mirror has the ports that a box listens on at this machine's localhost. The nil mirror has none.
type mirror struct {
	session *session
	pairing string
	ctx     context.Context
	cancel  context.CancelFunc
	work    sync.WaitGroup
	room    chan struct{}
	// heard is closed once the box's ports are known, or could not be asked for.
	heard     chan struct{}
	markHeard func()

	mu        sync.Mutex
	inBox     []uint16
	ignored   []int
	listeners map[int][]net.Listener
	state     []protocol.MirroredPort
}

func openMirror(s *session, pairing string) *mirror {
	m := &mirror{session: s, pairing: pairing, room: make(chan struct{}, maxCarried), heard: make(chan struct{}), listeners: map[int][]net.Listener{}}
	m.ctx, m.cancel = context.WithCancel(s.ctx)
	m.markHeard = sync.OnceFunc(func() { close(m.heard) })
	m.work.Go(func() { persist(m.ctx, nil, m.follow) })
	return m
}

func (m *mirror) follow() (promptly bool) {
	defer m.hear(nil)
	stream, err := devicelink.Call{Kind: devicelink.Ports, Pairing: m.pairing}.Open(m.ctx, m.session.link)
	if err != nil {
		return false
	}
	defer stream.Close()
	for {
		var ports []uint16
		if stream.Receive(&ports, mux.Small) != nil {
			return false
		}
		m.hear(ports)
	}
}

func (m *mirror) hear(ports []uint16) {
	defer m.markHeard()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.inBox = ports
	m.converge()
}

func (m *mirror) ignore(ports []int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ignored = ports
	m.converge()
}

func (m *mirror) converge() {
	maps.DeleteFunc(m.listeners, func(port int, listeners []net.Listener) bool {
		unwanted := !slices.Contains(m.inBox, uint16(port)) || slices.Contains(m.ignored, port)
		for i := 0; unwanted && i < len(listeners); i++ {
			_ = listeners[i].Close()
		}
		return unwanted
	})
	var state []protocol.MirroredPort
	for _, port := range m.inBox[:min(len(m.inBox), 2*maxMirrored)] {
		state = append(state, protocol.MirroredPort{Port: int(port), Skipped: m.open(int(port))})
	}
	if !slices.Equal(state, m.state) {
		m.state = state
		poke(m.session.changes)
	}
}

// open returns why a port is not mirrored, or nothing if it now is.
func (m *mirror) open(port int) (skipped string) {
	switch {
	case m.listeners[port] != nil:
		return ""
	case slices.Contains(m.ignored, port):
		return "it is ignored"
	case port < lowestPort:
		return "ports below 1024 are left to the device's own services"
	case len(m.listeners) >= maxMirrored:
		return "64 ports are mirrored already"
	}
	listeners, err := listenOnLocalhost(uint16(port))
	if err != nil {
		return err.Error()
	}
	m.listeners[port] = listeners
	for _, listener := range listeners {
		m.work.Go(func() { m.accept(listener, port) })
	}
	return ""
}

// listenOnLocalhost takes both of its addresses, or neither if a program has one. A machine may have no IPv6.
func listenOnLocalhost(port uint16) (listeners []net.Listener, _ error) {
	for _, address := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		at := netip.AddrPortFrom(address, port).String()
		// Other systems let a listener on loopback take the place of one on all addresses.
		taken := runtime.GOOS != "linux" && answers(at)
		if !taken {
			listener, err := net.Listen("tcp", at)
			if err == nil {
				listeners = append(listeners, listener)
			}
			taken = err != nil && (address.Is4() || hasIPv6())
		}
		if taken {
			for _, listener := range listeners {
				_ = listener.Close()
			}
			return nil, errTaken
		}
	}
	return listeners, nil
}

func answers(address string) bool {
	conn, err := net.DialTimeout("tcp", address, 100*time.Millisecond)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

var hasIPv6 = sync.OnceValue(func() bool {
	listener, err := net.Listen("tcp", "[::1]:0")
	if err == nil {
		_ = listener.Close()
	}
	return err == nil
})

func (m *mirror) accept(listener net.Listener, port int) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			rest(m.ctx, reportGap, nil) // for descriptors to come free
			continue
		}
		select {
		case m.room <- struct{}{}:
			m.work.Go(func() {
				defer func() { <-m.room }()
				m.carry(conn.(*net.TCPConn), port)
			})
		default:
			_ = conn.Close()
		}
	}
}

func (m *mirror) carry(conn *net.TCPConn, port int) {
	defer conn.Close()
	defer context.AfterFunc(m.ctx, func() { _ = conn.Close() })()
	if stream, err := (devicelink.Call{Kind: devicelink.Dial, Pairing: m.pairing, Port: port}).Open(m.ctx, m.session.link); err == nil {
		stream.Carry(conn)
	}
}

func (m *mirror) ports() []protocol.MirroredPort {
	if m == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state
}

// close returns once the listeners are closed, which the end of follow sees to.
func (m *mirror) close() {
	if m != nil {
		m.cancel()
		m.work.Wait()
	}
}
