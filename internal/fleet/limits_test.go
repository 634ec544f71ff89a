package fleet

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/want"
)

func TestAClockIsLimitedOnBothSides(t *testing.T) {
	for skew, mayLead := range map[time.Duration]int{5 * time.Second: 3, 5*time.Second + 1: 2, -5 * time.Second: 3, -5*time.Second - 1: 2} {
		want.Equal(t, len(onTime([]stand{{}, {}, {skew: skew}}, 2)), mayLead)
	}
}

func TestANodeIsSilentAfterTenSecondsWithoutALink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := Config{Dir: t.TempDir(), Now: time.Now, Logger: slog.New(slog.DiscardHandler)}
		nodes := []Entry{{Name: "main", Role: events.NodeServer}, {Name: "w", Role: events.NodeWorker, Key: "k"}}
		var missed atomic.Bool
		leader, err := newMember(config, identity{}, membership{Name: "main", Role: events.NodeServer}).Lead(t.Context(), Term{
			Now: time.Now,
			Read: func(context.Context) (Ledger, error) {
				time.Sleep(time.Millisecond) // so that the leader's looks drift, as real ones do
				return Ledger{Position: 1, Nodes: nodes}, nil
			},
			Miss: func(context.Context, string) { missed.Store(true) },
		})
		want.NoError(t, err)
		defer leader.Close()
		missedAfter := func(d time.Duration) bool {
			time.Sleep(d)
			synctest.Wait()
			return missed.Load()
		}
		linkFor := func(d time.Duration) {
			peer := &Peer{Entry: nodes[1]}
			leader.mu.Lock()
			leader.peers["w"] = peer
			leader.mu.Unlock()
			want.Equal(t, missedAfter(d), false)
			leader.lose(peer)
		}

		for i := range 10 { // each is cut at another moment between two looks
			linkFor(time.Duration(i+1) * 130 * time.Millisecond)
			want.Equal(t, missedAfter(10*time.Second-time.Millisecond), false)
		}
		linkFor(time.Minute)
		want.Equal(t, missedAfter(11*time.Second), true)
	})
}
