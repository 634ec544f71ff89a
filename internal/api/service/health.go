package service

import (
	"cmp"
	"context"
	"time"

	"github.com/berthworks/berth/events/protocol"
)

// healthTimeout is how long the sequencer may take to answer before the server counts as stuck.
const healthTimeout = 5 * time.Second

// Healthy returns nil if the sequencer answers and can reach its log. Callers who ask at once share one turn in its queue.
func (s *Service) Healthy(ctx context.Context) error {
	_, err, _ := s.healthChecks.Do("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), healthTimeout)
		defer cancel()
		return s.Engine.Status(ctx)
	})
	if err == nil || protocol.CodeOf(err) == protocol.CodeOverloaded { // a server that is only busy must not be restarted
		return nil
	}
	// Anyone may ask, so the error's own words, which can name paths, are left out.
	return protocol.Errorf(cmp.Or(protocol.CodeOf(err), protocol.CodeUnavailable), "run `berth doctor`, and see the server's messages", "the server cannot use its log")
}

// Ready returns nil if the server is healthy and takes every kind of command.
func (s *Service) Ready(ctx context.Context) error {
	if described, _ := s.Server.Describe(ctx); described.LowDisk {
		return protocol.Errorf(protocol.CodeDiskFull, "remove boxes, or free other space", "the disk is nearly full")
	}
	return s.Healthy(ctx)
}
