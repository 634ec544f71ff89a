package workers

import (
	"context"
	"sync"

	"github.com/berthworks/berth/workers/provider"
)

// Stream connects to a command's input and output, once a worker of this process has started it or taken it up again.
func (b *Boxes) Stream(ctx context.Context, exec string) (provider.Stream, error) {
	guest, err := b.started.await(ctx, exec)
	if err != nil {
		return nil, err
	}
	return guest.Stream(ctx, exec)
}

// startedExecs is where those who want a command's stream meet the worker that runs it, whoever comes first.
type startedExecs struct {
	mu   sync.Mutex
	byID map[string]*meeting
}

type meeting struct {
	users  int
	guest  provider.Box  // nil while no worker waits for the command
	joined chan struct{} // closed and replaced when a worker comes
}

// enter and leave are called with the lock held.
func (s *startedExecs) enter(id string) *meeting {
	if s.byID == nil {
		s.byID = map[string]*meeting{}
	}
	if s.byID[id] == nil {
		s.byID[id] = &meeting{joined: make(chan struct{})}
	}
	s.byID[id].users++
	return s.byID[id]
}

func (s *startedExecs) leave(id string) {
	if s.byID[id].users--; s.byID[id].users == 0 {
		delete(s.byID, id)
	}
}

func (s *startedExecs) announce(id string, guest provider.Box) (withdraw func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.enter(id)
	close(m.joined)
	mine := make(chan struct{})
	m.guest, m.joined = guest, mine
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if m.joined == mine { // or a later attempt has taken this one's place
			m.guest = nil
		}
		s.leave(id)
	}
}

func (s *startedExecs) await(ctx context.Context, id string) (provider.Box, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.enter(id)
	defer s.leave(id)
	for m.guest == nil && ctx.Err() == nil {
		joined := m.joined
		s.mu.Unlock()
		select {
		case <-joined:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	return m.guest, ctx.Err()
}
