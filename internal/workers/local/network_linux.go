//go:build amd64 || arm64

package local

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/workers/provider"
)

// straysAtOnce is more than the socket's buffer holds, and keeps a flood from holding the reader for ever.
const straysAtOnce = 1024

// network is the server's copies of a guest's sockets. They keep the box's namespace alive until they are closed.
type network struct {
	box     box
	queries net.PacketConn
	strays  *os.File
	raw     syscall.RawConn // of strays
}

func (p *local) OpenNetwork(ctx context.Context, ref provider.Ref) (provider.Network, error) {
	b, ok := p.box(ref)
	if !ok {
		return nil, provider.ErrNoBox
	}
	return b.openNetwork(ctx)
}

func (b box) openNetwork(ctx context.Context) (_ provider.Network, err error) {
	n := &network{box: b}
	if n.queries, n.strays, err = b.guest().NetworkSockets(ctx); err != nil {
		return nil, err
	}
	if n.raw, err = n.strays.SyscallConn(); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *network) Queries() net.PacketConn { return n.queries }
func (n *network) Close() error            { return errors.Join(n.queries.Close(), n.strays.Close()) }

func (n *network) Listen(ctx context.Context) (net.Listener, error) {
	return n.box.guest().NetworkListener(ctx)
}

func (n *network) AwaitStrays() error {
	return n.raw.Read(func(fd uintptr) bool {
		_, _, err := unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
		return !errors.Is(err, unix.EAGAIN)
	})
}

func (n *network) Strays() (dialed []netip.AddrPort) {
	_ = n.raw.Control(func(fd uintptr) { // a closed socket has none
		var packet [64]byte
		for range straysAtOnce {
			size, _, err := unix.Recvfrom(int(fd), packet[:], unix.MSG_DONTWAIT)
			if err != nil {
				return
			}
			if tcpAt := int(packet[0]&0x0f) * 4; tcpAt >= 20 && size >= tcpAt+4 {
				dialed = append(dialed, netip.AddrPortFrom(netip.AddrFrom4([4]byte(packet[16:20])), binary.BigEndian.Uint16(packet[tcpAt+2:])))
			}
		}
	})
	return dialed
}

// AddName needs no flush, since the caches that the names explain end with the host's kernel.
func (n *network) AddName(name string) error {
	file, err := os.OpenFile(n.box.path(namesFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return pathless("note a name", err)
	}
	// With a mark at both ends, a line that a full disk cut short is no name, and spoils no other.
	_, err = file.WriteString("\n" + name + ";")
	return pathless("note a name", errors.Join(err, file.Close()))
}

func (n *network) Names() (names []string, err error) {
	lines, err := os.ReadFile(n.box.path(namesFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for line := range strings.SplitSeq(string(lines), "\n") {
		if name, whole := strings.CutSuffix(line, ";"); whole {
			names = append(names, name)
		}
	}
	return names, pathless("read the box's names", err)
}

// tryNetwork sets up all that a box with rules needs.
func (b box) tryNetwork(ctx context.Context) error {
	listener, err := b.guest().NetworkListener(ctx)
	if err != nil {
		return err
	}
	defer listener.Close()
	n, err := b.openNetwork(ctx)
	if err != nil {
		return err
	}
	return n.Close()
}
