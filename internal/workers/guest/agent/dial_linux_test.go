package agent

import (
	"errors"
	"net"
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/want"
)

func TestDialReachesEitherLoopback(t *testing.T) {
	for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		t.Run(address, func(t *testing.T) {
			listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
			if errors.Is(err, unix.EADDRNOTAVAIL) || errors.Is(err, unix.EAFNOSUPPORT) {
				return // a machine may have no IPv6
			}
			want.NoError(t, err)
			port := netip.MustParseAddrPort(listener.Addr().String()).Port()
			conn, err := dialLoopback(port)
			want.NoError(t, err)
			want.NoError(t, errors.Join(conn.CloseWrite(), conn.Close(), listener.Close()))
			_, err = dialLoopback(port)
			want.Equal(t, errors.Is(err, unix.ECONNREFUSED), true)
		})
	}
}

func TestWhichListenersLoopbackReaches(t *testing.T) {
	for address, reached := range map[string]bool{
		"0.0.0.0": true, "127.0.0.1": true, "::": true, "::1": true, "::ffff:127.0.0.1": true, "::ffff:0.0.0.0": true,
		"127.0.0.2": false, "0.0.0.1": false, "::2": false, "::127.0.0.1": false, "::ffff:10.0.0.1": false,
	} {
		if takesLoopback(netip.MustParseAddr(address).AsSlice()) != reached {
			t.Errorf("%s: want %v", address, reached)
		}
	}
}
