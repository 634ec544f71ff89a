package timespan

import (
	"context"
	"time"
)

// Pause waits for that long, and returns false if ctx has ended by then.
func Pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
