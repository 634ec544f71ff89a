package logstore

import (
	"context"
	"errors"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/want"
)

func storeWith(t testing.TB, last uint64) *Store {
	store, err := Open(t.Context(), Config{Dir: t.TempDir(), Unsynced: true, OnDiskFull: func() {}, Logger: testLogger("alone")})
	want.NoError(t, err)
	t.Cleanup(func() { want.NoError(t, store.Close()) })
	fill(t, store, 1, last)
	return store
}

// interrupted calls before ahead of each read.
type interrupted struct {
	engine.Log
	before func(from uint64) error
}

func (l interrupted) Read(ctx context.Context, from uint64, limit int) ([]engine.Record, error) {
	if err := l.before(from); err != nil {
		return nil, err
	}
	return l.Log.Read(ctx, from, min(limit, 200))
}

func TestACopyGoesOnAfterAFailureAndWhileTheOriginalGrows(t *testing.T) {
	t.Parallel()
	from, f, ctx := storeWith(t, 900), newFleet(t), t.Context()
	to, broken := f.replicas[0], errors.New("broken")
	_, err := Copy(ctx, interrupted{from, func(from uint64) error {
		if from > 400 {
			return broken
		}
		return nil
	}}, to)
	want.Equal(t, errors.Is(err, broken), true)
	wantLog(t, to, 400)

	end := uint64(900)
	last, err := Copy(ctx, interrupted{from, func(next uint64) error {
		end++
		fill(t, from, end, end)
		if next == 601 {
			_ = f.replicas[f.leader()].running.Load().JetStreamStepdownStream(account, StreamName)
		}
		return nil
	}}, to)
	want.NoError(t, err)
	want.Equal(t, last, 900)
	last, err = Copy(ctx, from, to)
	want.NoError(t, err)
	want.Equal(t, last, end)
	wantLog(t, to, end)

	back := storeWith(t, 0)
	_, err = Copy(ctx, to, back)
	want.NoError(t, err)
	wantLog(t, back, end)
}

func TestACopyRefusesAnotherHistory(t *testing.T) {
	from, longer, other := storeWith(t, 3), storeWith(t, 4), storeWith(t, 1)
	want.NoError(t, other.Append(t.Context(), 2, []byte("another")))
	for to, has := range map[*Store]uint64{longer: 4, other: 2} {
		_, err := Copy(t.Context(), from, to)
		want.Code(t, err, protocol.CodeHistoryDiffers)
		last, err := to.Last(t.Context())
		want.NoError(t, err)
		want.Equal(t, last, has)
	}
}
