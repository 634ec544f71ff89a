package hub_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berthworks/berth/internal/terminal"
	"github.com/berthworks/berth/internal/want"
)

func TestTheLargestSizeIsTakenAndALargerOneIsCut(t *testing.T) {
	for _, more := range []int{0, 1} {
		inBubble(t, func(r *rig) {
			r.view(1000+more, 300+more)
			want.Equal(t, r.sizes, []terminal.Size{size(80, 24), size(1000, 300)})
		})
	}
}

func TestTheFirstViewerGetsUpToAMiBOfOutput(t *testing.T) {
	for written, whole := range map[int]bool{1 << 20: true, 1<<20 + 1: false} {
		inBubble(t, func(r *rig) {
			r.Output(make([]byte, written))
			want.Equal(t, len(r.view(80, 24).output) == written, whole)
		})
	}
}

func TestAFrameOfAMiBIsTaken(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.view(80, 24).send(terminal.Input, strings.Repeat("a", 1<<20))
		want.Equal(t, len(r.typed), 1<<20)
	})
}

func TestAViewerMayFallFourMiBBehind(t *testing.T) {
	const piece = 64 << 10
	for pieces, kept := range map[int]bool{64: true, 65: false} {
		inBubble(t, func(r *rig) {
			v := r.connect(true)
			want.NoError(t, terminal.Greeting{}.Send(v))
			synctest.Wait()
			for range pieces {
				r.Output(make([]byte, piece))
			}
			go v.read()
			synctest.Wait()
			want.Equal(t, []bool{len(v.output) == pieces*piece, strings.Contains(v.reason, "too far behind")}, []bool{kept, !kept})
		})
	}
}

func TestAViewerHasTenSecondsForItsHelloAndFifteenForAPing(t *testing.T) {
	inBubble(t, func(r *rig) {
		silent, late := r.connect(false), r.connect(false)
		go silent.read()
		go late.read()
		pass(10*time.Second - time.Millisecond)
		want.NoError(t, terminal.Greeting{Token: "token"}.Send(late))
		pass(time.Millisecond)
		want.Contains(t, silent.reason, "no Hello")
		pass(15*time.Second - 2*time.Millisecond)
		late.mu.Lock()
		want.Equal(t, []any{late.reason, late.audience.Viewers}, []any{"", 1})
		late.mu.Unlock()
		pass(time.Millisecond)
		want.Contains(t, late.reason, "nothing came")
	})
}

func TestASizeTakesEffectOnceItHasStoodFor50Milliseconds(t *testing.T) {
	inBubble(t, func(r *rig) {
		v := r.view(80, 24)
		pass(time.Second)
		v.resize(100, 30)
		pass(49 * time.Millisecond)
		v.resize(120, 40)
		pass(50 * time.Millisecond)
		want.Equal(t, r.sizes, []terminal.Size{size(80, 24), size(120, 40)})
	})
}
