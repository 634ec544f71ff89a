package protocol

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"reflect"
	"testing"
	"testing/iotest"
)

func TestAFramesWireFormIsFixed(t *testing.T) {
	got := Frame{Kind: FrameStdout, Seq: 0x0102, Data: []byte("hi")}.Append([]byte("before"))
	if want := "before\x22\x0a\x00\x00\x00\x02\x01\x00\x00\x00\x00\x00\x00hi"; string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFramesMakeTheRoundTrip(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	var frames []Frame
	var stream []byte
	for kind := FrameStdin; kind <= FrameResult; kind++ {
		for _, size := range []int{0, 1, 1000, MaxFrameData} {
			frame := Frame{Kind: kind, Seq: source.Uint64(), Data: make([]byte, size)}
			_, _ = source.Read(frame.Data)
			frames, stream = append(frames, frame), frame.Append(stream)
		}
	}
	r := iotest.HalfReader(bytes.NewReader(stream))
	for i, want := range frames {
		if got, err := ReadFrame(r); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("frame %d came back changed: %v", i, err)
		}
	}
	if _, err := ReadFrame(r); !errors.Is(err, io.EOF) {
		t.Errorf("at the end: %v", err)
	}
}

func TestBadFramesAreRefused(t *testing.T) {
	whole := Frame{Kind: FrameStderr, Seq: 1, Data: []byte("data")}.Append(nil)
	for cut := 1; cut < len(whole); cut++ {
		if _, err := ReadFrame(bytes.NewReader(whole[:cut])); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("cut at %d: %v", cut, err)
		}
	}
	for name, bad := range map[string][]byte{
		"a terminal's kind": Frame{Kind: FrameStdin - 1}.Append(nil),
		"an unknown kind":   Frame{Kind: FrameResult + 1}.Append(nil),
		"too long":          Frame{Kind: FrameStdout, Data: make([]byte, MaxFrameData+1)}.Append(nil),
		"too short":         append([]byte{byte(FrameAck), 7, 0, 0, 0}, make([]byte, 8)...),
	} {
		if _, err := ReadFrame(bytes.NewReader(bad)); !errors.Is(err, ErrBadFrame) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzReadFrame(f *testing.F) {
	whole := Frame{Kind: FrameAck, Seq: 7}.Append(Frame{Kind: FrameStdout, Seq: 1, Data: []byte("hello")}.Append(nil))
	f.Add(whole)
	random := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		damaged := bytes.Clone(whole)
		damaged[random.IntN(len(damaged))] = byte(random.Uint32())
		f.Add(damaged[:len(damaged)-random.IntN(4)])
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		var accepted []byte
		for r := bytes.NewReader(input); ; {
			frame, err := ReadFrame(r)
			if err != nil {
				if errors.Is(err, io.EOF) != (len(accepted) == len(input)) {
					t.Fatalf("after %d of %d bytes: %v", len(accepted), len(input), err)
				}
				return
			}
			accepted = frame.Append(accepted)
			if !bytes.HasPrefix(input, accepted) || len(frame.Data) > MaxFrameData || frame.Kind < FrameStdin || frame.Kind > FrameResult {
				t.Fatalf("it read %+v", frame)
			}
		}
	})
}
