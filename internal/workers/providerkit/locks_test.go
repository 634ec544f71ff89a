package providerkit

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"

	"github.com/berthworks/berth/internal/want"
)

func TestAKeyHasOneHolderAndNoneWhoseContextHasEnded(t *testing.T) {
	var locks Locks[string]
	unlock, err := locks.Lock(t.Context(), "held")
	want.NoError(t, err)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, key := range []string{"held", "free"} {
		want.Equal(t, errors.Is(locks.Hold(ended, key, func() error { return nil }), context.Canceled), true)
	}
	want.NoError(t, locks.Hold(t.Context(), "free", func() error { return nil }))

	const holders = 50
	var group sync.WaitGroup
	count := 0
	for range holders {
		group.Go(func() {
			_ = locks.Hold(t.Context(), "held", func() error {
				seen := count
				runtime.Gosched()
				count = seen + 1
				return nil
			})
		})
	}
	unlock()
	group.Wait()
	want.Equal(t, count, holders)
}
