package plugin_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testnode"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers"
	"github.com/berthworks/berth/workers/provider"
	"github.com/berthworks/berth/workers/provider/plugin"
)

const example = "bubblewrap"

func runCheck(t *testing.T, args ...string) (string, error) {
	_, check := built(t)
	command := exec.Command(check, args...)
	command.Env = environment("TMPDIR=" + t.TempDir())
	said, err := command.CombinedOutput()
	return string(said), err
}

func TestTheExamplePassesTheCheck(t *testing.T) {
	t.Parallel()
	program, _ := built(t)
	dir, finder := t.TempDir(), filepath.Join(t.TempDir(), "finder")
	// Written by a child, so that no fork of this process has it open when it runs.
	want.NoError(t, exec.Command("sh", "-c", `printf '#!/bin/sh\nfind %s -maxdepth 1 -name "box=$1&*"\n' "$1" > "$0"; chmod +x "$0"`, finder, dir).Run())
	said, err := runCheck(t, "-leftovers", finder, example, program, dir)
	if err != nil || strings.Count(said, "--- PASS") < 45 {
		t.Fatalf("%v: %s", err, said)
	}
	want.Contains(t, said, "--- SKIP: Contract/keeper/")
}

func TestTheCheckFindsAPlantedFault(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	want.NoError(t, err)
	said, err := runCheck(t, "-run", "lifecycle/(missing|incarnation)", "careless", self, faultyFlag, t.TempDir())
	want.Equal(t, err != nil, true)
	want.Contains(t, said, "--- PASS: Contract/lifecycle/a_missing_box")
	want.Contains(t, said, "--- FAIL: Contract/lifecycle/another_incarnation_is_another_box")
}

func TestTheCheckSaysWhyAPluginDoesNotRegister(t *testing.T) {
	t.Parallel()
	program, _ := built(t)
	said, err := runCheck(t, "other", program, t.TempDir())
	want.Equal(t, err != nil, true)
	want.Contains(t, said, "the token is for provider other")
}

func sh(t *testing.T, n *testnode.Node, box, script string) string {
	t.Helper()
	result, err := n.Run(n.Ctx, protocol.ExecRequest{Box: box, Args: []string{"sh", "-c", script}})
	want.NoError(t, err)
	return string(result.Stdout.Data)
}

func TestBoxesOnAPlugin(t *testing.T) {
	t.Parallel()
	built(t)
	dir, t0 := t.TempDir(), t
	n := testnode.Start(t, berth.Config{Capacity: protocol.Capacity{Boxes: 1}})
	url, token := n.Server.NATSURL(), n.Token(example, events.RoleProvider)
	running := startExample(t0, url, token, dir)
	t.Cleanup(func() { // after a failure, while a plug-in is there to remove them
		if t.Failed() {
			running.kill()
			startExample(t, url, token, dir)
			testnode.RemoveBoxes(t, n.Client)
		}
	})
	listed := awaitReady(t, n, example)
	want.Equal(t, []string{listed.Node, strings.Join(listed.Abilities, ",")}, []string{"plugin:bubblewrap", "sleep,ports,sync"})
	nodes, err := n.Nodes(n.Ctx)
	want.NoError(t, err)
	want.Equal(t, len(nodes), 1)

	box := n.Box(protocol.BootRequest{Provider: example})
	want.Equal(t, sh(t, n, box.ID, "echo kept > note; uname -n; ls -d "+dir+"; env | grep -c BERTH_TOKEN; grep -c : /proc/net/dev"), box.ID+"\n0\n1\n")
	_, err = n.Boot(n.Ctx, protocol.BootRequest{Provider: example, Allow: []string{"a.test"}})
	want.Equal(t, protocol.CodeOf(err), protocol.CodeCannotEnforce)

	t.Log("a full first provider falls back")
	either := protocol.BootRequest{Provider: "local", Fallbacks: []string{example}}
	want.Equal(t, []string{n.Box(either).Provider, n.Box(either).Provider}, []string{"local", example})

	t.Log("a second copy is refused")
	second := startExample(t, url, token, t.TempDir())
	<-second.ended
	want.Contains(t, second.said.String(), "another copy of the plug-in")

	t.Log("while it is away its boxes are unknown, and it takes them up again")
	running.kill()
	awaitState(t, n, box.ID, protocol.BoxUnknown)
	_, err = n.Boot(n.Ctx, protocol.BootRequest{Provider: example})
	want.Equal(t, protocol.CodeOf(err), protocol.CodeNodeSilent)
	running = startExample(t, url, token, dir)
	awaitState(t, n, box.ID, protocol.BoxRunning)
	want.Equal(t, sh(t, n, box.ID, "cat note"), "kept\n")

	t.Log("it comes back by itself to a server that has restarted")
	n.Restart()
	awaitReady(t, n, example)
	want.Equal(t, sh(t, n, box.ID, "cat note"), "kept\n")

	t.Log("gc collects an orphan")
	folders, _ := filepath.Glob(filepath.Join(dir, "box="+box.ID+"&*"))
	orphan := strings.Replace(folders[0], box.ID, "orphan", 1)
	want.NoError(t, os.Mkdir(orphan, 0o700))
	report, err := n.Collect(n.Ctx, protocol.CollectRequest{Force: true})
	want.NoError(t, err)
	want.Equal(t, len(report.Orphans), 1)
	want.Equal(t, []string{report.Orphans[0].Box, report.Orphans[0].Provider}, []string{"orphan", example})
	testnode.RemoveBoxes(t, n.Client)
	eventually(t, n, "nothing is left", func() bool {
		left, _ := os.ReadDir(dir)
		return len(left) == 0
	})

	t.Log("revoking its token cuts it")
	_, err = n.RevokeToken(n.Ctx, example)
	want.NoError(t, err)
	eventually(t, n, "it is silent", func() bool {
		all, _ := n.Providers(n.Ctx)
		return len(all) > 0 && all[0].ID == example && all[0].State == protocol.NodeSilent
	})
}

func localAs(t *testing.T, id string) provider.Provider {
	dir := t.TempDir()
	local, err := workers.Local(dir, dir, slog.New(slog.DiscardHandler))
	want.NoError(t, err)
	return renamed{local, id}
}

func TestOnlyItsOwnTokenRegistersAProviderThroughAnyServer(t *testing.T) {
	t.Parallel()
	const id = "mastra-modal"
	n := testnode.Start(t, berth.Config{})
	serve := func(ctx context.Context, p provider.Provider, url, token string) error {
		return plugin.Serve(ctx, p, plugin.Config{URL: url, Token: token, Logger: slog.New(slog.DiscardHandler)})
	}
	_, err := n.Boot(n.Ctx, protocol.BootRequest{Provider: id})
	want.Contains(t, err.Error(), "docs/plugins.md")
	for r, code := range map[protocol.TokenRequest]protocol.Code{
		{Name: "local", Role: events.RoleProvider}:                    protocol.CodeNameInUse,
		{Name: "a", Role: events.RoleProvider, Provider: "device:ab"}: protocol.CodeInvalidRequest,
		{Name: "a", Role: events.RoleMember, Provider: id}:            protocol.CodeInvalidRequest,
	} {
		_, err := n.CreateToken(n.Ctx, r)
		want.Equal(t, protocol.CodeOf(err), code)
	}
	for token, code := range map[string]protocol.Code{
		n.Token("boss", events.RoleAdmin): protocol.CodeForbidden, n.Token("other", events.RoleProvider): protocol.CodeForbidden, "wrong": protocol.CodeUnauthenticated,
	} {
		want.Equal(t, protocol.CodeOf(serve(n.Ctx, localAs(t, id), n.Server.NATSURL(), token)), code)
	}

	token, denied := n.Token(id, events.RoleProvider), make(chan error, 2)
	nc, err := nats.Connect(n.Server.NATSURL(), nats.Token(token), nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { denied <- err }))
	want.NoError(t, err)
	defer nc.Close()
	_, err = nc.SubscribeSync(protocol.SubjectEvents + ">")
	want.NoError(t, errors.Join(err, nc.Publish(protocol.SubjectAPI+protocol.OpBoxList, nil)))
	for range 2 {
		want.Equal(t, errors.Is(<-denied, nats.ErrPermissionViolation), true)
	}
	nc.Close()
	overHTTP, err := client.New(client.Options{URL: n.Server.URL(), Token: token})
	want.NoError(t, err)
	defer overHTTP.Close()
	_, err = overHTTP.Status(n.Ctx) // which every other role may ask for
	want.Equal(t, protocol.CodeOf(err), protocol.CodeForbidden)

	invitation, err := n.InviteNode(n.Ctx, protocol.InviteNodeRequest{Role: events.NodeServer})
	want.NoError(t, err)
	follower, err := berth.Start(n.Ctx, berth.Config{Home: t.TempDir(), Fleet: berth.FleetConfig{Join: invitation.JoinURL}})
	want.NoError(t, err)
	defer follower.Close()
	served, p := make(chan error, 1), localAs(t, id)
	go func() { served <- serve(n.Ctx, p, follower.NATSURL(), token) }()
	awaitReady(t, n, id)
	want.Equal(t, sh(t, n, n.Box(protocol.BootRequest{Provider: id}).ID, "echo through"), "through\n")
	testnode.RemoveBoxes(t, n.Client)
	_, err = n.RemoveNode(n.Ctx, protocol.RemoveNodeRequest{Node: "plugin:" + id})
	want.NoError(t, err)
	want.Equal(t, protocol.CodeOf(<-served), protocol.CodeNodeNotFound)
}
