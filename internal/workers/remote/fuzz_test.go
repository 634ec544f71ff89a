package remote

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/berthworks/berth/internal/mux"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
)

// buffered is a connection whose reads and writes go to a buffer.
type buffered struct {
	net.Conn
	wire *bytes.Buffer
}

func (b buffered) Read(into []byte) (int, error)  { return iotest.HalfReader(b.wire).Read(into) }
func (b buffered) Write(data []byte) (int, error) { return b.wire.Write(data) }

func pipeOver(wire *bytes.Buffer) *pipe {
	return &pipe{stream: &nodelink.Stream{Stream: mux.Over(context.Background(), buffered{wire: wire})}}
}

// FuzzPipe wants bytes to arrive as they were sent, whatever knocks come between them, and a cut never to pass for their end.
func FuzzPipe(f *testing.F) {
	for _, seed := range []string{"\x00\x00\x00\x01a\x00\x00\x00\x00", "\xff\xff\xff\xff\x00\x00\x00\x00", "\xff\xff\xff\xfea", "\x00\x00", ""} {
		f.Add([]byte(seed), uint8(2), uint8(0))
		f.Add([]byte(seed), uint8(0), uint8(4))
	}
	f.Fuzz(func(t *testing.T, data []byte, piece, lost uint8) {
		testfuzz.Frugal(t, len(data))
		got, err := io.ReadAll(pipeOver(bytes.NewBuffer(data)))
		if len(got) > len(data) || err != nil && !errors.Is(err, nodelink.ErrCut) || err == nil && !bytes.Contains(data, make([]byte, 4)) {
			t.Fatalf("as chunks it gives %q, %v", got, err)
		}

		var wire bytes.Buffer
		sender := pipeOver(&wire)
		for part := range slices.Chunk(data, int(piece)+1) {
			_, err := sender.Write(part)
			want.NoError(t, errors.Join(err, sender.knock()))
		}
		want.NoError(t, sender.CloseWrite())
		wire.Truncate(max(wire.Len()-int(lost), 0))
		got, err = io.ReadAll(pipeOver(&wire))
		if errors.Is(err, nodelink.ErrCut) != (lost > 0) || !bytes.HasPrefix(data, got) || lost == 0 && len(got) != len(data) {
			t.Fatalf("without its last %d bytes it gives %q, %v", lost, got, err)
		}
	})
}
