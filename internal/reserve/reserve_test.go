package reserve

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func TestTheReserveGoesWhenSpaceRunsLowAndComesBackWithRoomToSpare(t *testing.T) {
	path := filepath.Join(t.TempDir(), "reserve")
	r := Open(path, slog.New(slog.DiscardHandler))
	for _, step := range []struct {
		free uint64
		held bool
	}{{lowWater, true}, {lowWater - 1, false}, {lowWater + Size, false}, {highWater, true}, {highWater - Size, true}} {
		r.free = func(string) (uint64, error) { return step.free, nil }
		refusal := r.Check()
		info, err := os.Stat(path)
		want.NoError(t, err)
		if step.held {
			want.NoError(t, refusal)
			want.Equal(t, info.Size(), Size)
		} else {
			want.Code(t, refusal, protocol.CodeDiskFull)
			want.Equal(t, info.Size(), lastResort)
		}
	}
}

func TestOnlyTheLogGetsTheLastResortAndInSlices(t *testing.T) {
	path := filepath.Join(t.TempDir(), "reserve")
	r := Open(path, slog.New(slog.DiscardHandler))
	for left := int64(lastResort); left >= -slice; left -= slice {
		r.ReleaseForLog()
		r.Release()
		info, err := os.Stat(path)
		want.NoError(t, err)
		want.Equal(t, info.Size(), max(left, 0))
	}
}
