package state_test

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/projections"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

func newStore(t *testing.T) state.Store {
	store, err := projections.Open(t.TempDir(), testrig.Quiet, func() {})
	want.NoError(t, err)
	t.Cleanup(func() { want.NoError(t, store.Close()) })
	return store
}

func wantRows(t *testing.T, table state.Table[int], v *state.View, model map[string]int, prefix, from string) {
	t.Helper()
	var got, wanted []string
	for key, row := range table.Scan(v, prefix, from) {
		want.Equal(t, row, model[key])
		got = append(got, key)
	}
	for _, key := range slices.Sorted(maps.Keys(model)) {
		if strings.HasPrefix(key, prefix) && key >= prefix+from {
			wanted = append(wanted, key)
		}
	}
	want.Equal(t, got, wanted)
	row, found := table.Get(v, prefix+from)
	_, exists := model[prefix+from]
	want.Equal(t, found, exists)
	want.Equal(t, row, model[prefix+from])
}

func TestATxBehavesLikeAMapWithTwoLevelsOfUndo(t *testing.T) {
	for _, table := range []state.Table[int]{state.NewTable[int]("t"), state.NewIndex[int]("t"), state.NewWorkingSet[int]("t"), state.NewLargeWorkingSet[int]("t")} {
		compareWithMap(t, table)
	}
}

func compareWithMap(t *testing.T, table state.Table[int]) {
	store, random, neighbour := newStore(t), rand.New(rand.NewPCG(1, 2)), state.NewIndex[int]("t-next")
	part := func() string { return []string{"", "a", "b", "\xff"}[random.IntN(4)] }
	tx := state.NewTx(store)
	current, kept, flushed := map[string]int{}, map[string]int{}, map[string]int{}
	for step := range 3000 {
		switch key := part() + part(); random.IntN(10) {
		case 0, 1:
			table.Delete(tx, key)
			delete(current, key)
		case 2:
			tx.Keep()
			kept = maps.Clone(current)
		case 3:
			tx.Undo()
			current = maps.Clone(kept)
		case 4:
			if tx.Discard(); step%2 == 0 {
				tx = state.NewTx(store)
			}
			current, kept = maps.Clone(flushed), maps.Clone(flushed)
		case 5:
			want.NoError(t, tx.Flush())
			kept, flushed = maps.Clone(current), maps.Clone(current)
		default:
			table.Put(tx, key, step)
			neighbour.Put(tx, key, -1)
			current[key] = step
		}
		wantRows(t, table, &tx.View, current, part(), part())
		wantRows(t, table, state.NewView(store), flushed, part(), part())
	}
}

func TestARowThatCannotBeReadSpoilsTheViewAndItsFlush(t *testing.T) {
	store := newStore(t)
	tx := state.NewTx(store)
	state.NewTable[string]("t").Put(tx, "k", "text")
	want.NoError(t, tx.Flush())

	numbers := state.NewTable[int]("t")
	_, found := numbers.Get(&tx.View, "k")
	want.Equal(t, found, false)
	numbers.Put(tx, "other", 1)
	want.Equal(t, errors.Is(tx.Flush(), state.ErrDamaged), true)
	_, found = numbers.Get(&tx.View, "other")
	want.Equal(t, found, false)
}
