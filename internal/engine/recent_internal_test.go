package engine

import (
	"log/slog"
	"slices"
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/projections"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/want"
)

func TestTheLastMentionsAreFoundBehindALongSilence(t *testing.T) {
	store, err := projections.Open(t.TempDir(), slog.New(slog.DiscardHandler), func() {})
	want.NoError(t, err)
	defer func() { want.NoError(t, store.Close()) }()
	tx, about := state.NewTx(store), mentionedBy("", "dev")
	all := []uint64{9_000_000, 70_000}
	for number := uint64(3 * pageCommits); number > 0; number-- {
		all = append(all, number)
	}
	var writer mentioner
	for _, number := range slices.Backward(all) {
		if number%100 == 0 {
			writer = mentioner{} // as after a restart, mostly within a span
		}
		writer.note(tx, number, &events.Event{Subject: "exec/1", Box: "dev"})
	}
	tx.Keep()
	want.NoError(t, tx.Flush())
	for _, span := range [][2]uint64{{1, 10_000_000}, {1, 69_999}, {70_000, 9_000_000}, {5, 9}, {1, 0}, {4000, 5000}} {
		within := slices.DeleteFunc(slices.Clone(all), func(number uint64) bool { return number < span[0] || number > span[1] })
		want.Equal(t, slices.Equal(lastMentions(&tx.View, about, span[0], span[1]), within[:min(len(within), pageCommits)]), true)
	}
}
