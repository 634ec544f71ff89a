package workers

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/egress"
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
