package berth_test

import (
	"context"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/testnode"
	"github.com/berthworks/berth/internal/want"
)

func TestMain(m *testing.M) {
	berth.Init()
	goleak.VerifyTestMain(m)
}

// node is an embedded server and a client of it. Its boxes are removed when the test ends.
type node struct {
	*client.Client
	t      *testing.T
	ctx    context.Context // turns a hang into a failure
	config berth.Config
	server *berth.Server
	others []*node // that have joined it
	homes  string  // of those
}

func startNode(t *testing.T, config berth.Config) *node {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	if config.Home == "" {
		config.Home = t.TempDir()
	}
	n := &node{t: t, ctx: ctx, config: config, homes: t.TempDir()}
	n.start()
	var err error
	n.Client, err = client.New(client.Options{Home: config.Home})
	want.NoError(t, err)
	t.Cleanup(func() {
		defer cancel()
		defer n.stop()
		defer n.Close()
		for _, other := range n.others {
			defer func() {
				other.Close()
				other.stop()
			}()
		}
		testnode.RemoveBoxes(t, n.Client)
	})
	return n
}

func (n *node) start() {
	n.t.Helper()
	var err error
	n.server, err = berth.Start(n.ctx, n.config)
	want.NoError(n.t, err)
}

func (n *node) stop() { want.NoError(n.t, n.server.Close()) }

func (n *node) restart() {
	n.stop()
	n.start()
}

func (n *node) boot(r protocol.BootRequest) protocol.Box {
	n.t.Helper()
	box, err := n.Boot(n.ctx, r)
	if protocol.CodeOf(err) == protocol.CodeIsolationUnavailable {
		testenv.Missing(n.t, "a machine that can isolate boxes", err.Error())
	}
	want.NoError(n.t, err)
	return box
}

func shell(box, script string) protocol.ExecRequest {
	return protocol.ExecRequest{Box: box, Args: []string{"sh", "-c", script}}
}

// sh runs a script that is to succeed, and returns its output.
func (n *node) sh(box, script string) string {
	n.t.Helper()
	exec, err := n.Run(n.ctx, shell(box, script))
	want.NoError(n.t, err)
	if exec.ExitCode == nil || *exec.ExitCode != 0 {
		n.t.Fatalf("%s: %+v: %s", script, exec, exec.Stderr.Data)
	}
	return string(exec.Stdout.Data)
}
