package timespan

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berthworks/berth/internal/want"
)

func TestRepeatKeepsItsPaceAndStopWaitsForTheLastCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		finished := 0
		stop := Repeat(t.Context(), time.Minute, func(ctx context.Context) {
			Pause(ctx, 30*time.Second)
			finished++
		})
		time.Sleep(3*time.Minute + time.Second)
		stop()
		want.Equal(t, finished, 3)
	})
}
