package nodeperm_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/testimage"
	"github.com/berthworks/berth/internal/testnode"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers"
	"github.com/berthworks/berth/internal/workers/nodeperm"
	"github.com/berthworks/berth/workers/provider"
	"github.com/berthworks/berth/workers/provider/providertest"
)

func TestMain(m *testing.M) {
	berth.Init()
	m.Run()
}

func needNode(t *testing.T) {
	if _, err := os.Stat("/usr/bin/node"); err != nil {
		testenv.Missing(t, "Node.js in /usr/bin", "install the package nodejs, version 20 or later")
	}
}

func TestContract(t *testing.T) {
	if os.Getenv("LONG") == "" {
		t.Skip("each box starts Node.js twice; `make contract-node-permission` runs this")
	}
	needNode(t)
	dir, home := t.TempDir(), t.TempDir()
	open := func(t *testing.T) provider.Provider {
		p, err := workers.NodePermission(dir, home, nil)
		want.NoError(t, err)
		return p
	}
	providertest.Run(t, providertest.Subject{
		Open: open,
		Leftovers: func(t *testing.T, ref provider.Ref) []string {
			folders, err := filepath.Glob(filepath.Join(dir, "*", ref.Box+".*"))
			want.NoError(t, err)
			return folders
		},
		Halt: func(t *testing.T, ref provider.Ref) {
			other := open(t)
			want.NoError(t, errors.Join(other.(provider.Sleeper).Sleep(t.Context(), ref), other.Close()))
		},
	})
}

const attempts = `
const fs = require("fs");
const tried = (act) => { try { act(); return "ok" } catch (e) { return e.code } };
console.log([
	() => fs.writeFileSync("kept", "x"),
	() => fs.writeFileSync('/a "b" c/new', "x"),
	() => fs.readdirSync("/shown"),
	() => fs.writeFileSync("/shown/new", "x"),
	() => fs.writeFileSync("/etc/new", "x"),
	() => fs.readdirSync("/proc"),
	() => require("child_process").execSync("true"),
].map(tried).join(" "), process.title)`

func TestNodeIsHeldToTheBoxsFoldersThroughRestartsAndSleep(t *testing.T) {
	needNode(t)
	n := testnode.Start(t, berth.Config{})
	request := protocol.BootRequest{Provider: nodeperm.ID, Mounts: []protocol.Mount{
		{At: `/a "b" c`, Host: t.TempDir()}, {At: "/shown", Host: t.TempDir(), ReadOnly: true}, {At: "/workspace/inner", Host: t.TempDir()},
	}}
	try := func(box protocol.Box) string {
		exec, err := n.Run(n.Ctx, protocol.ExecRequest{Box: box.ID, Args: []string{"node", "-e", attempts}, Env: []string{"NODE_OPTIONS=--title=own"}})
		want.NoError(t, err)
		t.Logf("%s", exec.Stderr.Data)
		return string(exec.Stdout.Data)
	}
	const confined = "ok ok ok ERR_ACCESS_DENIED ERR_ACCESS_DENIED ERR_ACCESS_DENIED "
	box := n.Box(request)
	want.Equal(t, box.Provider, nodeperm.ID)
	want.Equal(t, try(box), confined+"ERR_ACCESS_DENIED own\n")
	n.Restart()
	want.Equal(t, try(box), confined+"ERR_ACCESS_DENIED own\n")
	_, err := n.Sleep(n.Ctx, box.ID)
	want.NoError(t, err)
	want.Equal(t, try(box), confined+"ERR_ACCESS_DENIED own\n")

	request.Manifest = []byte(`{"provider": "node-permission", "config": {"allowChildProcess": true}}`)
	want.Equal(t, try(n.Box(request)), confined+"ok own\n")

	_, err = n.Boot(n.Ctx, protocol.BootRequest{Provider: nodeperm.ID, Mounts: []protocol.Mount{{At: "/a*", Host: t.TempDir()}}})
	want.Code(t, err, protocol.CodeCannotEnforce)
}

func TestABoxWithoutNodeIsRefusedAndLeavesNothing(t *testing.T) {
	p, err := workers.NodePermission(filepath.Join(t.TempDir(), "boxes"), t.TempDir(), nil)
	want.NoError(t, err)
	defer p.Close()
	image, err := p.(provider.Imager).Pull(t.Context(), provider.ImageSource{Archive: testimage.Versioned(t, "1")}, func(_, _ int64) {})
	want.NoError(t, err)
	_, err = p.Boot(t.Context(), provider.Spec{Ref: provider.Ref{Box: "b", Installation: "i", Incarnation: "n"}, Image: image})
	want.Code(t, err, protocol.CodeCannotEnforce)
	left, err := p.List(t.Context())
	want.NoError(t, err)
	want.Equal(t, len(left), 0)
	want.NoError(t, p.(provider.Imager).DeleteImage(t.Context(), image))
}
