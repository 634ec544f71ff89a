package service

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func TestADrainAnswersWithinThirtySeconds(t *testing.T) {
	for takes, pending := range map[time.Duration]int{29900 * time.Millisecond: 0, 30*time.Second + 1: 1} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			seen, err := awaitDrained(t.Context(), "n", func(context.Context, string) (protocol.Node, error) {
				seen := protocol.Node{State: protocol.NodeDraining, Drain: &protocol.Drain{}}
				if time.Since(began) < takes {
					seen.Drain.Pending = 1
				}
				return seen, nil
			}, func(context.Context, string) error { return nil })
			want.Equal(t, []any{time.Since(began), seen.Drain.Pending, err}, []any{min(takes, 30*time.Second), pending, nil})
		})
	}
}
