package gateway

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/berthworks/berth/events"
)

const (
	dialLimit = 30 * time.Second
	// nextAddressAfter is how long one of a host's addresses has, while others are left to try.
	nextAddressAfter = 3 * time.Second
)

// refusal is why the Dialer did not try.
type refusal events.EgressReason

func (r refusal) Error() string { return "berth refused the connection: " + string(r) }

// Dialer connects to hosts for one box.
type Dialer struct {
	// Aliases gives some names an address, closed or not. With port 0 the box chooses the port.
	Aliases map[string]netip.AddrPort
	// Public has the addresses by which others know this machine.
	Public []netip.Addr
	// Source is where connections leave from, if it is valid. With NoSource, the box's is gone and none is made.
	Source   netip.Addr
	NoSource bool

	world world
}

// world is the network, which tests replace.
type world interface {
	resolve(ctx context.Context, host string) ([]netip.Addr, error)
	ownAddresses() ([]netip.Addr, error)
	connect(ctx context.Context, from netip.Addr, to netip.AddrPort) (net.Conn, error)
}

func isClosedPort(port uint16) bool { return port == 135 || port == 139 || port == 445 }

// isClosed reports whether an address leads to the machine itself or to a private network.
func isClosed(address netip.Addr) bool {
	address = address.Unmap().WithZone("")
	in := func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(address) }
	switch octets := address.As16(); {
	case in("64:ff9b::/96"): // NAT64
		return isClosed(netip.AddrFrom4([4]byte(octets[12:])))
	case in("2002::/16"): // 6to4
		return isClosed(netip.AddrFrom4([4]byte(octets[2:6])))
	}
	return !address.IsGlobalUnicast() || address.IsPrivate() || slices.ContainsFunc([]string{"0.0.0.0/8", "100.64.0.0/10", "::/96", "64:ff9b:1::/48"}, in)
}

// IsClosed reports whether a connection that is made for a member must not go there, since no box's could.
func IsClosed(to netip.AddrPort) bool {
	own, err := machine{}.ownAddresses()
	return err != nil || isClosedPort(to.Port()) || isClosed(to.Addr()) || slices.Contains(own, to.Addr().Unmap().WithZone(""))
}

// dial connects to the very addresses that it has judged, so a name that changes its answer gains nothing.
func (d Dialer) dial(ctx context.Context, host string, port uint16) (conn net.Conn, err error) {
	if d.world == nil {
		d.world = machine{}
	}
	ctx, cancel := context.WithTimeout(ctx, dialLimit)
	defer cancel()
	targets, err := d.targets(ctx, host, port)
	for i, target := range targets {
		limit := nextAddressAfter
		if i == len(targets)-1 {
			limit = dialLimit
		}
		ctx, cancel := context.WithTimeout(ctx, limit)
		conn, err = d.world.connect(ctx, d.Source, target)
		if cancel(); err == nil {
			break
		}
	}
	return conn, err
}

// targets returns at least one, or an error.
func (d Dialer) targets(ctx context.Context, host string, port uint16) (targets []netip.AddrPort, err error) {
	alias, aliased := d.Aliases[host]
	switch {
	case d.NoSource:
		return nil, refusal(events.EgressNoSource)
	case alias.Port() != 0:
		return []netip.AddrPort{alias}, nil
	case isClosedPort(port):
		return nil, refusal(events.EgressClosed)
	case aliased:
		return []netip.AddrPort{netip.AddrPortFrom(alias.Addr(), port)}, nil
	}
	found, err := d.world.resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	own, err := d.world.ownAddresses()
	if err != nil {
		return nil, err
	}
	err = refusal(events.EgressClosed)
	for _, address := range found {
		if address = address.Unmap().WithZone(""); isClosed(address) || slices.Contains(own, address) || slices.Contains(d.Public, address) {
			continue
		}
		if err = errors.New("the host has no address of the source address's family"); !d.Source.IsValid() || d.Source.Is4() == address.Is4() {
			targets = append(targets, netip.AddrPortFrom(address, port))
		}
	}
	if len(targets) == 0 {
		return nil, err
	}
	// IPv4 first, since a route for IPv6 that leads nowhere is common.
	slices.SortStableFunc(targets, func(a, b netip.AddrPort) int { return a.Addr().BitLen() - b.Addr().BitLen() })
	return targets, nil
}

type machine struct{}

// resolve asks for the rooted name, so that the machine's search domains make no other of it.
func (machine) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host+".")
}

func (machine) ownAddresses() (own []netip.Addr, err error) {
	all, err := net.InterfaceAddrs()
	for _, one := range all {
		if prefix, err := netip.ParsePrefix(one.String()); err == nil {
			own = append(own, prefix.Addr().Unmap())
		}
	}
	return own, err
}

func (machine) connect(ctx context.Context, from netip.Addr, to netip.AddrPort) (net.Conn, error) {
	var dialer net.Dialer
	if from.IsValid() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(from, 0))
	}
	return dialer.DialContext(ctx, "tcp", to.String())
}
