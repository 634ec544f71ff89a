package plugin_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/testnode"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers"
	"github.com/berthworks/berth/workers/provider"
	"github.com/berthworks/berth/workers/provider/plugin"
)

const module, faultyFlag = "github.com/berthworks/berth", "--faulty-plugin"

var programs string

func TestMain(m *testing.M) {
	berth.Init()
	if len(os.Args) == 3 && os.Args[1] == faultyFlag {
		serveFaulty(os.Args[2])
		return
	}
	programs, _ = os.MkdirTemp("", "plugins")
	defer os.RemoveAll(programs)
	m.Run()
}

// renamed is the provider local under another id, with none of its optional interfaces.
type renamed struct {
	provider.Provider
	id string
}

func (r renamed) ID() string { return r.id }

// careless takes a box of another incarnation for the one that is to be removed.
type careless struct{ renamed }

func (c careless) Remove(ctx context.Context, ref provider.Ref) error {
	ref.Incarnation = "first"
	return c.renamed.Remove(ctx, ref)
}

func serveFaulty(dir string) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	local, err := workers.Local(dir, dir, slog.Default())
	if err == nil {
		err = plugin.Serve(ctx, careless{renamed{local, "careless"}}, plugin.Config{})
	}
	fmt.Println(err)
}

// build makes the example in a module of its own, which can import nothing that is internal.
var build = sync.OnceValue(func() error {
	root, err := filepath.Abs("../../..")
	outside := filepath.Join(programs, "outside")
	if err == nil {
		err = os.CopyFS(outside, os.DirFS(filepath.Join(root, "fixtures/examples/plugin")))
	}
	for _, name := range []string{"go.mod", "go.sum"} {
		text, _ := os.ReadFile(filepath.Join(root, name)) // or the build says so
		_ = os.WriteFile(filepath.Join(outside, name), text, 0o600)
	}
	for _, args := range [][]string{
		{"mod", "edit", "-module=example.test/outside", "-require=" + module + "@v0.0.0", "-replace=" + module + "=" + root},
		{"build", "-buildvcs=false", "-ldflags=-s -w", "-o", programs + "/bin/", ".", module + "/workers/provider/plugin/plugincheck"},
	} {
		command := exec.Command("go", args...)
		command.Dir, command.Env = outside, append(os.Environ(), "CGO_ENABLED=0", "GOPROXY=off")
		if said, failure := command.CombinedOutput(); err == nil && failure != nil {
			err = fmt.Errorf("%w: %s", failure, said)
		}
	}
	return err
})

func built(t *testing.T) (example, check string) {
	if _, err := exec.LookPath("bwrap"); err != nil {
		testenv.Missing(t, "bubblewrap", err.Error())
	}
	want.NoError(t, build())
	return filepath.Join(programs, "bin/outside"), filepath.Join(programs, "bin/plugincheck")
}

func environment(more ...string) []string { return append(more, "PATH="+os.Getenv("PATH")) }

// process is the example, running.
type process struct {
	*exec.Cmd
	said  strings.Builder // to be read after its end
	ended chan struct{}
}

func startExample(t *testing.T, url, token, dir string) *process {
	example, _ := built(t)
	p := &process{Cmd: exec.Command(example, dir), ended: make(chan struct{})}
	p.Env, p.Stderr = environment("BERTH_NATS_URL="+url, "BERTH_TOKEN="+token, "TMPDIR="+t.TempDir()), &p.said
	want.NoError(t, p.Start())
	go func() {
		defer close(p.ended)
		_ = p.Wait()
	}()
	t.Cleanup(func() {
		if p.kill(); t.Failed() {
			t.Log(p.said.String())
		}
	})
	return p
}

func (p *process) kill() {
	_ = p.Process.Kill()
	<-p.ended
}

func eventually(t *testing.T, n *testnode.Node, what string, holds func() bool) {
	t.Helper()
	for !holds() {
		select {
		case <-n.Ctx.Done():
			t.Fatalf("%s: never", what)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func awaitReady(t *testing.T, n *testnode.Node, id string) (found protocol.Provider) {
	t.Helper()
	eventually(t, n, id+" is ready", func() bool {
		all, _ := n.Providers(n.Ctx)
		return slices.ContainsFunc(all, func(p protocol.Provider) bool {
			found = p
			return p.ID == id && p.State == protocol.NodeReady
		})
	})
	return found
}

func awaitState(t *testing.T, n *testnode.Node, id string, state protocol.BoxState) {
	t.Helper()
	eventually(t, n, "the box is "+string(state), func() bool {
		all, _ := n.Boxes(n.Ctx, protocol.BoxListRequest{})
		return slices.ContainsFunc(all, func(b protocol.Box) bool { return b.ID == id && b.State == state })
	})
}
