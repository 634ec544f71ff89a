package projections

import (
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	crdberrors "github.com/cockroachdb/errors"
	"github.com/cockroachdb/pebble"
)

// retryPause slows Pebble's retries of failed background work, which have no backoff of their own.
const retryPause = 100 * time.Millisecond

// faults hears what Pebble has to say outside any call.
type faults struct {
	logger  *slog.Logger
	failed  chan struct{}
	corrupt atomic.Bool
	count   atomic.Uint64
}

func (f *faults) background(err error) {
	// Pebble marks its errors in a way that the standard errors.Is does not see.
	if crdberrors.Is(err, pebble.ErrCorruption) {
		f.corrupt.Store(true)
	}
	if n := f.count.Add(1); n&(n-1) == 0 { // ever more rarely, so as not to fill the disk further
		f.logger.Error("the projections could not be saved", "error", err, "failures", n)
	}
	select {
	case f.failed <- struct{}{}:
	default:
	}
	time.Sleep(retryPause)
}

// Infof implements pebble.Logger.
func (f *faults) Infof(format string, args ...any) { f.logger.Debug(fmt.Sprintf(format, args...)) }

// Fatalf implements pebble.Logger. It must not return; the log has everything, so a restart loses nothing.
func (f *faults) Fatalf(format string, args ...any) {
	panic("projections: " + fmt.Sprintf(format, args...))
}
