package providerkit

import (
	"context"
	"sync"
)

// Locks let one call at a time change what has a key. The zero value is ready.
type Locks[K comparable] struct {
	held sync.Map // of channels that are closed on release
}

// Lock fails if ctx has ended, even when the key is free: a cancelled Boot must not follow the Remove that superseded it.
func (l *Locks[K]) Lock(ctx context.Context, key K) (unlock func(), err error) {
	mine := make(chan struct{})
	unlock = func() {
		l.held.Delete(key)
		close(mine)
	}
	for {
		released, busy := l.held.LoadOrStore(key, mine)
		if !busy {
			break
		}
		select {
		case <-released.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	// Only now, or the Remove could come and go between this look and the lock.
	if err := ctx.Err(); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// Hold calls act with the key locked.
func (l *Locks[K]) Hold(ctx context.Context, key K, act func() error) error {
	unlock, err := l.Lock(ctx, key)
	if err != nil {
		return err
	}
	defer unlock()
	return act()
}
