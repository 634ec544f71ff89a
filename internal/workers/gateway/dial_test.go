package gateway

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/want"
)

func TestWhichAddressesAreClosed(t *testing.T) {
	for closed, list := range map[bool]string{
		true: `0.0.0.0 0.255.255.255 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 127.255.255.255 169.254.0.0 169.254.255.255
			172.16.0.0 172.31.255.255 192.168.0.0 192.168.255.255 224.0.0.0 239.255.255.255 255.255.255.255
			:: ::1 fc00:: fdff::1 fe80::1 fe80::1%eth0 febf::1 ff02::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::ffff:100.64.0.1 ::10.0.0.1
			64:ff9b::10.0.0.1 64:ff9b:1::1 2002:7f00:1::`,
		false: `1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.167.255.255
			192.169.0.0 223.255.255.255 2001:db8::1 ::ffff:192.0.2.1 64:ff9b::192.0.2.1 2002:c000:201::`,
	} {
		for _, address := range addresses(list) {
			if isClosed(address) != closed {
				t.Errorf("%s should be closed: %t", address, closed)
			}
		}
	}
}

func TestOnlyOpenAddressesAreDialed(t *testing.T) {
	aliases := map[string]netip.AddrPort{"any.test": netip.MustParseAddrPort("10.0.0.5:0"), "one.test": netip.MustParseAddrPort("10.0.0.6:445")}
	for _, c := range []struct {
		host            string
		port            uint16
		answers, source string
		dialed          string // nothing, if it is closed
	}{
		{"a.test", 443, "10.0.0.1 ::1 ::ffff:192.168.0.1", "", ""},
		{"a.test", 443, "198.51.100.1 ::ffff:198.51.100.1 203.0.113.1", "", ""}, // the machine's own
		{"a.test", 135, "192.0.2.1", "", ""},
		{"a.test", 139, "192.0.2.1", "", ""},
		{"a.test", 445, "192.0.2.1", "", ""},
		{"a.test", 443, "127.0.0.1 2001:db8::1 192.0.2.99", "", "192.0.2.99:443 [2001:db8::1]:443"},
		{"a.test", 443, "192.0.2.1 2001:db8::1", "2001:db8::2", "[2001:db8::1]:443"},
		{"any.test", 5432, "", "", "10.0.0.5:5432"},
		{"any.test", 445, "", "", ""},
		{"one.test", 80, "", "", "10.0.0.6:445"},
	} {
		world := &rig{host: listen(t), answers: map[string][]netip.Addr{c.host: addresses(c.answers)}}
		dialer := Dialer{Aliases: aliases, Public: addresses("203.0.113.1"), world: world}
		dialer.Source, _ = netip.ParseAddr(c.source)
		conn, err := dialer.dial(t.Context(), c.host, c.port)
		want.Equal(t, strings.Join(world.dialed, " "), c.dialed)
		if c.dialed == "" {
			want.Equal(t, err, error(refusal(events.EgressClosed)))
		} else {
			want.NoError(t, err)
			want.NoError(t, conn.Close())
		}
	}
}

func TestTheMachineKnowsItsOwnAddresses(t *testing.T) {
	own, err := machine{}.ownAddresses()
	want.NoError(t, err)
	want.Equal(t, slices.Contains(own, netip.MustParseAddr("127.0.0.1")), true)
}

func TestAnAllowedNameThatLeadsInsideIsRefused(t *testing.T) {
	r := newRig(t, "*")
	unlock := r.lock()
	r.answers = map[string][]netip.Addr{"inner.test": addresses("172.16.0.1"), "down.test": addresses("192.0.2.99")}
	unlock()
	wantCut(t, r.dial("inner.test", 22))
	wantCut(t, r.dial("down.test", 22))
	r.wantStored("1x down.test:22 true *unreachable", "1x inner.test:22 false closed")
	defer r.lock()()
	want.Equal(t, r.dialed, []string{"192.0.2.99:22"})
}
