//go:build amd64 || arm64

package local

import (
	"context"
	"sync"
)

// boxLocks lets one call at a time change each box.
type boxLocks struct {
	mu   sync.Mutex
	held map[box]chan struct{} // closed on release
}

// lock fails if ctx has ended, even when the box is free: a cancelled Boot must not follow the Remove that superseded it.
func (l *boxLocks) lock(ctx context.Context, b box) (unlock func(), err error) {
	for {
		l.mu.Lock()
		if err := ctx.Err(); err != nil {
			l.mu.Unlock()
			return nil, err
		}
		released, busy := l.held[b]
		if !busy {
			break
		}
		l.mu.Unlock()
		select {
		case <-released:
		case <-ctx.Done():
		}
	}
	defer l.mu.Unlock()
	if l.held == nil {
		l.held = map[box]chan struct{}{}
	}
	released := make(chan struct{})
	l.held[b] = released
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.held, b)
		close(released)
	}, nil
}
