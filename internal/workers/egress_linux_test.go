package workers_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/rules/device"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers"
	"github.com/berthworks/berth/workers/provider"
)

// upstream keeps a request for /hold open until it is released or cut, and tells of all requests.
type upstream struct {
	address netip.AddrPort
	events  chan string
	release chan struct{}
}

func newUpstream(t *testing.T) *upstream {
	u := &upstream{events: make(chan string, 16), release: make(chan struct{})}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if u.events <- r.URL.Path + r.Header.Get("Key"); r.URL.Path == "/hold" {
			select {
			case <-u.release:
			case <-r.Context().Done():
				u.events <- "cut"
			}
		}
		_, _ = io.WriteString(w, "ok"+r.Header.Get("Key"))
	}))
	t.Cleanup(server.Close)
	u.address = netip.MustParseAddrPort(server.Listener.Addr().String())
	return u
}

func (p *pair) wantNext(u *upstream, event string) {
	p.t.Helper()
	select {
	case got := <-u.events:
		want.Equal(p.t, got, event)
	case <-p.ctx.Done():
		p.t.Fatalf("the host never saw %s", event)
	}
}

func (p *pair) egressLog(box string) string {
	log, err := p.EgressLog(p.ctx, p.caller, protocol.EgressLogRequest{Box: box})
	want.NoError(p.t, err)
	var lines []string
	for _, e := range log.Entries {
		lines = append(lines, fmt.Sprintf("%dx %s %t", e.Count, e.Host, e.Allowed))
	}
	slices.Sort(lines)
	return strings.Join(lines, ", ")
}

func TestAnotherNodeFollowsTheLeadersRules(t *testing.T) {
	t.Parallel()
	u := newUpstream(t)
	p := newPair(t, u.address)
	id := p.boot(protocol.BootRequest{Node: far}).ID
	want.Equal(t, p.sh(id, "curl -s a.test/early"), "")
	want.Contains(t, p.rig.Story(), "egress.decided exec.finished")

	rule := protocol.EgressRuleRequest{Box: id, Hosts: []string{"a.test"}}
	_, err := p.AllowEgress(p.ctx, p.caller, rule)
	want.NoError(t, err)
	p.start(id, "curl -s a.test/hold")
	p.wantNext(u, "/hold")
	_, err = p.DenyEgress(p.ctx, p.caller, rule)
	want.NoError(t, err)
	p.wantNext(u, "cut")
	want.Equal(t, p.egressLog(id), "1x a.test false, 1x a.test false, 1x a.test true")
}

func TestConnectionsOutliveAFailoverAndTheNextLeaderHearsOfThem(t *testing.T) {
	t.Parallel()
	for _, name := range []string{testrig.Node, far} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUpstream(t)
			p := newPair(t, u.address)
			id := p.boot(protocol.BootRequest{Node: name, Allow: []string{"a.test"}}).ID
			p.sh(id, "curl -V")
			p.start(id, `curl -s "a.test/held-$(curl -s a.test/hold)$(curl -s b.test/denied)"; curl -s a.test/hold`)
			p.wantNext(u, "/hold")

			p.endTerm()
			u.release <- struct{}{}
			p.wantNext(u, "/held-ok")
			p.wantNext(u, "/hold")

			p.lead()
			want.Equal(t, p.egressLog(id), "1x b.test false, 3x a.test true")
			_, err := p.DenyEgress(p.ctx, p.caller, protocol.EgressRuleRequest{Box: id, Hosts: []string{"a.test"}})
			want.NoError(t, err)
			p.wantNext(u, "cut")
		})
	}
}

func TestANodeLongWithoutALeaderCutsItsBoxesOffUntilItHasOne(t *testing.T) {
	t.Parallel()
	u := newUpstream(t)
	p := newPair(t, u.address)
	p.hosts[far].SetLeaderlessLimit(time.Second)
	id := p.boot(protocol.BootRequest{Node: far, Allow: []string{"a.test"}}).ID
	p.sh(id, "curl -V && mkfifo tried")
	p.start(id, "curl -s a.test/hold; curl -s a.test/cut-off; echo > tried")
	p.wantNext(u, "/hold")
	p.unlink()
	p.wantNext(u, "cut")
	p.runOnFarItself("cat", "tried")

	p.link()
	want.Equal(t, p.sh(id, "curl -s a.test/back"), "ok")
	p.wantNext(u, "/back")
}

func (p *pair) setSecret(hosts ...string) {
	_, err := p.SetSecret(p.ctx, p.caller, protocol.SecretRequest{Name: "KEY", Value: "sk-real-value", Hosts: hosts})
	want.NoError(p.t, err)
}

func TestAnotherNodeAndADevicePutSecretsIn(t *testing.T) {
	t.Parallel()
	u := newUpstream(t)
	p := newPair(t, u.address)
	p.setSecret("http://a.test", "b.test")
	p.addDevice(u.address)
	var keys [][]byte
	for _, r := range []protocol.BootRequest{{Node: far}, {Provider: "device:desk"}} {
		r.Allow, r.Secrets = []string{"a.test", "b.test"}, []string{"KEY"}
		id := p.boot(r).ID
		want.Equal(t, p.sh(id, `curl -s -H "Key: $KEY" a.test/`), "ok*************")
		p.wantNext(u, "/sk-real-value")
		// The box trusts the node's certificate, or it would get no answer. The host itself speaks no TLS.
		want.Contains(t, p.sh(id, "curl -sS https://b.test/"), "berth: the request to b.test failed")
		block, _ := pem.Decode([]byte(p.sh(id, "cat $NODE_EXTRA_CA_CERTS")))
		root, err := x509.ParseCertificate(block.Bytes)
		want.NoError(t, err)
		keys = append(keys, root.RawSubjectPublicKeyInfo)
	}
	if slices.Equal(keys[0], keys[1]) {
		t.Error("the fleet's boxes trust the certificates that a device gets")
	}
}

// addDevice has the caller's device desk lend its boxes, which reach a.test and b.test at upstream.
func (p *pair) addDevice(upstream netip.AddrPort) {
	fingerprint := strings.Repeat("a", 64)
	_, err := p.rig.DoAs(p.caller.Actor, device.Invite{ID: "desk", Hash: "join"})
	want.NoError(p.t, err)
	id := p.rig.Must(device.Enrol{Hash: "join", Request: protocol.EnrolRequest{Name: "desk", Fingerprint: fingerprint}}).(device.Device).Provider()
	host := workers.NewHost(workers.HostConfig{
		Providers: []provider.Provider{openLocal(p.t)}, LentAs: id, Scratch: p.t.TempDir(), Aliases: map[string]netip.AddrPort{"a.test": upstream, "b.test": upstream},
	})
	toLeader, toDevice := nodelink.Pipe()
	lent, taken := nodelink.Routes{}, make(chan struct{})
	end := host.Lend(lent, toLeader)
	var serving sync.WaitGroup
	serving.Go(func() { toLeader.Serve(p.t.Context(), lent) })
	serving.Go(func() {
		_ = p.Borrow(p.t.Context(), service.Lender{Provider: id, Link: toDevice, Taken: func() { close(taken) }})
	})
	p.t.Cleanup(func() {
		serving.Wait()
		end()
		want.NoError(p.t, host.Close())
	})
	<-taken
}

func TestANodeIsToldOnlyOfItsOwnBoxes(t *testing.T) {
	t.Parallel()
	p := newPair(t, netip.AddrPort{})
	p.setSecret("a.test")
	own := p.boot(protocol.BootRequest{Node: far, Secrets: []string{"KEY"}}).ID
	other := p.boot(protocol.BootRequest{Node: testrig.Node, Secrets: []string{"KEY"}}).ID
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	want.NoError(t, err)
	public, err := x509.MarshalPKIXPublicKey(&key.PublicKey)
	want.NoError(t, err)
	now := time.Now().UTC()
	decision := events.EgressDecision{EgressVerdict: events.EgressVerdict{Host: "a.test"}, Count: 1, FirstAt: now, LastAt: now}
	ask := func(method, box, host string, decisions ...events.EgressDecision) error {
		_, err := nodelink.Method[map[string]any, any]{Name: method}.Call(p.ctx, p.toLeader, map[string]any{
			"box": box, "host": host, "publicKey": public, "binding": events.Binding{Host: host, Port: 443}, "decisions": decisions,
		})
		return err
	}
	for _, method := range []string{"egress.policy", "egress.follow", "egress.record", "secret.bindings", "secret.values", "secret.sign"} {
		want.NoError(t, ask(method, own, "a.test", decision))
		want.Code(t, ask(method, other, "a.test", decision), protocol.CodeForbidden)
		want.Code(t, ask(method, "", "a.test", decision), protocol.CodeForbidden)
	}
	want.Code(t, ask("secret.sign", own, "b.test"), protocol.CodeForbidden)
	want.Code(t, ask("egress.record", own, "", slices.Repeat([]events.EgressDecision{decision}, 65)...), protocol.CodeInvalidRequest)
	decision.Host = "\x1b[2J"
	want.Code(t, ask("egress.record", own, "", decision), protocol.CodeInvalidRequest)
}
