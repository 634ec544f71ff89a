package logstore

import (
	"context"
	"time"
)

// A Loader waits for the store after this many commits or bytes, which keeps well within what JetStream queues.
const (
	loadWindow      = 1024
	loadWindowBytes = 4 << 20
	loadTimeout     = 5 * time.Minute
)

// Loader fills an empty store with a log whose length is known, without a round trip for each commit.
type Loader struct {
	Store *Store
	Last  uint64

	unconfirmed int // bytes
}

// Add takes the next commit. Once it has taken the last, all have been stored.
func (l *Loader) Add(ctx context.Context, number uint64, commit []byte) error {
	if l.unconfirmed += len(commit); number != l.Last && number%loadWindow != 0 && l.unconfirmed < loadWindowBytes {
		_, err := use(ctx, l.Store, func(log *soleStream) (any, error) { return nil, log.offer(commit) })
		return err
	}
	l.unconfirmed = 0
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	return l.Store.append(ctx, number, commit)
}
