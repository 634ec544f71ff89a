package workers_test

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/backup"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/workers/provider"
)

func (p *pair) awaitBox(id string, done func(box.Box) bool) {
	p.t.Helper()
	want.NoError(p.t, p.Engine.Await(p.ctx, "box/"+id, func(v *state.View) (bool, error) {
		row, _ := box.Boxes.Get(v, id)
		return done(row), nil
	}))
}

func TestABoxOfAnotherNodeStartsFromAnUploadAndMovesWithItsFiles(t *testing.T) {
	t.Parallel()
	p := newPair(t, netip.AddrPort{})
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	want.NoError(t, files.WriteHeader(&tar.Header{Name: "seed", Mode: 0o644, Size: 5}))
	_, _ = io.WriteString(files, "sown ")
	want.NoError(t, files.Close())
	upload, err := p.StoreUpload(p.ctx, p.caller, "/src", &archive)
	want.NoError(t, err)

	booted := p.boot(protocol.BootRequest{Node: far, Upload: upload.ID})
	want.Equal(t, p.sh(booted.ID, "printf grown >> seed; cat seed"), "sown grown")
	for name, count := range map[string]int{testrig.Node: 0, far: 1} {
		refs, failure := p.Boxes.List(p.ctx, name, "local")
		want.Equal(t, []any{len(refs), failure == nil}, []any{count, true})
	}
	p.rig.Must(node.Drain{Node: far})
	p.awaitBox(booted.ID, func(row box.Box) bool { return row.Spec.Node == testrig.Node })
	want.Equal(t, p.sh(booted.ID, "cat seed"), "sown grown")
}

func TestACommandOnAnotherNodeRunsOnceThroughACutLinkAFullOneAndAFailover(t *testing.T) {
	t.Parallel()
	p := newPair(t, netip.AddrPort{})
	id := p.boot(protocol.BootRequest{Node: far}).ID
	p.sh(id, "mkfifo begun go")
	exec := p.start(id, "echo ran >> runs; echo > begun; cat go runs")
	p.sh(id, "cat begun")

	p.unlink()
	want.Equal(t, p.Boxes.Nodes(), []string{testrig.Node})
	_, failure := p.Boxes.List(p.ctx, far, "local")
	want.Code(t, failure, protocol.CodeNodeSilent)
	refused := make(chan struct{})
	tell := sync.OnceFunc(func() { close(refused) })
	p.tamper = func(routes nodelink.Routes) {
		nodelink.Method[any, any]{Name: "box.run"}.HandleStream(routes, func(_ context.Context, _ any, stream *nodelink.Stream) {
			_ = stream.Reply(nil, protocol.Errorf(protocol.CodeLimitReached, "end some", "the node is full"))
			_, _ = io.Copy(io.Discard, stream)
			tell()
		})
	}
	p.link()
	<-refused
	turnedAway, err := p.RunExec(p.ctx, p.caller, protocol.ExecRequest{Box: id, Args: []string{"true"}})
	want.NoError(t, err)
	want.Code(t, turnedAway.Error, protocol.CodeLimitReached)
	p.tamper = nil
	p.endTerm()
	p.lead()

	p.sh(id, "printf 'went ' > go")
	var ended box.Exec
	want.NoError(t, p.Engine.Await(p.ctx, "exec/"+exec, func(v *state.View) (bool, error) {
		ended, _ = box.Execs.Get(v, exec)
		return ended.Result != nil, nil
	}))
	stdout, err := p.Vault.Captured(ended.Result.Stdout)
	want.Equal(t, []any{string(stdout.Data), err}, []any{"went ran\n", nil})
}

func TestACommandWakesABoxThatFellAsleepUnnoticedOnAnotherNode(t *testing.T) {
	t.Parallel()
	near := openLocal(t)
	p := newPair(t, netip.AddrPort{}, plain{near})
	id := p.boot(protocol.BootRequest{Node: far, Provider: "plain"}).ID
	refs, err := near.List(p.ctx)
	want.NoError(t, err)
	want.NoError(t, near.(provider.Sleeper).Sleep(p.ctx, refs[0]))
	want.Equal(t, p.sh(id, "printf awake"), "awake")
}

// plain has none of the optional interfaces.
type plain struct{ provider.Provider }

func (plain) ID() string { return "plain" }

func TestWhatAnotherNodesProviderLacksIsRefused(t *testing.T) {
	t.Parallel()
	p := newPair(t, netip.AddrPort{}, plain{openLocal(t)})
	_, err := p.Boot(p.ctx, p.caller, protocol.BootRequest{Provider: "plain", Allow: []string{"a.test"}})
	want.Contains(t, want.Code(t, err, protocol.CodeCannotEnforce).Message, "provider plain cannot hold a box to network rules")
	id := p.boot(protocol.BootRequest{Provider: "plain"}).ID
	_, err = p.Snapshot(p.ctx, p.caller, protocol.SnapshotRequest{Box: id})
	want.Contains(t, want.Code(t, err, protocol.CodeCannotEnforce).Message, "provider plain cannot keep a box's files")
	want.Code(t, p.Boxes.Admit("none"), protocol.CodeProviderUnknown)
}

func TestAnEarlierLinkNeitherReplacesNorDetachesALaterOne(t *testing.T) {
	t.Parallel()
	p := newPair(t, netip.AddrPort{})
	p.unlink()
	toLeader, toNode := nodelink.Pipe()
	lent := nodelink.Routes{}
	end := p.hosts[far].Lend(lent, toLeader)
	go toLeader.Serve(t.Context(), lent)
	earlier := p.Boxes.Expect(far, toNode, nodelink.Routes{})
	p.link()

	_, _, err := earlier.Attach(p.ctx)
	earlier.Detach()
	end()
	want.Equal(t, []any{err != nil, p.Boxes.Reaches(far)}, []any{true, true})
}

func TestABackupCarriesTheSnapshotsOfAnotherNodeOrListsThemAsMissing(t *testing.T) {
	t.Parallel()
	p := newPair(t, netip.AddrPort{})
	snapshot, err := p.Snapshot(p.ctx, p.caller, protocol.SnapshotRequest{Box: p.boot(protocol.BootRequest{Node: far}).ID})
	want.NoError(t, err)
	backUp := func() string {
		var taken bytes.Buffer
		want.NoError(t, p.Backup(p.ctx, p.caller, &taken))
		from, err := backup.NewReader(&taken)
		want.NoError(t, err)
		report, err := from.Drain(backup.Discard{})
		want.NoError(t, err)
		return fmt.Sprint(report.Saved, report.Missing)
	}
	want.Equal(t, backUp(), "1 []")
	p.unlink()
	want.Equal(t, backUp(), "0 [{saved "+snapshot.ID+" its node, n2, could not be reached}]")
}

// BenchmarkWarmExec takes turns between the nodes, so that other load on the machine falls on both.
func BenchmarkWarmExec(b *testing.B) {
	p := newPair(b, netip.AddrPort{})
	ids := [2]string{p.boot(protocol.BootRequest{Node: testrig.Node}).ID, p.boot(protocol.BootRequest{Node: far}).ID}
	var took [2][]time.Duration
	for b.Loop() {
		for i, id := range ids {
			began := time.Now()
			_, err := p.RunExec(p.ctx, p.caller, protocol.ExecRequest{Box: id, Args: []string{"true"}})
			want.NoError(b, err)
			took[i] = append(took[i], time.Since(began))
		}
	}
	for i, unit := range []string{"median-µs-on-leader", "median-µs-on-other"} {
		slices.Sort(took[i])
		b.ReportMetric(float64(took[i][len(took[i])/2].Microseconds()), unit)
	}
}

// asCloud goes by E2B's id. Its removals first ask for the box's key, as that provider's do.
type asCloud struct {
	provider.Provider
	removing func(provider.Ref)
}

func (asCloud) ID() string { return "e2b" }

func (c asCloud) Remove(ctx context.Context, ref provider.Ref) error {
	c.removing(ref)
	return c.Provider.Remove(ctx, ref)
}

func TestANodeGetsAKeyForE2BOnlyWhileItHasWorkWithIt(t *testing.T) {
	t.Parallel()
	var p *pair
	askKey := func(box string) error {
		_, err := nodelink.Method[map[string]string, any]{Name: "secret.e2b_key"}.Call(p.ctx, p.toLeader, map[string]string{"box": box})
		return err
	}
	near, asked := openLocal(t), make(chan error, 2)
	p = newPair(t, netip.AddrPort{}, asCloud{near, func(ref provider.Ref) { asked <- askKey(ref.Box) }})
	_, err := p.SetSecret(p.ctx, p.caller, protocol.SecretRequest{Name: "E2B_API_KEY", Value: "e2b_key"})
	want.NoError(t, err)
	id := p.boot(protocol.BootRequest{Provider: "e2b"}).ID
	want.NoError(t, askKey(id))
	refs, err := near.List(p.ctx)
	want.NoError(t, err)
	p.rig.Must(box.Remove{Box: id})
	p.awaitBox(id, func(row box.Box) bool { return row.State.Ended() })
	want.NoError(t, <-asked)
	want.Code(t, askKey(id), protocol.CodeForbidden)

	// A node that lists the box again brings about no removal, with which it would get the key.
	_, err = near.Boot(p.ctx, provider.Spec{Ref: refs[0]})
	want.NoError(t, err)
	report, err := p.Collect(p.ctx, p.caller, protocol.CollectRequest{})
	want.NoError(t, err)
	want.Equal(t, len(report.Orphans), 0)

	late := events.CleanupRequested{
		Kind: events.LitterBox, ID: id, Node: far, Provider: "e2b", Reason: events.ReasonBoxEnded, Installation: refs[0].Installation, Incarnation: refs[0].Incarnation,
	}
	p.rig.Must(box.Collect{Found: late})
	want.NoError(t, <-asked)
	want.NoError(t, p.Engine.Await(p.ctx, box.CleanupSubject(late), func(v *state.View) (bool, error) {
		_, pending := box.Cleanups.Get(v, box.CleanupSubject(late))
		return !pending, nil
	}))
	want.Code(t, askKey(id), protocol.CodeForbidden)
}
