//go:build amd64 || arm64

package remote

import (
	"context"
	"crypto/rand"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers/local"
	"github.com/berthworks/berth/workers/provider"
)

func openLocal(t testing.TB, dir string) provider.Provider {
	p, err := local.New(local.Config{Dir: dir})
	want.NoError(t, err)
	return p
}

func needBoxes(t testing.TB) {
	p, ref := openLocal(t, t.TempDir()), newRef()
	if _, err := p.Boot(t.Context(), provider.Spec{Ref: ref}); protocol.CodeOf(err) == protocol.CodeIsolationUnavailable {
		testenv.Missing(t, "a machine that can isolate boxes", err.Error())
	}
	want.NoError(t, p.Remove(t.Context(), ref))
}

func newRef() provider.Ref {
	return provider.Ref{Box: strings.ToLower(rand.Text()[:12]), Installation: "test", Incarnation: "first"}
}

// serve returns the caller's end of a loopback link, whose other end has those routes.
func serve(t testing.TB, routes nodelink.Routes) (link *nodelink.Link, stop func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	want.NoError(t, err)
	defer listener.Close()
	dialed, err := net.Dial("tcp", listener.Addr().String())
	want.NoError(t, err)
	accepted, err := listener.Accept()
	want.NoError(t, err)
	link = nodelink.New(accepted, false)
	var serving sync.WaitGroup
	serving.Go(func() { nodelink.New(dialed, true).Serve(context.Background(), routes) })
	return link, func() {
		_ = link.Close()
		serving.Wait()
	}
}

// lend fails the test if content is left in transit.
func lend(t testing.TB, near provider.Provider) (_ *Provider, cut func()) {
	routes, scratch := nodelink.Routes{}, filepath.Join(t.TempDir(), "scratch")
	described := Serve(routes, Config{Providers: []provider.Provider{near}, Scratch: scratch})
	link, stop := serve(t, routes)
	p, err := New(link, described[0])
	want.NoError(t, err)
	return p, func() {
		stop()
		left, _ := os.ReadDir(scratch)
		want.Equal(t, len(left), 0)
	}
}

// farBox is a real box behind a link.
type farBox struct {
	*box
	boot string
	cut  func()
}

func bootFar(t testing.TB) farBox {
	needBoxes(t)
	near, ref := openLocal(t, t.TempDir()), newRef()
	t.Cleanup(func() { want.NoError(t, near.Remove(context.Background(), ref)) })
	p, cut := lend(t, near)
	t.Cleanup(cut)
	instance, err := p.Boot(t.Context(), provider.Spec{Ref: ref})
	want.NoError(t, err)
	b := p.box(ref)
	t.Cleanup(func() { _ = b.Close() })
	return farBox{b, instance.Boot, cut}
}

func (b farBox) script(id, text string) provider.Command {
	return provider.Command{ID: id, Boot: b.boot, Args: []string{"sh", "-c", text}}
}
