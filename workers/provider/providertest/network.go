package providertest

import (
	"bytes"
	"net/netip"
	"slices"
	"time"

	"github.com/berthworks/berth/workers/provider"
)

// networking needs bash and getent in the box.
func networking(t *trial) {
	as[provider.Networker](t)
	b := t.newBox()
	first, err := as[provider.Networker](t).OpenNetwork(t.ctx, b.ref)
	t.must(err)
	t.must(first.AddName("kept.test"))
	t.must(first.Close())

	b.acrossRestart()
	t.must(b.Start(t.ctx, b.command("getent", "ahostsv4", "asked.test"))) // while nobody listens
	network, err := as[provider.Networker](t).OpenNetwork(t.ctx, b.ref)
	t.must(err)
	defer network.Close()
	if names, err := network.Names(); err != nil || !slices.Equal(names, []string{"kept.test"}) {
		t.Errorf("the names after a restart are %q, %v", names, err)
	}
	query := make([]byte, 512)
	t.must(network.Queries().SetDeadline(time.Now().Add(patience)))
	if _, _, err := network.Queries().ReadFrom(query); err != nil || !bytes.Contains(query, []byte("\x05asked\x04test")) {
		t.Errorf("the box's look-up came as %q, %v", query, err)
	}

	listener, err := network.Listen(t.ctx)
	t.must(err)
	defer listener.Close()
	named := netip.AddrPortFrom(provider.NameRange().Addr().Next(), 443)
	b.sh("bash -c ': >/dev/tcp/" + named.Addr().String() + "/443'")
	conn, err := listener.Accept()
	t.must(err)
	defer conn.Close()
	if got := conn.LocalAddr().String(); got != named.String() {
		t.Errorf("a connection to %s came as one to %s", named, got)
	}
}
