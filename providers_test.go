package berth_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/workers/provider"
)

// unruly is a provider whose calls first do what the test has planned for them, and never heed their context.
type unruly struct {
	provider.Provider
	mu    sync.Mutex
	boxes map[provider.Ref]bool
	plans map[string][]func() error
}

func startUnruly(t *testing.T, patience time.Duration) (*node, *unruly) {
	p := &unruly{boxes: map[provider.Ref]bool{}, plans: map[string][]func() error{}}
	return startNode(t, berth.Config{Providers: []provider.Provider{p}}.WithPatience(patience)), p
}

func (*unruly) ID() string                    { return "unruly" }
func (*unruly) Close() error                  { return nil }
func (*unruly) Abilities() provider.Abilities { return provider.Abilities{} }

func (p *unruly) plan(call string, faults ...func() error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.plans[call] = faults
}

func (p *unruly) call(name string, act func()) error {
	p.mu.Lock()
	fault := func() error { return nil }
	if planned := p.plans[name]; len(planned) > 0 {
		fault, p.plans[name] = planned[0], planned[1:]
	}
	p.mu.Unlock()
	if err := fault(); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	act()
	return nil
}

func (p *unruly) Boot(_ context.Context, spec provider.Spec) (provider.Instance, error) {
	return provider.Instance{Boot: "1"}, p.call("boot", func() { p.boxes[spec.Ref] = true })
}

func (p *unruly) Remove(_ context.Context, ref provider.Ref) error {
	return p.call("remove", func() { delete(p.boxes, ref) })
}

func (p *unruly) Probe(context.Context, provider.Ref) (provider.Status, error) {
	return provider.Status{State: provider.Running, Boot: "1"}, nil
}

func (p *unruly) List(context.Context) (refs []provider.Ref, err error) {
	err = p.call("list", func() { refs = slices.Collect(maps.Keys(p.boxes)) })
	return refs, err
}

func (p *unruly) has() (refs []provider.Ref) {
	_ = p.call("", func() { refs = slices.Collect(maps.Keys(p.boxes)) })
	return refs
}

func (p *unruly) plant(refs ...provider.Ref) {
	_ = p.call("", func() {
		for _, ref := range refs {
			p.boxes[ref] = true
		}
	})
}

func fails() error { return errors.New("planted") }

// hangs returns a fault that lasts until release is called or the test ends.
func hangs(t *testing.T) (fault func() error, entered <-chan struct{}, release func()) {
	in, out := make(chan struct{}), make(chan struct{})
	release = sync.OnceFunc(func() { close(out) })
	t.Cleanup(release)
	return func() error {
		close(in)
		<-out
		return nil
	}, in, release
}

func (n *node) awaitEvent(eventType string) {
	n.t.Helper()
	for _, err := range n.Events(n.ctx, protocol.EventsRequest{Type: eventType, Wait: true}) {
		want.NoError(n.t, err)
		return
	}
}

func (n *node) remove(box string) {
	n.t.Helper()
	removed, err := n.Remove(n.ctx, protocol.RemoveRequest{Box: box})
	want.NoError(n.t, err)
	want.Equal(n.t, removed.State, protocol.BoxRemoved)
}

func TestARemovalOutlastsAProviderThatFailsAndHangs(t *testing.T) {
	n, p := startUnruly(t, 50*time.Millisecond)
	box := n.boot(protocol.BootRequest{Provider: "unruly"})
	hang, _, _ := hangs(t)
	p.plan("remove", hang, fails, func() error { return protocol.Errorf(protocol.CodeQuotaExceeded, "pay", "planted") })
	n.remove(box.ID)
	want.Equal(t, p.has(), nil)
}

func TestABootThatAnswersAfterItsRemovalLeavesNothing(t *testing.T) {
	n, p := startUnruly(t, 0)
	hang, entered, release := hangs(t)
	p.plan("boot", hang)
	box := n.boot(protocol.BootRequest{Provider: "unruly", NoWait: true})
	<-entered
	n.remove(box.ID)
	release()
	n.awaitEvent("cleanup.done")
	want.Equal(t, p.has(), nil)
}

func TestABootThatAnswersAfterItWasGivenUpIsCollectedOnATimer(t *testing.T) {
	n, p := startUnruly(t, 5*time.Millisecond)
	hang, _, release := hangs(t)
	p.plan("boot", hang)
	n.remove(n.boot(protocol.BootRequest{Provider: "unruly"}).ID)
	release()
	n.awaitEvent("cleanup.done")
	want.Equal(t, p.has(), nil)
}

func TestAQuotaRefusalFallsBackToARealBox(t *testing.T) {
	n, p := startUnruly(t, 0)
	p.plan("boot", func() error { return protocol.Errorf(protocol.CodeQuotaExceeded, "pay", "planted") })
	box := n.boot(protocol.BootRequest{Provider: "unruly", Fallbacks: []string{"local"}})
	want.Equal(t, box.Provider, "local")
	want.Equal(t, n.sh(box.ID, "echo here"), "here\n")
}

func TestGCRemovesOnlyWhatItCanAnswerFor(t *testing.T) {
	n, p := startUnruly(t, 0)
	first := n.boot(protocol.BootRequest{Provider: "unruly"})
	ended := p.has()[0]
	n.remove(first.ID)
	n.boot(protocol.BootRequest{Provider: "unruly"})
	unknown, foreign, restored := ended, ended, ended
	unknown.Box, foreign.Installation, restored.Incarnation = "unknown", "other", "other"
	p.plant(ended, unknown, foreign, restored)

	collect := func(r protocol.CollectRequest, left int) (actions map[string]string, report protocol.Collection) {
		report, err := n.Collect(n.ctx, r)
		want.NoError(t, err)
		want.Equal(t, len(p.has()), left)
		actions = map[string]string{}
		for _, orphan := range report.Orphans {
			actions[orphan.Box] = orphan.Action
		}
		return actions, report
	}
	p.plan("list", fails)
	_, report := collect(protocol.CollectRequest{Force: true}, 5)
	want.Code(t, &report.Errors[0], protocol.CodeProviderFailed)
	actions, _ := collect(protocol.CollectRequest{Force: true, DryRun: true}, 5)
	want.Equal(t, actions, map[string]string{first.ID: "wouldRemove", "unknown": "wouldRemove"})
	actions, _ = collect(protocol.CollectRequest{}, 4)
	want.Equal(t, actions, map[string]string{first.ID: "removed", "unknown": "reported"})
	actions, report = collect(protocol.CollectRequest{Force: true}, 3)
	want.Equal(t, actions, map[string]string{"unknown": "removed"})
	want.Equal(t, report.Foreign, 2)
}

// listKeeper holds a box to the hosts that it was booted with, and can change nothing later.
type listKeeper struct{ *unruly }

func (listKeeper) Abilities() provider.Abilities { return provider.Abilities{AllowList: true} }

func TestARuleThatAProviderKeepsCannotBeRemoved(t *testing.T) {
	n := startNode(t, berth.Config{Providers: []provider.Provider{listKeeper{&unruly{boxes: map[provider.Ref]bool{}}}}})
	box := n.boot(protocol.BootRequest{Provider: "unruly", Allow: []string{"*"}})
	_, err := n.RemoveEgress(n.ctx, protocol.RemoveEgressRequest{Box: box.ID, Hosts: []string{"*"}})
	want.Code(t, err, protocol.CodeCannotEnforce)
	rules, err := n.EgressRules(n.ctx, box.ID)
	want.NoError(t, err)
	want.Equal(t, len(rules), 1)
}
