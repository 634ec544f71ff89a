package berth_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func contentsOf(t *testing.T, dir string) map[string]string {
	contents := map[string]string{}
	want.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && entry.Name() != "reserve" {
			content, err := os.ReadFile(path)
			contents[path] = string(content)
			return err
		}
		return err
	}))
	return contents
}

func TestOnlyAFreshInvitationAndAnEmptyHomeJoin(t *testing.T) {
	t.Parallel()
	first, other := startNode(t, talking(t, "main", berth.Config{})), startNode(t, berth.Config{})
	refusal := func(home, url string) string {
		t.Helper()
		_, err := berth.Start(first.ctx, berth.Config{Home: home, Fleet: berth.FleetConfig{Join: url}})
		return want.Code(t, err, protocol.CodeJoinRefused).Message
	}
	worker := first.join(events.NodeWorker, "", berth.Config{})
	want.Equal(t, []string{worker.status().Node, worker.status().Leader}, []string{"worker-1", "main"})
	_, err := worker.Boxes(first.ctx, protocol.BoxListRequest{})
	want.Code(t, err, protocol.CodeForbidden)

	fresh := first.invite(events.NodeWorker)
	parts, strangers := strings.Split(fresh, "/"), strings.Split(other.invite(events.NodeWorker), "/")
	with := func(index int, part string) string {
		return strings.Join(slices.Replace(slices.Clone(parts), index, index+1, part), "/")
	}
	for url, reason := range map[string]string{
		worker.config.Fleet.Join: "used, by node worker-1", fresh[:len(fresh)/2]: "only part", fresh + "x": "no such invitation",
		with(3, "server"): "no such invitation", with(4, strangers[4]): "another installation", with(2, strangers[2]): "not the one",
	} {
		want.Contains(t, refusal(t.TempDir(), url), reason)
	}

	_, err = berth.Start(first.ctx, berth.Config{Home: t.TempDir(), Fleet: berth.FleetConfig{Join: fresh, Listen: "127.0.0.1:0"}})
	want.Code(t, err, protocol.CodeInvalidRequest)
	_, err = berth.Start(first.ctx, berth.Config{Home: t.TempDir(), Fleet: berth.FleetConfig{Listen: parts[2]}})
	want.Code(t, err, protocol.CodeListenFailed)

	worker.stop()
	want.Contains(t, refusal(worker.config.Home, strings.Join(strangers, "/")), "node of another installation")
	worker.start() // with the invitation that it has used, as a service manager would
	want.Equal(t, worker.status().Leader, "main")

	single := t.TempDir()
	server, err := berth.Start(first.ctx, berth.Config{Home: single})
	want.NoError(t, err)
	want.NoError(t, server.Close())
	before := contentsOf(t, single)
	want.Contains(t, refusal(single, first.invite(events.NodeServer)), "log of its own")
	_, err = berth.Start(first.ctx, berth.Config{Home: single, NATS: berth.NATSConfig{URL: "nats://127.0.0.1:1"}})
	want.Code(t, err, protocol.CodeHomeUnusable)
	_, err = berth.Start(first.ctx, berth.Config{Home: single, Fleet: berth.FleetConfig{Listen: "127.0.0.1:65535"}})
	want.Code(t, err, protocol.CodeListenFailed)
	want.Equal(t, contentsOf(t, single), before)
}

func TestASingleNodeGrowsIntoAFleetThatOutlivesIt(t *testing.T) {
	t.Parallel()
	first := startNode(t, talking(t, "main", berth.Config{}))
	ctx := first.ctx
	old := first.boot(protocol.BootRequest{Env: []string{"WORD=sealed"}})
	long, err := first.Run(ctx, shell(old.ID, "sleep 1000 & echo $! > pid; seq 10000"))
	want.NoError(t, err)

	second := first.join(events.NodeServer, "second", berth.Config{})
	want.Equal(t, []any{second.sh(old.ID, "echo $WORD"), second.status().Replicas}, []any{"sealed\n", 1})
	third, worker := first.join(events.NodeServer, "third", berth.Config{}), first.join(events.NodeWorker, "worker", berth.Config{})
	third.awaitReplicas(3)
	far := second.boot(protocol.BootRequest{Node: worker.status().Node, Env: []string{"WORD=far"}})
	want.Equal(t, third.sh(old.ID, "kill -0 $(cat pid) && echo alive")+first.sh(far.ID, "echo $WORD"), "alive\nfar\n")
	exposed, err := second.Expose(ctx, protocol.ExposeRequest{Box: far.ID, Port: 8000})
	want.NoError(t, err)
	want.Contains(t, exposed.URL, ".localhost:"+strings.TrimPrefix(second.server.URL(), "http://127.0.0.1:"))

	first.stop()
	want.Equal(t, second.sh(far.ID, "echo $WORD"), "far\n")
	kept, err := third.Exec(ctx, protocol.ExecQuery{Exec: long.ID})
	want.NoError(t, err)
	want.Equal(t, kept.Stdout.SHA256, long.Stdout.SHA256)
	for _, n := range []*node{second, third} {
		replayed, err := n.Replay(ctx)
		want.NoError(t, err)
		want.Equal(t, replayed.Equal, true)
	}

	third.stop()
	_, err = berth.Repair(ctx, third.config.Home)
	want.Code(t, err, protocol.CodeHomeUnusable)
	_, err = second.Boot(ctx, protocol.BootRequest{})
	want.Contains(t, want.Code(t, err, protocol.CodeNoQuorum).Message, "1 of the 3 servers")
	for _, n := range []*node{second, worker} {
		found, err := n.Check(ctx)
		want.NoError(t, err)
		want.Equal(t, []any{found.OK, found.Checks[len(found.Checks)-1].Name}, []any{false, "fleet"})
	}
	first.start()
	first.eventually("a leader is back", func() bool { return first.status().Leader != "" && second.status().Leader != "" })
	want.Equal(t, second.sh(old.ID, "kill -0 $(cat pid) && echo alive")+first.sh(far.ID, "echo $WORD"), "alive\nfar\n")
}

func TestAServerThatDoesNotLeadOpensEveryDoorUnderItsOwnCertificate(t *testing.T) {
	t.Parallel()
	first := startNode(t, talking(t, "main", berth.Config{}))
	certFile, keyFile := writeCertificate(t)
	secure, err := berth.LoadTLS(certFile, keyFile, nil)
	want.NoError(t, err)
	second := first.join(events.NodeServer, "second", berth.Config{TLS: secure})
	token := first.natsToken("ci", events.RoleAdmin)

	remote, err := client.New(client.Options{URL: second.server.URL(), Token: token, CAFile: certFile})
	want.NoError(t, err)
	defer remote.Close()
	status, err := remote.Status(first.ctx)
	want.NoError(t, err)
	want.Equal(t, []string{status.Actor, status.Node, status.Leader, status.URL}, []string{"ci", "second", "main", second.server.URL()})
	nobody, err := client.New(client.Options{URL: second.server.URL(), CAFile: certFile})
	want.NoError(t, err)
	defer nobody.Close()
	_, err = nobody.Status(first.ctx)
	want.Code(t, err, protocol.CodeUnauthenticated)

	published := second.dialNATS(token, nats.RootCAs(certFile)).publish("com.example.built", "{}")
	want.Equal(t, published.Position, first.status().Position)

	want.NoError(t, remote.StopServer(first.ctx))
	arrival(first, second.server.StopRequested())
	select {
	case <-first.server.StopRequested():
		t.Fatal("the leader was asked to stop")
	default:
	}
}

func TestABackupOfAFleetRestoresAsOneNodeWithAllItsSnapshots(t *testing.T) {
	t.Parallel()
	first := startNode(t, talking(t, "main", berth.Config{}))
	first.join(events.NodeWorker, "worker", berth.Config{})
	first.drainAll("main")
	far := first.boot(protocol.BootRequest{})
	first.sh(far.ID, "echo kept > file")
	snapshot, err := first.Snapshot(first.ctx, protocol.SnapshotRequest{Box: far.ID})
	want.NoError(t, err)
	t.Cleanup(first.dropAllSaved)
	file, summary := first.backUp()
	want.Equal(t, len(summary.Missing), 0)

	restored, _ := restoredNode(t, berth.Config{}, file)
	want.Equal(t, restored.sh(restored.boot(protocol.BootRequest{From: snapshot.ID}).ID, "cat file"), "kept\n")
	want.Equal(t, []any{restored.listed("worker").Name, restored.shown(far.ID).State}, []any{"", protocol.BoxUnknown})
	restored.join(events.NodeWorker, "new", berth.Config{})
	want.Equal(t, restored.boot(protocol.BootRequest{Node: "new"}).Node, "new")
	want.Equal(t, first.sh(far.ID, "cat file"), "kept\n")
	restored.wantEqualReplay()
}
