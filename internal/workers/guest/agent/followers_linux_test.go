package agent

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func TestAFollowerWhoTakesNothingIsDroppedAndCostsTheOthersNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pieces = 20
		all, began := newFollowers(), time.Now()
		stalled, steady := all.join(false), all.join(false)
		go func() {
			for range pieces {
				all.add(protocol.FrameStdout, make([]byte, pipeCapacity))
			}
			all.end(func() {})
		}()
		taken := 0
		for whole := false; !whole; {
			var frames []byte
			frames, whole = all.next(steady)
			taken += len(frames)
		}
		want.Equal(t, taken, pieces*len(protocol.Frame{Data: make([]byte, pipeCapacity)}.Append(nil)))
		// One wait is for the first follower, whom nobody has claimed.
		want.Equal(t, time.Since(began), 2*followerPatience)
		rest, whole := all.next(stalled)
		want.Equal(t, len(rest) == 0 && !whole, true)
		want.Equal(t, all.join(true) == nil, true)
	})
}

func TestAnExitedCommandWaitsForNoFollower(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all, began, added := newFollowers(), time.Now(), make(chan struct{})
		go func() {
			defer close(added)
			all.add(protocol.FrameStderr, make([]byte, maxBacklog))
		}()
		synctest.Wait()
		want.Equal(t, isClosed(added), false)
		all.end(func() { <-added })
		want.Equal(t, time.Since(began), 0)
		rest, whole := all.next(all.join(true))
		want.Equal(t, len(rest) > maxBacklog && whole, true)
	})
}

func TestFollowersAreBounded(t *testing.T) {
	all := newFollowers()
	for range maxFollowers - 1 {
		all.join(false)
	}
	want.Equal(t, all.join(false) == nil, true)
	all.drop(all.join(true))
	want.Equal(t, all.join(false) == nil, false)
}

func TestAFollowerHoldsACommandBackFrom256KiBAndFor30Seconds(t *testing.T) {
	header := len(protocol.Frame{}.Append(nil))
	for waiting, held := range map[int]time.Duration{256<<10 - 1: 0, 256 << 10: 30 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			all, began := newFollowers(), time.Now()
			all.join(true)
			all.add(protocol.FrameStdout, make([]byte, waiting-header))
			want.Equal(t, time.Since(began), held)
		})
	}
}
