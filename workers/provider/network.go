package provider

import (
	"context"
	"net"
	"net/netip"
)

// NameRange holds the made-up addresses that stand for host names in a box: 65,536 that no network routes.
func NameRange() netip.Prefix { return netip.PrefixFrom(netip.AddrFrom4([4]byte{198, 19, 0, 0}), 16) }

// Networker is a Provider whose boxes have no way out but the one that it hands to berth, which applies the rules.
type Networker interface {
	// OpenNetwork takes up the way out of a box that runs, whichever server process booted it. What the box sent while
	// nobody had it open is still waiting. If the machine cannot do this, the error has protocol.CodeCannotEnforce.
	OpenNetwork(ctx context.Context, ref Ref) (Network, error)
}

// Network is the outer end of a box's way out, for one run of its processes. All that arrives on it is untrusted.
type Network interface {
	// Queries carries the box's DNS queries, and the answers.
	Queries() net.PacketConn
	// Listen gives the box's TCP connections to any port in NameRange. The LocalAddr of each is what the box dialed.
	// It is called before any such address is given out, so what costs time can wait until then. The caller closes it.
	Listen(ctx context.Context) (net.Listener, error)

	// Strays returns, without waiting, the addresses that the box has dialed in vain since the last call.
	Strays() []netip.AddrPort
	// AwaitStrays returns once there may be some, and fails after Close.
	AwaitStrays() error

	// AddName notes a host name, so that a later server can tell what the addresses in the box's caches stand for.
	AddName(name string) error
	// Names returns those of this run, in the order in which they were added.
	Names() ([]string, error)

	// Close lets go of the box, which keeps its end.
	Close() error
}
