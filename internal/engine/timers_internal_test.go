package engine

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/berthworks/berth/internal/projections"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/want"
)

func TestOnlyNearTimersAreInMemoryAndNoneIsLate(t *testing.T) {
	store, err := projections.Open(t.TempDir(), slog.New(slog.DiscardHandler), func() {})
	want.NoError(t, err)
	defer func() { want.NoError(t, store.Close()) }()
	tx, random := state.NewTx(store), rand.New(rand.NewPCG(1, 2))
	now, stored := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), map[string]time.Time{}
	minutes := func(below int) time.Duration { return time.Duration(random.IntN(below)) * time.Minute }
	var mirror timers
	for round := range 400 {
		if now = now.Add(minutes(15)); round%37 == 0 {
			now = now.Add(minutes(200))
		} else if round%101 == 0 {
			mirror.forget()
		}
		mirror.sweep(&tx.View, now)
		for key, due, ok := mirror.queue.Next(); ok && !due.After(now); key, due, ok = mirror.queue.Next() {
			want.Equal(t, due, stored[key])
			rules.Timers.Delete(tx, key)
			delete(stored, key)
			mirror.track(tx, 0)
		}
		for key, due := range stored {
			if !due.After(now) {
				t.Fatalf("in round %d, %s is %v late", round, key, now.Sub(due))
			}
		}
		for range 50 {
			timer := rules.Timer{Kind: "k", Target: fmt.Sprint(random.IntN(8 * sweepStep)), Due: now.Add(minutes(2000))}
			rules.SetTimer(tx, timer)
			stored[rules.TimerKey(timer.Kind, timer.Target)] = timer.Due
		}
		mirror.track(tx, 0)
		want.NoError(t, tx.Flush())
	}
	for key, due, ok := mirror.queue.Next(); ok; key, due, ok = mirror.queue.Next() {
		want.Equal(t, due.Sub(now) < lookAhead, true)
		mirror.queue.Remove(key)
	}
}
