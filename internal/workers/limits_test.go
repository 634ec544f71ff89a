package workers

import (
	"context"
	"crypto/ed25519"
	"crypto/x509"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/egress"
	"github.com/berthworks/berth/internal/rules/secret"
	"github.com/berthworks/berth/internal/timespan"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers/remote"
	"github.com/berthworks/berth/workers/provider"
)

func TestANodeHasAtMost64Providers(t *testing.T) {
	described, providers := hostDescription{Offers: map[string]events.Offer{}}, map[string]provider.Provider{}
	for n := 1; n <= 65; n++ {
		one := remote.Description{ID: fmt.Sprint("p", n)}
		p, err := remote.New(&nodelink.Link{}, one)
		want.NoError(t, err)
		described.Providers, described.Offers[one.ID], providers[one.ID] = append(described.Providers, one), events.Offer{}, p
		want.Equal(t, described.isSound(providers), n <= 64)
	}
}

// This one takes real time, since a link's timers are pooled, and so cannot be in a bubble.
func TestANodeWaitsThreeSecondsForItsLeaderAndThenUsesTheLastRules(t *testing.T) {
	t.Parallel()
	routes, last := nodelink.Routes{}, make(egress.Policy, 1)
	readPolicy.Handle(routes, func(ctx context.Context, _ boxRequest) (egress.Policy, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	})
	toLeader, toNode := nodelink.Pipe()
	go toNode.Serve(t.Context(), routes)
	ledger := &boxLedger{leaders: newLeaders()}
	ledger.leaders.inFleet.Store(true)
	ledger.leaders.seat(&linkedLeader{link: toLeader})
	ledger.followed.Store(&last)

	began := time.Now()
	policy, err := ledger.Policy(t.Context(), "b")
	want.Equal(t, []any{policy, err, time.Since(began) >= 3*time.Second}, []any{last, nil, true})
}

// steadyLeader tells one rule, and then nothing.
type steadyLeader struct{ leader }

func (steadyLeader) Follow(ctx context.Context, _ string, changed func(egress.Policy)) error {
	changed(make(egress.Policy, 1))
	<-ctx.Done()
	return ctx.Err()
}

func TestABoxKeepsItsNetworkForThirtySecondsWithoutALeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger, cutOff := &boxLedger{leaders: newLeaders()}, make(chan time.Time)
		ledger.leaders.inFleet.Store(true)
		lead := func() {
			defer ledger.leaders.seat(steadyLeader{})()
			time.Sleep(time.Minute)
		}
		go func() {
			_ = ledger.Follow(t.Context(), "b", func(egress.Policy) {})
			cutOff <- time.Now()
		}()

		lead()
		time.Sleep(30*time.Second - time.Millisecond)
		policy, err := ledger.Policy(t.Context(), "b")
		want.Equal(t, []any{len(policy), err}, []any{1, nil})
		lead()
		began := time.Now()
		want.Equal(t, (<-cutOff).Sub(began), 30*time.Second)
		_, err = ledger.Policy(t.Context(), "b")
		want.Equal(t, err, errNoLeader)
	})
}

func TestAMoveMayTakeSixHours(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit := (&Boxes{patience: DefaultPatience}).limit(rules.Action{Kind: box.ActionMove}, box.Job{Move: &box.Move{}})
		for takes, inTime := range map[time.Duration]bool{6*time.Hour - time.Second: true, 6*time.Hour + time.Second: false} {
			done, err := within(t.Context(), limit, func(ctx context.Context) (bool, error) { return timespan.Pause(ctx, takes), nil })
			want.Equal(t, []any{done, err}, []any{inTime, nil})
		}
	})
}

// oneNodesLedger has every box on the node n, and stores nothing.
type oneNodesLedger struct{ Ledger }

func (oneNodesLedger) Row(_ context.Context, id string) (row box.Box, _ error) {
	row.ID, row.Spec.Node = id, "n"
	return row, nil
}

func (oneNodesLedger) Record(context.Context, string, []events.EgressDecision) error { return nil }

func TestANodeWaitsPast4096EntriesOr64CertificatesASecond(t *testing.T) {
	b := &Boxes{host: NewHost(HostConfig{}), ledger: oneNodesLedger{}}
	defer b.host.Close()
	b.UseSecrets(func(context.Context, string) ([]secret.Secret, error) {
		var bound secret.Secret
		bound.Hosts = []events.Binding{{Host: "a.test"}}
		return []secret.Secret{bound}, nil
	}, filepath.Join(t.TempDir(), "key"))
	key, err := x509.MarshalPKIXPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	want.NoError(t, err)
	entries := slices.Repeat([]events.EgressDecision{{Count: 1}}, 64)
	synctest.Test(t, func(t *testing.T) {
		r := b.Expect("n", nil, nodelink.Routes{})
		for _, ask := range []func() error{
			func() error { return r.record(t.Context(), decisionsRequest{Box: "b", Decisions: entries}) },
			func() error {
				_, err := r.sign(t.Context(), leafRequest{Box: "b", Host: "a.test", PublicKey: key})
				return err
			},
		} {
			time.Sleep(time.Hour) // which saves up no more than a second does
			began := time.Now()
			for n := 1; n <= 66; n++ {
				want.NoError(t, ask())
				want.Equal(t, time.Since(began), time.Duration(max(n-64, 0))*time.Second/64)
			}
		}
	})
}

// countedBox has no files, and counts those that it is given.
type countedBox struct {
	provider.Box
	written int
}

func (*countedBox) ReadFile(context.Context, string) (io.ReadCloser, error) {
	return nil, fs.ErrNotExist
}

func (c *countedBox) WriteFile(context.Context, string, uint32, io.Reader) error {
	c.written++
	return nil
}

func TestPast4096BoxesTheRootIsWrittenAgain(t *testing.T) {
	var b Boxes
	b.UseSecrets(nil, filepath.Join(t.TempDir(), "key"))
	isWritten := func(id string) bool {
		var guest countedBox
		var row box.Box
		row.ID = id
		want.NoError(t, b.trust(t.Context(), &guest, row, []string{"a.test"}))
		return guest.written > 0
	}
	want.Equal(t, isWritten("first"), true)
	for i := range 4096 - 2 {
		b.secrets.trusting.written[fmt.Sprint(i)] = ""
	}
	want.Equal(t, []bool{isWritten("last"), isWritten("first"), isWritten("last")}, []bool{true, false, false})
	want.Equal(t, []bool{isWritten("past"), isWritten("past"), isWritten("first")}, []bool{true, false, true})
	want.Equal(t, len(b.secrets.trusting.written), 2)
}
