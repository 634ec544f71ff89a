package service

import (
	"context"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

// Replay implements protocol.OpLogReplay.
func (s *Service) Replay(ctx context.Context, _ Caller, _ protocol.Empty) (protocol.Replay, error) {
	began := time.Now()
	replayed, err := s.Server.Replay(ctx)
	return protocol.Replay{
		Events: replayed.Events, Commits: replayed.Commits, Equal: replayed.Difference == "", Difference: replayed.Difference,
		Lost: append([]events.LostRange{}, replayed.Lost...), ElapsedMs: time.Since(began).Milliseconds(),
	}, err
}
