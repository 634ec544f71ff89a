package workers_test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"net/netip"
	"testing"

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

func TestACommandOnAnotherNodeRunsOnceThroughACutLinkAndAFailover(t *testing.T) {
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
	p.link()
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
	real := openLocal(t)
	p := newPair(t, netip.AddrPort{}, plain{real})
	id := p.boot(protocol.BootRequest{Node: far, Provider: "plain"}).ID
	refs, err := real.List(p.ctx)
	want.NoError(t, err)
	want.NoError(t, real.(provider.Sleeper).Sleep(p.ctx, refs[0]))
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

func BenchmarkWarmExec(b *testing.B) {
	p := newPair(b, netip.AddrPort{})
	for _, name := range []string{testrig.Node, far} {
		request := protocol.ExecRequest{Box: p.boot(protocol.BootRequest{Node: name}).ID, Args: []string{"true"}}
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, err := p.RunExec(p.ctx, p.caller, request)
				want.NoError(b, err)
			}
		})
	}
}
