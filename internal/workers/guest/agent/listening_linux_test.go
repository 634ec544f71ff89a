package agent

import (
	"errors"
	"net"
	"net/netip"
	"testing"

	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

func TestBothSourcesKnowAListener(t *testing.T) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	want.NoError(t, err)
	defer listener.Close()
	for name, list := range map[string]func(func([]byte, uint16)) error{"diagnostics": askForListeners, "proc": readListeners} {
		t.Run(name, func(t *testing.T) {
			seen := map[string]bool{}
			err := list(func(address []byte, port uint16) {
				at, _ := netip.AddrFromSlice(address)
				seen[netip.AddrPortFrom(at, port).String()] = true
			})
			if errors.Is(err, errors.ErrUnsupported) {
				testenv.Missing(t, "socket diagnostics", "load the kernel module tcp_diag")
			}
			want.NoError(t, err)
			want.Equal(t, seen[listener.Addr().String()], true)
		})
	}
}
