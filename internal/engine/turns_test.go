package engine

import (
	"slices"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/want"
)

func TestAFloodFillsCommitsOnlyWhileItIsAlone(t *testing.T) {
	from := func(actor string, n int) (batch []*waiter) {
		for range n {
			batch = append(batch, &waiter{request: Request{Actor: actor}})
		}
		return batch
	}
	var sharing turns
	now, flood := time.Now(), from("flood", 500)
	chores := slices.Concat(from(events.SystemActor, 100), from("", 100))
	want.Equal(t, len(sharing.take(slices.Concat(flood, chores), now)), 700)

	quiet := from("quiet", 1)
	batch := slices.Concat(flood, quiet, chores)
	taken := sharing.take(batch, now)
	want.Equal(t, slices.Equal(batch, slices.Concat(flood[:contendedShare], quiet, chores, flood[contendedShare:])), true)
	want.Equal(t, len(taken), contendedShare+201)
	// The other is expected back.
	want.Equal(t, len(sharing.take(flood, now.Add(contentionLasts/2))), contendedShare)
	want.Equal(t, len(sharing.take(flood, now.Add(2*contentionLasts))), 500)
}
