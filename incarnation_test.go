package berth_test

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/workers/provider"
)

// cloud is what two servers share: boxes, and saved files with the incarnation that made each.
type cloud struct {
	mu    sync.Mutex
	boxes []provider.Ref
	saved map[string]string
}

// tenant is one server's way into a cloud. It records each call with the incarnation whose resource that reached.
type tenant struct {
	*cloud
	calls [][2]string
}

func (*tenant) ID() string                             { return "cloud" }
func (*tenant) Close() error                           { return nil }
func (*tenant) Abilities() provider.Abilities          { return provider.Abilities{Pause: true} }
func (*tenant) Check(context.Context) []protocol.Check { return nil }

func (p *tenant) onBox(call string, ref provider.Ref, act func()) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls = append(p.calls, [2]string{call, ref.Incarnation})
	if act(); !slices.Contains(p.boxes, ref) && !strings.HasPrefix(call, "remove") {
		return provider.ErrNoBox
	}
	return nil
}

func (p *tenant) reached(incarnation string) (calls []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, call := range p.calls {
		if call[1] == incarnation {
			calls = append(calls, call[0])
		}
	}
	return calls
}

func (p *tenant) Boot(_ context.Context, spec provider.Spec) (provider.Instance, error) {
	return provider.Instance{Boot: "1"}, p.onBox("boot", spec.Ref, func() {
		if p.boxes = append(p.boxes, spec.Ref); spec.Seed.Last {
			p.calls = append(p.calls, [2]string{"take saved", p.saved[spec.Seed.Saved]})
		}
	})
}

func (p *tenant) Connect(_ context.Context, ref provider.Ref) (provider.Box, error) {
	return nil, p.onBox("connect", provider.Ref{Incarnation: ref.Incarnation}, func() {})
}

func (p *tenant) Pause(_ context.Context, ref provider.Ref) error {
	return p.onBox("pause", ref, func() {})
}

func (p *tenant) Resume(_ context.Context, ref provider.Ref) error {
	return p.onBox("resume", ref, func() {})
}

func (p *tenant) Probe(_ context.Context, ref provider.Ref) (provider.Status, error) {
	return provider.Status{State: provider.Running, Boot: "1"}, p.onBox("probe", ref, func() {})
}

func (p *tenant) Remove(_ context.Context, ref provider.Ref) error {
	return p.onBox("remove", ref, func() {
		p.boxes = slices.DeleteFunc(p.boxes, func(other provider.Ref) bool { return other == ref })
	})
}

func (p *tenant) List(context.Context) ([]provider.Ref, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.boxes), nil
}

func (p *tenant) RemoveKeeping(ctx context.Context, ref provider.Ref, name string) (bool, error) {
	_ = p.Snapshot(ctx, ref, name)
	return true, p.Remove(ctx, ref)
}

func (p *tenant) Snapshot(_ context.Context, ref provider.Ref, name string) error {
	return p.onBox("save", ref, func() {
		if maker, taken := p.saved[name]; taken {
			p.calls = append(p.calls, [2]string{"save over", maker})
		}
		p.saved[name] = ref.Incarnation
	})
}

func (p *tenant) ReadWorkspace(_ context.Context, ref provider.Ref) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader("")), p.onBox("read", ref, func() {})
}

func (*tenant) ReadSaved(context.Context, string) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader("")), nil
}

func (p *tenant) DeleteSaved(_ context.Context, name string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls = append(p.calls, [2]string{"delete saved", p.saved[name]})
	delete(p.saved, name)
	return nil
}

func failure[T any](_ T, err error) error { return err }

func TestARestoredServerTouchesNothingOfTheOriginalsOnASharedProvider(t *testing.T) {
	shared := &cloud{saved: map[string]string{}}
	original := startNode(t, berth.Config{Providers: []provider.Provider{&tenant{cloud: shared}}})
	ctx := original.ctx
	for _, name := range []string{"used", "forgotten", "adopted", "ended", "purged"} {
		original.boot(protocol.BootRequest{Name: name, Provider: "cloud", Holder: "someone", DestroyOn: "manual"})
	}
	for _, name := range []string{"used", "adopted"} {
		want.NoError(t, failure(original.Snapshot(ctx, protocol.SnapshotRequest{Box: name, Name: "of-" + name})))
	}
	for _, name := range []string{"ended", "purged"} {
		want.NoError(t, failure(original.Remove(ctx, protocol.RemoveRequest{Box: name, Force: true})))
	}
	want.NoError(t, failure(original.Snapshot(ctx, protocol.SnapshotRequest{Box: "used"}))) // which expires
	original.sh(original.boot(protocol.BootRequest{Name: "real", Holder: "someone"}).ID, "touch /dev/shm/alive")
	file, summary := original.backUp()
	original.boot(protocol.BootRequest{Name: "later", Provider: "cloud"})
	want.NoError(t, failure(original.Undelete(ctx, protocol.UndeleteRequest{Box: "ended"})))
	original.remove("ended")

	p := &tenant{cloud: shared}
	restored, report := restoredNode(t, berth.Config{Providers: []provider.Provider{p}}, file)
	want.Equal(t, report.UnknownBoxes, 4)
	for _, err := range []error{
		failure(restored.Run(ctx, shell("used", "true"))), failure(restored.Pause(ctx, "used")), failure(restored.Resume(ctx, "used")),
		failure(restored.Sleep(ctx, "used")), failure(restored.Restart(ctx, "used")), failure(restored.ReadWorkspace(ctx, "used")),
		failure(restored.Attach(ctx, protocol.AttachRequest{Box: "used", Holder: "h"})),
		failure(restored.Boot(ctx, protocol.BootRequest{Name: "used", Reuse: true})),
		failure(restored.Fork(ctx, protocol.ForkRequest{Box: "used"})),
		failure(restored.Shape(ctx, protocol.ShapeRequest{Box: "used", Forget: true})),
		failure(restored.Stat(ctx, protocol.PathRequest{Box: "used", Path: "/"})),
		failure(restored.ReadFile(ctx, protocol.PathRequest{Box: "used", Path: "/a"})),
	} {
		want.Contains(t, want.Code(t, err, protocol.CodeBoxNotAdopted).Remedy, "berth adopt")
	}
	why, err := restored.Why(ctx, "used")
	want.NoError(t, err)
	want.Equal(t, why.State, protocol.BoxUnknown)
	want.Contains(t, why.Reasons[0].Text, "restored from a backup")

	want.NoError(t, failure(restored.Publish(ctx, protocol.PublishRequest{Box: "used", Type: "manual"})))
	want.NoError(t, failure(restored.Detach(ctx, protocol.DetachRequest{Box: "used", Holder: "someone", Remove: true})))
	restored.remove("forgotten")
	want.NoError(t, failure(restored.Remove(ctx, protocol.RemoveRequest{Box: "purged", Purge: true})))
	restored.remove(restored.boot(protocol.BootRequest{From: "of-used"}).ID)
	want.NoError(t, failure(restored.DropSnapshot(ctx, "of-used")))
	want.NoError(t, failure(restored.Undelete(ctx, protocol.UndeleteRequest{Box: "ended"})))
	want.NoError(t, failure(restored.Adopt(ctx, "ended"))) // which is the copy's own now
	restored.remove("ended")
	restored.config = restored.config.WithClock(func() time.Time { return time.Now().AddDate(0, 0, 40) })
	restored.restart()
	collection, err := restored.Collect(ctx, protocol.CollectRequest{Force: true})
	want.NoError(t, err)
	want.Equal(t, fmt.Sprint(collection.Orphans, collection.Foreign), "[] 4")
	kept, err := restored.Snapshots(ctx)
	want.NoError(t, err)
	want.Equal(t, len(kept), 1) // the one with a name
	want.Equal(t, p.reached(summary.Incarnation), nil)
	original.sh("real", "test -e /dev/shm/alive")
	want.Equal(t, slices.Contains(p.reached(report.Incarnation), "boot"), true)

	adopted, err := restored.Adopt(ctx, "adopted")
	want.NoError(t, err)
	want.Equal(t, adopted.State, protocol.BoxRunning)
	restored.remove("adopted")
	want.NoError(t, failure(restored.DropSnapshot(ctx, "of-adopted")))
	want.Equal(t, p.reached(summary.Incarnation), []string{"probe", "save", "remove", "delete saved"})

	// A box that was forgotten may hold work, so even once it is adopted only force takes it.
	want.NoError(t, failure(restored.Adopt(ctx, "forgotten")))
	for force, action := range []string{"reported", "removed"} {
		collection, err = restored.Collect(ctx, protocol.CollectRequest{Force: force == 1})
		want.NoError(t, err)
		want.Equal(t, len(collection.Orphans), 1)
		want.Equal(t, collection.Orphans[0].Action, action)
	}
	restored.wantEqualReplay()
}
