package terminal_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/berthworks/berth/internal/terminal"
	"github.com/berthworks/berth/internal/vectors"
	"github.com/berthworks/berth/internal/want"
)

// unhex reads pieces of hex, in which HH*N is that byte N times.
func unhex(t *testing.T, text string) []byte {
	all := []byte{}
	for piece := range strings.FieldsSeq(text) {
		digits, count, repeated := strings.Cut(piece, "*")
		decoded, err := hex.DecodeString(digits)
		want.NoError(t, err)
		if repeated {
			n, err := strconv.Atoi(count)
			want.NoError(t, err)
			decoded = bytes.Repeat(decoded, n)
		}
		all = append(all, decoded...)
	}
	return all
}

// readAll reports a frame that has only begun as no error.
func readAll(r io.Reader) (frames []terminal.Frame, _ error) {
	for {
		frame, err := terminal.Read(r)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return frames, nil
		} else if err != nil {
			return frames, err
		}
		frames = append(frames, frame)
	}
}

func TestVectorsTerminalFrames(t *testing.T) {
	type frame struct {
		Type       terminal.Type
		PayloadHex string
	}
	type input struct {
		frame
		terminal.Greeting
		Op, Hex   string
		ChunksHex []string
	}
	type result struct {
		Hex    string
		Frames []frame
		Error  bool
	}
	vectors.Run(t, "terminal-frames", func(t *testing.T, in input, wanted result) {
		var written bytes.Buffer
		var err error
		switch in.Op {
		case "encode":
			err = terminal.Write(&written, terminal.Frame{Type: in.Type, Payload: unhex(t, in.PayloadHex)})
		case "hello":
			err = in.Send(&written)
		case "resize":
			var resize terminal.Frame
			if resize, err = in.Size.Frame(); err == nil {
				err = terminal.Write(&written, resize)
			}
		case "swapKeys":
			written.Write(unhex(t, in.Hex))
			terminal.SwapKeys(written.Bytes())
		case "split":
			var chunks []io.Reader
			for _, chunk := range in.ChunksHex {
				chunks = append(chunks, bytes.NewReader(unhex(t, chunk)))
			}
			var got, expected []terminal.Frame
			for _, f := range wanted.Frames {
				expected = append(expected, terminal.Frame{Type: f.Type, Payload: unhex(t, f.PayloadHex)})
			}
			got, err = readAll(io.MultiReader(chunks...))
			want.Equal(t, got, expected)
		default:
			t.Fatalf("unknown op %q", in.Op)
		}
		want.Equal(t, err != nil, wanted.Error)
		want.Equal(t, written.String(), string(unhex(t, wanted.Hex)))
	})
}

func FuzzTheFrameReader(f *testing.F) {
	for _, seed := range []string{"\x01\x06\x00\x00\x00P\x00\x18\x00\x02k\x05\x00\x00\x00\x00", "\x03\x04\x00\x00\x00\xff\xff\x01\x00", "\x10\xff\xff\xff\xff", "\x14\x04\x00\x00\x00\x01\x00\x02\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		frames, err := readAll(bytes.NewReader(stream))
		slowly, slowErr := readAll(iotest.OneByteReader(bytes.NewReader(stream)))
		want.Equal(t, slowly, frames)
		want.Equal(t, slowErr, err)
		var again []byte
		for _, frame := range frames {
			again = frame.Append(again)
			if audience, err := terminal.ParseAudience(frame.Payload); err == nil {
				want.Equal(t, audience.Frame().Payload, frame.Payload)
			}
		}
		want.Equal(t, bytes.HasPrefix(stream, again), true)
		if greeting, err := terminal.ReadGreeting(bytes.NewReader(stream)); err == nil {
			hello, err := greeting.Frame()
			want.NoError(t, err)
			want.Equal(t, hello, frames[0])
		}
		if frame, err := terminal.ReadFromViewer(bytes.NewReader(stream)); err == nil {
			want.Equal(t, frame.Type >= terminal.Input && frame.Type <= terminal.Ping, true)
		}
	})
}
