package engine_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

func overwrite(t *testing.T, rig *testrig.Rig, key, value string) {
	t.Helper()
	_, err := rig.Engine.Status(t.Context()) // a read has all rows stored
	want.NoError(t, err)
	want.NoError(t, rig.Store.Write(func(w state.Writer) error {
		w.Set([]byte(key), []byte(value))
		return nil
	}))
}

func TestProjectionsAreRebuiltUnasked(t *testing.T) {
	harmFiles := func(pattern string, harm func(path string) error) func(*testing.T, *testrig.Rig) {
		return func(t *testing.T, rig *testrig.Rig) {
			rig.Stop()
			paths, _ := filepath.Glob(filepath.Join(rig.StoreDir(), pattern))
			if len(paths) == 0 {
				t.Fatalf("there is no %s", pattern)
			}
			for _, path := range paths {
				want.NoError(t, harm(path))
			}
		}
	}
	flip := func(path string) error {
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		data[20] ^= 0xff
		return os.WriteFile(path, data, 0o600)
	}
	for name, harm := range map[string]func(*testing.T, *testrig.Rig){
		"missing":            harmFiles("*", os.Remove),
		"without tables":     harmFiles("*.sst", os.Remove),
		"with a bad table":   harmFiles("*.sst", flip),
		"with a bad row":     func(t *testing.T, rig *testrig.Rig) { overwrite(t, rig, "box/b1", "{") },
		"of another version": func(t *testing.T, rig *testrig.Rig) { overwrite(t, rig, "cursor/", `{"version":-1}`) },
		"of another log": func(t *testing.T, rig *testrig.Rig) {
			other := testrig.New(t)
			other.Must(boot("stranger"))
			other.Stop()
			rig.Stop()
			want.NoError(t, os.RemoveAll(rig.StoreDir()))
			want.NoError(t, os.Rename(other.StoreDir(), rig.StoreDir()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			rig := testrig.New(t)
			bootMany(rig, 3)
			harm(t, rig)
			var progressed bool
			rig.Config.Progress = func(done, total uint64) { progressed = progressed || done == total }
			rig.Restart()
			want.Equal(t, boxIDs(rig), []string{"b0", "b1", "b2"})
			want.Equal(t, progressed, true)
			rig.WantEqualReplay()
		})
	}
}

func TestAnEpochIsNeverBegunFromRowsThatCannotBeRead(t *testing.T) {
	for _, key := range []string{"installation/", "subject/" + engine.LogSubject} {
		rig := testrig.New(t)
		before := status(rig)
		overwrite(t, rig, key, "{")
		rig.Restart()
		want.Equal(t, status(rig).Installation, before.Installation)
		want.Equal(t, rig.Events(engine.Filter{Subject: engine.LogSubject})[1].Revision, 2)
	}
}

func TestNobodyReadsTheRowsOfARebuildThatHasNotEnded(t *testing.T) {
	log := &unreadableLog{Log: testrig.NewLog(t)}
	rig := testrig.On(t, log)
	rig.Start()
	bootMany(rig, 1)
	var found bool
	find := func(v *state.View) error {
		_, found = box.Boxes.Get(v, "b0")
		return nil
	}
	overwrite(t, rig, "box/b0", "{")
	log.down.Store(true)
	for range 2 { // the first meets the damage, and the second what its rebuild has left
		want.Code(t, rig.Engine.ReadLocal(t.Context(), find), protocol.CodeUnavailable)
	}
	log.down.Store(false)
	want.NoError(t, rig.Engine.ReadLocal(t.Context(), find))
	want.Equal(t, found, true)
}

func TestAGlanceAtADamagedRowHasItRebuilt(t *testing.T) {
	rig := testrig.New(t)
	bootMany(rig, 1)
	overwrite(t, rig, "box/b0", "{")
	var found bool
	want.NoError(t, rig.Engine.AwaitGlance(t.Context(), engine.BoxScope("b0"), engine.AnyType, func(v *state.View) (bool, error) {
		_, found = box.Boxes.Get(v, "b0")
		return true, nil
	}))
	want.Equal(t, found, true)
}

type unreadableLog struct {
	engine.Log
	down atomic.Bool
}

func (l *unreadableLog) Read(ctx context.Context, from uint64, limit int) ([]engine.Record, error) {
	if l.down.Load() {
		return nil, engine.ErrNoQuorum
	}
	return l.Log.Read(ctx, from, limit)
}

func TestReplayNamesARowThatDiffers(t *testing.T) {
	for key, difference := range map[string]string{"box/b0": "differs", "box/planted": "only in the live state"} {
		rig := testrig.New(t)
		bootMany(rig, 1)
		overwrite(t, rig, key, "{}")
		replayed, err := rig.Replay()
		want.NoError(t, err)
		want.Contains(t, replayed.Difference, key)
		want.Contains(t, replayed.Difference, difference)
	}
}

// tenCommits returns a stopped rig and its commits, of which all but the first boot a box.
func tenCommits(t *testing.T) (*testrig.Rig, []engine.Record) {
	rig := testrig.New(t)
	bootMany(rig, 9)
	rig.Stop()
	return rig, allRecords(t, rig.Config.Log)
}

func edited(records []engine.Record, number int, old, replacement string) []engine.Record {
	records = slices.Clone(records)
	records[number-1].Stored = bytes.Replace(records[number-1].Stored, []byte(old), []byte(replacement), 1)
	return records
}

func TestADamagedLogIsRefusedAndThePlaceNamed(t *testing.T) {
	rig, records := tenCommits(t)
	want.NoError(t, os.RemoveAll(rig.StoreDir()))
	for name, c := range map[string]struct {
		records []engine.Record
		place   int
	}{
		"a changed actor":        {edited(records, 4, "admin", "nobody"), 4},
		"a changed last commit":  {edited(records, 10, "admin", "nobody"), 10},
		"a commit that is torn":  {edited(records, 7, `"events"`, `"events`), 7},
		"a commit out of place":  {edited(records, 5, `"number":5`, `"number":6`), 5},
		"a tail that is missing": {records[:8], 9},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Config.Log = logOf(t, c.records)
			want.Contains(t, want.Code(t, rig.Open(), protocol.CodeLogDamaged).Message, fmt.Sprintf("at commit %d:", c.place))
		})
	}
}

func TestProjectionsAheadOfTheLogStopTheStart(t *testing.T) {
	rig, records := tenCommits(t)
	want.NoError(t, os.Remove(rig.Config.AnchorPath))
	rig.Config.Log = logOf(t, records[:9])
	want.Contains(t, want.Code(t, rig.Open(), protocol.CodeLogDamaged).Message, "data was lost")
}

func TestANewerFormatIsRefused(t *testing.T) {
	_, records := tenCommits(t)
	for old, newer := range map[string]string{`"format":1`: `"format":2`, `"version":1`: `"version":2`, "box.boot_requested": "box.teleported"} {
		want.Code(t, testrig.On(t, logOf(t, edited(records, 10, old, newer))).Open(), protocol.CodeFormatTooNew)
	}
}

func TestAReaderTriesAgainAndNeverSkips(t *testing.T) {
	rig, log := newFaultyRig(t)
	bootMany(rig, 5)
	dropThird := func(records []engine.Record) []engine.Record {
		return slices.DeleteFunc(records, func(r engine.Record) bool { return r.Number == 3 })
	}
	badReads := 3
	log.readWith(func(records []engine.Record) []engine.Record {
		if badReads--; badReads < 0 {
			return records
		}
		return dropThird(records)
	})
	rig.WantEqualReplay()

	log.readWith(dropThird)
	_, err := rig.Replay()
	want.Contains(t, want.Code(t, err, protocol.CodeLogDamaged).Message, "at commit 3:")
	_, err = rig.Engine.History(t.Context(), engine.Filter{})
	want.Contains(t, want.Code(t, err, protocol.CodeLogDamaged).Message, "at commit 3:")
}

func TestMendKeepsWhatIsIntactAndRecordsTheRest(t *testing.T) {
	source, records := tenCommits(t)
	without := func(numbers ...uint64) []engine.Record {
		return slices.DeleteFunc(slices.Clone(records), func(r engine.Record) bool { return slices.Contains(numbers, r.Number) })
	}
	// Commit 1 holds event 1, and each later one two more.
	lost := func(first, last uint64) events.LostRange {
		return events.LostRange{FirstCommit: first, LastCommit: last, FirstPosition: max(2*first-2, 1), LastPosition: 2*last - 1}
	}
	for name, c := range map[string]struct {
		remains []engine.Record
		lost    []events.LostRange
	}{
		"nothing":         {records, nil},
		"one in between":  {without(4), []events.LostRange{lost(4, 4)}},
		"two stretches":   {without(3, 4, 8), []events.LostRange{lost(3, 4), lost(8, 8)}},
		"the first":       {without(1), []events.LostRange{lost(1, 1)}},
		"the tail":        {without(9, 10), []events.LostRange{lost(9, 10)}},
		"a changed one":   {edited(records, 6, "admin", "nobody"), []events.LostRange{lost(6, 6)}},
		"a changed link":  {edited(records, 6, `"previous":"`, `"previous":"0`), []events.LostRange{lost(6, 6)}},
		"a changed last":  {edited(records, 10, "admin", "nobody"), []events.LostRange{lost(10, 10)}},
		"all that it had": {nil, []events.LostRange{lost(1, 10)}},
	} {
		t.Run(name, func(t *testing.T) {
			rig := testrig.On(t, testrig.NewLog(t))
			remains := engine.Remains{Salvage: func(found func(engine.Record) error) (last uint64, err error) {
				for _, record := range c.remains {
					last = record.Number
					want.NoError(t, found(record))
				}
				return last, nil
			}}
			mended, err := engine.Mend(t.Context(), remains, source.Config.AnchorPath, rig.Config.Log, rig.Config.AnchorPath)
			want.NoError(t, err)
			want.Equal(t, mended.Lost, c.lost)
			for i, record := range allRecords(t, rig.Config.Log)[:10] {
				isLost := slices.ContainsFunc(c.lost, func(l events.LostRange) bool { return l.FirstCommit <= record.Number && record.Number <= l.LastCommit })
				want.Equal(t, bytes.Equal(record.Stored, records[i].Stored), !isLost)
			}

			rig.Start()
			rig.Must(boot("after"))
			replayed, err := rig.Replay()
			want.NoError(t, err)
			want.Equal(t, replayed.Lost, c.lost)
			want.Equal(t, replayed.Difference, "")
			want.Equal(t, count(rig, "log.repaired"), min(len(c.lost), 1))
		})
	}
}
