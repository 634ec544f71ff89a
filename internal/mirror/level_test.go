package mirror

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berthworks/berth/internal/want"
)

func TestFilesAreComparedAtOnceAfterAFailureAndEveryTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, passes := &peer{attached: t.Context(), behind: make(chan struct{}, 1)}, make(chan time.Time)
		go Lead(LeadConfig{}).keepLevel(p, func(context.Context, *peer) error {
			passes <- time.Now()
			return nil
		})
		const rest = time.Second // after any pass
		last := time.Now()
		wantNextAfter := func(d time.Duration) {
			t.Helper()
			next := <-passes
			want.Equal(t, next.Sub(last), d)
			last = next
		}
		wantNextAfter(0)
		wantNextAfter(rest + 10*time.Minute)
		p.fallBehind()
		wantNextAfter(rest)
		wantNextAfter(rest + 10*time.Minute)
	})
}
