//go:build amd64 || arm64

package local

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/workers/guest/client"
	"github.com/berthworks/berth/internal/workers/providerkit"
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
			if to, ok := client.Dialed(packet[:size]); ok {
				dialed = append(dialed, to)
			}
		}
	})
	return dialed
}

func (n *network) nameFile() providerkit.NameFile { return providerkit.NameFile(n.box.path(namesFile)) }

func (n *network) AddName(name string) error {
	return pathless("note a name", n.nameFile().AddName(name))
}

func (n *network) Names() ([]string, error) {
	names, err := n.nameFile().Names()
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
