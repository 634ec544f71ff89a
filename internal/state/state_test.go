package state_test

import (
	"errors"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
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

func TestATxBehavesLikeAMapWithLevelsOfUndo(t *testing.T) {
	for _, table := range []state.Table[int]{state.NewTable[int]("t"), state.NewIndex[int]("t"), state.NewWorkingSet[int]("t"), state.NewLargeWorkingSet[int]("t")} {
		compareWithMap(t, table)
	}
}

func compareWithMap(t *testing.T, table state.Table[int]) {
	store, random, neighbour := newStore(t), rand.New(rand.NewPCG(1, 2)), state.NewIndex[int]("t-next")
	part := func() string { return []string{"", "a", "b", "\xff"}[random.IntN(4)] }
	backlog := state.NewBacklog(store)
	defer func() { want.NoError(t, backlog.Close()) }()
	tx := backlog.NewTx()
	current, kept, flushed := map[string]int{}, map[string]int{}, map[string]int{}
	var sealed map[string]int
	for step := range 6000 {
		switch key := part() + part(); random.IntN(14) {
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
			if tx.Discard(); step%8 == 0 {
				want.NoError(t, backlog.Flush())
				tx = backlog.NewTx()
			}
			current, kept, sealed = maps.Clone(flushed), maps.Clone(flushed), nil
		case 5, 6, 7:
			// A large commit is written in the background, beside the reads that follow.
			want.NoError(t, tx.Commit([]int{0, 0, 0, 3 << 20}[random.IntN(4)]))
			if flushed, sealed = sealed, nil; flushed == nil {
				kept, flushed = maps.Clone(current), maps.Clone(current)
			}
		case 8, 9:
			if sealed == nil {
				want.NoError(t, tx.Seal())
				kept, sealed = maps.Clone(current), maps.Clone(current)
			}
		default:
			table.Put(tx, key, step)
			neighbour.Put(tx, key, -1)
			current[key] = step
		}
		wantRows(t, table, &tx.View, current, part(), part())
		want.NoError(t, backlog.Glance(func(v *state.View) error {
			wantRows(t, table, v, flushed, part(), part())
			return nil
		}))
		if step%40 == 0 {
			want.NoError(t, state.Read(backlog, func(v *state.View) error {
				wantRows(t, table, v, flushed, "", "")
				return nil
			}))
		}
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

// watchedStore counts what is written, and fails with refusal if that is set.
type watchedStore struct {
	state.Store
	state.Writer
	changes int
	refusal error
}

func (s *watchedStore) Write(fill func(state.Writer) error) error {
	if s.refusal != nil {
		return s.refusal
	}
	return s.Store.Write(func(w state.Writer) error {
		s.Writer = w
		return fill(s)
	})
}

func (s *watchedStore) Set(key, value []byte) { s.changes++; s.Writer.Set(key, value) }
func (s *watchedStore) Delete(key []byte)     { s.changes++; s.Writer.Delete(key) }

func TestOnlyTheLastVersionOfARowIsStoredAndNoneOfOneThatCameAndWent(t *testing.T) {
	store := &watchedStore{Store: newStore(t)}
	tx, lasting, passing := state.NewTx(store), state.NewTable[int]("lasting"), state.NewWorkingSet[int]("passing")
	for version := range 10 {
		lasting.Put(tx, "k", version)
		if passing.Put(tx, "k", version); version%2 == 1 {
			passing.Delete(tx, "k")
		}
		want.NoError(t, tx.Commit(100))
	}
	want.NoError(t, tx.Flush())
	want.Equal(t, store.changes, 1)
	wantRows(t, lasting, state.NewView(store), map[string]int{"k": 9}, "", "")
}

func TestAfterAFailedWriteNothingIsStoredOrReadUntilAReset(t *testing.T) {
	store, table := &watchedStore{Store: newStore(t), refusal: state.ErrDamaged}, state.NewIndex[int]("t")
	backlog := state.NewBacklog(store)
	tx := backlog.NewTx()
	table.Put(tx, "lost", 1)
	want.Equal(t, errors.Is(tx.Flush(), state.ErrDamaged), true)
	wantRows(t, table, &tx.View, map[string]int{"lost": 1}, "", "")

	store.refusal = nil
	table.Put(tx, "after the gap", 2)
	want.Equal(t, errors.Is(tx.Commit(0), state.ErrDamaged), true)
	want.Equal(t, errors.Is(state.Read(backlog, func(*state.View) error { return nil }), state.ErrDamaged), true)
	want.Equal(t, errors.Is(backlog.Glance(func(*state.View) error { return nil }), state.ErrDamaged), true)
	want.Equal(t, store.changes, 0)

	want.NoError(t, backlog.Reset())
	want.Equal(t, errors.Is(backlog.Glance(func(*state.View) error { return nil }), state.ErrDamaged), true) // until Refilled
	tx = backlog.NewTx()
	table.Put(tx, "anew", 3)
	want.NoError(t, tx.Flush())
	wantRows(t, table, state.NewView(store), map[string]int{"anew": 3}, "", "")
}

func TestRowsAreFoundAsATableOutgrowsWhatATxKeeps(t *testing.T) {
	for _, table := range []state.Table[int]{state.NewTable[int]("t"), state.NewIndex[int]("t"), state.NewLargeWorkingSet[int]("t")} {
		const rows = 10_000
		backlog := state.NewBacklog(newStore(t))
		tx := backlog.NewTx()
		for i := range rows {
			if i == 1000 || i == 5000 { // with few keys and with many, some of them not yet written
				tx = backlog.NewTx()
			}
			_, found := table.Get(&tx.View, strconv.Itoa(i))
			want.Equal(t, found, false)
			table.Put(tx, strconv.Itoa(i), i)
			want.NoError(t, tx.Commit(3000))
		}
		for i := range rows {
			row, found := table.Get(&tx.View, strconv.Itoa(i))
			want.Equal(t, found && row == i, true)
		}
		want.NoError(t, backlog.Close())
	}
}

func TestARowWithHalfACharacterIsStored(t *testing.T) {
	store, table := newStore(t), state.NewTable[string]("t")
	tx := state.NewTx(store)
	table.Put(tx, "k", "café"[:4])
	want.NoError(t, tx.Flush())
	row, _ := table.Get(state.NewView(store), "k")
	want.Equal(t, row, "caf\uFFFD")
}

func TestAGlanceSeesOneMomentWhileRowsComeAndAreStored(t *testing.T) {
	backlog, table := state.NewBacklog(newStore(t)), state.NewIndex[int]("t")
	const commits = 3000
	var writer sync.WaitGroup
	writer.Go(func() {
		tx := backlog.NewTx()
		for n := 1; n <= commits; n++ {
			table.Put(tx, "count", n)
			table.Put(tx, strconv.Itoa(n), n)
			want.NoError(t, tx.Commit(1<<20))
		}
	})
	for count := 0; count < commits; {
		want.NoError(t, backlog.Glance(func(v *state.View) error {
			before := count
			count, _ = table.Get(v, "count")
			runtime.Gosched()
			latest, _ := table.Get(v, strconv.Itoa(count))
			next, _ := table.Get(v, strconv.Itoa(count+1))
			want.Equal(t, []int{max(before, count), latest, next}, []int{count, count, 0})
			return nil
		}))
	}
	writer.Wait()
	want.NoError(t, backlog.Close())
}
