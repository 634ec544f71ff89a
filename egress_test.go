package berth_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

// startMirror starts a node for which a.test, b.test and c.test are a host on loopback that answers with its caller's address.
func startMirror(t *testing.T, pool ...string) *node {
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		from, _, _ := net.SplitHostPort(r.RemoteAddr)
		_, _ = io.WriteString(w, from)
	}))
	t.Cleanup(host.Close)
	config := berth.EgressConfig{Pool: pool}
	for _, name := range []string{"a", "b", "c"} {
		config.HostAliases = append(config.HostAliases, name+".test="+host.Listener.Addr().String())
	}
	return startNode(t, berth.Config{Egress: config})
}

// reachedFrom returns the address that each host saw a box come from, or "-".
func (n *node) reachedFrom(box string, hosts ...string) string {
	n.t.Helper()
	seen := n.sh(box, `command -v curl >/dev/null || exit 0; for host in `+strings.Join(hosts, " ")+`; do curl -s $host || printf -; echo; done`)
	if seen == "" {
		testenv.Missing(n.t, "curl", "install the package curl")
	}
	return strings.Join(strings.Fields(seen), " ")
}

func (n *node) egressLog(box string) (lines []string) {
	entries, err := n.EgressLog(n.ctx, protocol.EgressLogRequest{Box: box})
	want.NoError(n.t, err)
	for _, e := range entries {
		lines = append(lines, fmt.Sprintf("%dx %s:%d %t %s%s", e.Count, e.Host, e.Port, e.Allowed, e.Rule, e.Reason))
	}
	slices.Sort(lines)
	return lines
}

func TestNetworkRulesFollowABoxThroughItsLife(t *testing.T) {
	t.Parallel()
	n := startMirror(t)
	n.boot(protocol.BootRequest{Name: "dev", Allow: []string{"a.test", "b.test"}})
	_, err := n.RemoveEgress(n.ctx, protocol.RemoveEgressRequest{Box: "dev", Hosts: []string{"b.test"}})
	want.NoError(t, err)
	_, err = n.AllowEgress(n.ctx, protocol.EgressRuleRequest{Box: "dev", Hosts: []string{"c.test"}, ForMs: time.Hour.Milliseconds()})
	want.NoError(t, err)
	after := func(box protocol.Box, err error) {
		t.Helper()
		want.NoError(t, err)
		want.Equal(t, n.reachedFrom(box.ID, "a.test", "b.test", "c.test"), "127.0.0.1 - 127.0.0.1")
	}
	after(n.Pause(n.ctx, "dev"))
	after(n.Sleep(n.ctx, "dev"))
	after(n.Restart(n.ctx, "dev"))
	paused, err := n.Pause(n.ctx, "dev")
	n.restart()
	after(paused, err)
	after(n.Fork(n.ctx, protocol.ForkRequest{Box: "dev", Name: "fork"}))
	n.sh("dev", "touch work")
	_, err = n.Remove(n.ctx, protocol.RemoveRequest{Box: "dev"})
	want.NoError(t, err)
	after(n.Undelete(n.ctx, protocol.UndeleteRequest{Box: "dev"}))
	want.Equal(t, n.egressLog("dev"), []string{"5x a.test:80 true a.test", "5x b.test:0 false ", "5x c.test:80 true c.test"})
}

func TestABoxWithoutRulesIsRefusedAtOnceAndCanBeAllowed(t *testing.T) {
	t.Parallel()
	n := startMirror(t)
	n.boot(protocol.BootRequest{Name: "dev"})
	// A box has no interface by which a packet could leave.
	want.Equal(t, n.reachedFrom("dev", "a.test", "192.0.2.1:81", "127.0.0.1:81"), "- - -")
	want.Equal(t, len(n.events(protocol.EventsRequest{Type: "egress.decided"})) > 0, true)
	_, err := n.AllowEgress(n.ctx, protocol.EgressRuleRequest{Box: "dev", Hosts: []string{"*:80"}})
	want.NoError(t, err)
	want.Equal(t, n.reachedFrom("dev", "a.test", "a.test:81", "192.0.2.1"), "127.0.0.1 - -")
	want.Equal(t, n.egressLog("dev"), []string{
		"1x 192.0.2.1:80 false address", "1x 192.0.2.1:81 false address", "1x a.test:0 false ", "1x a.test:80 true *:80", "1x a.test:81 false ",
	})
}

func TestADenialOrAnExpiryCutsAConnection(t *testing.T) {
	t.Parallel()
	host, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	want.NoError(t, err)
	defer host.Close()
	hung := time.Now().Add(time.Minute)
	want.NoError(t, host.SetDeadline(hung))
	n := startNode(t, berth.Config{Egress: berth.EgressConfig{HostAliases: []string{"a.test=" + host.Addr().String()}}})
	n.boot(protocol.BootRequest{Name: "dev"})
	rule := protocol.EgressRuleRequest{Box: "dev", Hosts: []string{"a.test"}}
	for _, end := range []func() error{
		func() error {
			_, err := n.DenyEgress(n.ctx, rule)
			return err
		},
		func() error {
			_, err := n.AllowEgress(n.ctx, protocol.EgressRuleRequest{Box: "dev", Hosts: rule.Hosts, ForMs: 1})
			return err
		},
		func() error {
			_, err := n.Remove(n.ctx, protocol.RemoveRequest{Box: "dev"})
			return err
		},
	} {
		rule.ForMs = time.Hour.Milliseconds()
		_, err := n.AllowEgress(n.ctx, rule)
		want.NoError(t, err)
		n.sh("dev", `bash -c 'exec 3<>/dev/tcp/a.test/22; cat <&3 &' >/dev/null 2>&1`)
		conn, err := host.Accept()
		want.NoError(t, err)
		want.NoError(t, errors.Join(conn.SetDeadline(hung), end()))
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, io.EOF) {
			t.Fatalf("the connection was not cut: %v", err)
		}
		want.NoError(t, conn.Close())
	}
}

func TestConnectionsLeaveFromTheBoxsOwnAddress(t *testing.T) {
	t.Parallel()
	n := startMirror(t, "one=127.0.0.2=192.0.2.2", "two=127.0.0.3")
	box := n.boot(protocol.BootRequest{Name: "dev", Allow: []string{"a.test"}, EgressIP: "dedicated"})
	want.Equal(t, box.EgressIP, &events.EgressAddress{ID: "one", PublicIP: "192.0.2.2"})
	other := n.boot(protocol.BootRequest{Allow: []string{"a.test"}, EgressIP: "auto"})
	fork, err := n.Fork(n.ctx, protocol.ForkRequest{Box: "dev"})
	want.NoError(t, err)
	want.Equal(t, fork.EgressIP, nil)
	n.sh("dev", "touch work")
	_, err = n.Remove(n.ctx, protocol.RemoveRequest{Box: "dev"})
	want.NoError(t, err)
	_, err = n.Undelete(n.ctx, protocol.UndeleteRequest{Box: "dev"})
	want.NoError(t, err)
	from := func() []string {
		return []string{n.reachedFrom("dev", "a.test"), n.reachedFrom(other.ID, "a.test"), n.reachedFrom(fork.ID, "a.test")}
	}
	want.Equal(t, from(), []string{"127.0.0.2", "127.0.0.3", "127.0.0.1"})

	n.config.Egress.Pool = n.config.Egress.Pool[:1]
	n.restart()
	want.Equal(t, from(), []string{"127.0.0.2", "-", "127.0.0.1"})
	want.Equal(t, n.egressLog(other.ID), []string{"1x a.test:80 false no-source", "1x a.test:80 true a.test"})
}

func TestAProviderThatCannotFilterRefusesRules(t *testing.T) {
	t.Parallel()
	n, p := startUnruly(t, time.Minute)
	_, err := n.Boot(n.ctx, protocol.BootRequest{Provider: p.ID(), Allow: []string{"a.test"}})
	want.Code(t, err, protocol.CodeCannotEnforce)
	want.Equal(t, len(p.has()), 0)
	rule := protocol.EgressRuleRequest{Box: n.boot(protocol.BootRequest{Provider: p.ID()}).ID, Hosts: []string{"a.test"}}
	_, err = n.DenyEgress(n.ctx, rule)
	want.Code(t, err, protocol.CodeCannotEnforce)
}
