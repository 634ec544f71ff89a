package spool

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/berthworks/berth/events/protocol"
)

// ended makes a call return where it would otherwise wait.
func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// pending returns what a new connection would be sent.
func pending(s *Spool) (frames []protocol.Frame) {
	_ = s.SendTo(ended(), func(frame protocol.Frame) error {
		frames = append(frames, frame)
		return nil
	})
	return frames
}

func fill(s *Spool, size int) (added int) {
	for s.Add(ended(), protocol.FrameStdout, make([]byte, size)) == nil {
		added++
	}
	return added
}

func TestItKeepsExactlyWhatIsUnacknowledged(t *testing.T) {
	data := make([]byte, protocol.MaxFrameData)
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		var s Spool
		var want []protocol.Frame
		var last uint64
		for step := range 200 {
			if random.IntN(8) == 0 {
				// Old numbers and ones that were never given out, too.
				seq := random.Uint64N(last + 3)
				s.Ack(seq)
				want = slices.DeleteFunc(want, func(f protocol.Frame) bool { return f.Seq <= seq })
			} else {
				frame := protocol.Frame{Kind: protocol.FrameStdout + protocol.FrameKind(random.IntN(2)), Seq: last + 1, Data: data[:random.IntN(len(data)+1)]}
				weight := frame.Weight()
				for _, kept := range want {
					weight += kept.Weight()
				}
				added := s.Add(ended(), frame.Kind, frame.Data) == nil
				if added != (weight <= protocol.StreamWindow) {
					t.Fatalf("seed %d, step %d: for a weight of %d, added is %v", seed, step, weight, added)
				}
				if added {
					want, last = append(want, frame), frame.Seq
				}
			}
			same := func(a, b protocol.Frame) bool {
				return a.Kind == b.Kind && a.Seq == b.Seq && len(a.Data) == len(b.Data)
			}
			if !slices.EqualFunc(pending(&s), want, same) || (s.Drained(ended()) == nil) != (len(want) == 0) {
				t.Fatalf("seed %d, step %d: %d frames are pending, want %d", seed, step, len(pending(&s)), len(want))
			}
		}
	}
}

func TestEmptyFramesAreBoundedToo(t *testing.T) {
	if added, want := fill(new(Spool), 0), protocol.StreamWindow/(protocol.Frame{}).Weight(); added != want {
		t.Errorf("it took %d empty frames, want %d", added, want)
	}
}

func TestWaitersWakeWhenFramesAreDropped(t *testing.T) {
	for name, c := range map[string]struct {
		drop func(s *Spool, last uint64)
		kept int
	}{
		"acknowledged": {(*Spool).Ack, 1},
		"abandoned":    {func(s *Spool, _ uint64) { s.Abandon() }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var s Spool
				last := uint64(fill(&s, protocol.MaxFrameData))
				done := make(chan error, 2)
				go func() { done <- s.Add(t.Context(), protocol.FrameStdout, make([]byte, protocol.MaxFrameData)) }()
				go func() { done <- s.Drained(t.Context()) }()
				if synctest.Wait(); len(done) > 0 {
					t.Fatal("a call returned while the window was full")
				}
				c.drop(&s, last)
				if synctest.Wait(); len(pending(&s)) != c.kept {
					t.Errorf("%d frames are pending, want %d", len(pending(&s)), c.kept)
				}
				s.Ack(last + 1)
				if err := errors.Join(<-done, <-done); err != nil {
					t.Error(err)
				}
			})
		})
	}
}

func TestASenderFollowsNewFramesUntilItFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Spool
		var sent []uint64
		broken, done := errors.New("the connection broke"), make(chan error)
		go func() {
			done <- s.SendTo(t.Context(), func(frame protocol.Frame) error {
				if sent = append(sent, frame.Seq); frame.Seq == 3 {
					return broken
				}
				return nil
			})
		}()
		for range 4 {
			synctest.Wait()
			s.Ack(1)
			if err := s.Add(t.Context(), protocol.FrameStdin, nil); err != nil {
				t.Fatal(err)
			}
		}
		if err := <-done; !errors.Is(err, broken) || !slices.Equal(sent, []uint64{1, 2, 3}) {
			t.Errorf("it sent %v and ended with %v", sent, err)
		}
		if again := pending(&s); len(again) != 3 || again[0].Seq != 2 {
			t.Errorf("the next connection gets %v", again)
		}
	})
}
