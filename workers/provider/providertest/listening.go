package providertest

import (
	"slices"

	"github.com/berthworks/berth/workers/provider"
)

func init() {
	optionalPromises = append(optionalPromises, promise{name: "the ports that can be dialed are listed", try: listingPorts})
}

func listingPorts(t *trial) {
	b := t.newBox()
	b.listen("127.0.0.1", 7003, "pass")
	lister, offered := b.Box.(provider.PortLister)
	if !offered {
		t.Fatal("the provider declares Ports, and its box is no PortLister")
	}
	b.listen("0.0.0.0", 7001, "pass")
	b.listen("127.0.0.2", 7002, "pass")
	want := []uint16{7001, 7003}
	if b.run(b.script("grep -q lo /proc/net/if_inet6")).ExitCode == 0 {
		b.listen("::1", 7003, "pass")
		b.listen("::", 7004, "pass")
		want = append(want, 7004)
	}
	if got, err := lister.Listening(t.ctx); err != nil || !slices.Equal(got, want) {
		t.Errorf("got the ports %v and %v, want %v", got, err, want)
	}
}
