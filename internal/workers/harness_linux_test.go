package workers_test

import (
	"context"
	"net/netip"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/vault"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers"
	"github.com/berthworks/berth/workers/provider"
)

const far = "n2"

// pair is a leader, with a real log, and the node far. Both have real boxes.
type pair struct {
	*service.Service
	t      testing.TB
	ctx    context.Context
	dir    string
	rig    *testrig.Rig
	hosts  map[string]*workers.Host
	locals map[string]provider.Provider
	caller service.Caller
	// toLeader is far's end of its link.
	toLeader *nodelink.Link
	unlink   func()
	endTerm  func()
	// tamper, if set, changes what far serves on its next links.
	tamper func(nodelink.Routes)
}

// newPair has each node's boxes reach a.test and b.test at upstream. far also has the extra providers.
func newPair(t testing.TB, upstream netip.AddrPort, extra ...provider.Provider) *pair {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	p := &pair{t: t, ctx: ctx, dir: t.TempDir(), hosts: map[string]*workers.Host{}, locals: map[string]provider.Provider{}}
	for name, more := range map[string][]provider.Provider{testrig.Node: nil, far: extra} {
		local := openLocal(t)
		host := workers.NewHost(workers.HostConfig{
			Providers: append(more, local), Scratch: filepath.Join(p.dir, name), Aliases: map[string]netip.AddrPort{"a.test": upstream, "b.test": upstream},
		})
		t.Cleanup(func() { want.NoError(t, host.Close()) })
		p.hosts[name], p.locals[name] = host, local
	}
	p.rig = testrig.On(t, testrig.NewLog(t))
	p.lead()
	t.Cleanup(func() { p.endTerm() })
	return p
}

// openLocal returns a provider whose boxes are removed when the test ends.
func openLocal(t testing.TB) provider.Provider {
	dir := t.TempDir()
	local, err := workers.Local(dir, dir, nil)
	want.NoError(t, err)
	t.Cleanup(func() {
		refs, err := local.List(context.Background())
		want.NoError(t, err)
		for _, ref := range refs {
			want.NoError(t, local.Remove(context.Background(), ref))
		}
		want.NoError(t, local.(interface{ DeleteAllSaved(context.Context) error }).DeleteAllSaved(context.Background()))
	})
	return local
}

// door is where requests come in.
type door struct{ service.Server }

func (door) Via(context.Context) string { return testrig.Node }

// lead begins a term, and links far.
func (p *pair) lead() {
	sealer, err := vault.Open(filepath.Join(p.dir, "keys"), filepath.Join(p.dir, "blobs"), time.Now)
	want.NoError(p.t, err)
	boxes := workers.NewBoxes(workers.BoxesConfig{
		Node: testrig.Node, Host: p.hosts[testrig.Node], Vault: sealer, Uploads: filepath.Join(p.dir, "uploads"), Patience: workers.DefaultPatience, Logger: testrig.Quiet,
	})
	pool := workers.NewPool(testrig.Node, boxes, testrig.Quiet)
	p.rig.Config.Transport, p.rig.Config.Now = pool, time.Now
	want.NoError(p.t, p.rig.Open())
	s := &service.Service{Engine: p.rig.Engine, Vault: sealer, Boxes: boxes, Node: testrig.Node, Server: door{}, Egress: service.EgressParts{Engine: p.rig.Engine}}
	boxes.UseSecrets(s.SecretsOf, filepath.Join(p.dir, "authority"))
	boxes.UseProviderKeys(s.SecretNamed)
	stopNetwork := boxes.UseNetwork(s.Egress)
	pool.Start(s.Engine)
	want.NoError(p.t, s.Engine.Lead(p.ctx))
	s.OpenSessions("token")
	p.Service, p.caller = s, service.Caller{Session: s.Owner()}
	p.rig.Must(node.Describe{Node: testrig.Node, NodeDescribed: events.NodeDescribed{Providers: p.hosts[testrig.Node].Offers()}})
	p.link()
	p.endTerm = sync.OnceFunc(func() {
		p.unlink()
		for _, closer := range []func() error{s.CloseSessions, pool.Close, stopNetwork, boxes.Close} {
			want.NoError(p.t, closer())
		}
		p.rig.Stop()
	})
}

func (p *pair) link() {
	toLeader, toNode := nodelink.Pipe()
	lent, answered := nodelink.Routes{}, nodelink.Routes{}
	end, remote := p.hosts[far].Lend(lent, toLeader), p.Boxes.Expect(far, toNode, answered)
	if p.tamper != nil {
		p.tamper(lent)
	}
	var serving sync.WaitGroup
	serving.Go(func() { toLeader.Serve(context.Background(), lent) })
	serving.Go(func() { toNode.Serve(context.Background(), answered) })
	p.toLeader, p.unlink = toLeader, sync.OnceFunc(func() {
		_ = toNode.Close()
		serving.Wait()
		remote.Detach()
		end()
	})
	offers, _, err := remote.Attach(p.ctx)
	want.NoError(p.t, err)
	p.rig.Must(node.Describe{Node: far, NodeDescribed: events.NodeDescribed{Providers: offers}})
}

func (p *pair) boot(r protocol.BootRequest) protocol.Box {
	p.t.Helper()
	booted, err := p.Boot(p.ctx, p.caller, r)
	if protocol.CodeOf(err) == protocol.CodeIsolationUnavailable {
		testenv.Missing(p.t, "a machine that can isolate boxes", err.Error())
	}
	want.NoError(p.t, err)
	return booted
}

// start runs a script that nobody waits for.
func (p *pair) start(id, script string) (exec string) {
	p.t.Helper()
	sealed, err := p.Vault.SealJSON(p.caller.Actor, vault.Commands, events.CommandLine{Args: []string{"sh", "-c", script}})
	want.NoError(p.t, err)
	exec = ident.New()
	p.rig.Must(box.StartExec{ID: exec, Box: id, Request: events.ExecRequested{Command: sealed}})
	return exec
}

func (p *pair) sh(id, script string) string {
	p.t.Helper()
	exec, err := p.RunExec(p.ctx, p.caller, protocol.ExecRequest{Box: id, Args: []string{"sh", "-c", script}})
	want.NoError(p.t, err)
	if exec.ExitCode != nil && *exec.ExitCode == 127 {
		testenv.Missing(p.t, "curl", "install the package curl")
	}
	return string(slices.Concat(exec.Stdout.Data, exec.Stderr.Data))
}

// runOnFarItself runs a command in far's only box, and needs no leader for that.
func (p *pair) runOnFarItself(args ...string) {
	local := p.locals[far]
	refs, err := local.List(p.ctx)
	want.NoError(p.t, err)
	status, err := local.Probe(p.ctx, refs[0])
	want.NoError(p.t, err)
	guest, err := local.Connect(p.ctx, refs[0])
	want.NoError(p.t, err)
	defer guest.Close()
	want.NoError(p.t, guest.Start(p.ctx, provider.Command{ID: "direct", Boot: status.Boot, Args: args}))
	_, err = guest.Wait(p.ctx, "direct")
	want.NoError(p.t, err)
}
