package nodelink

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"testing"
	"testing/iotest"

	"github.com/berthworks/berth/internal/mux"
	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
)

// recorded is a connection that reads what it is given, and keeps what is written.
type recorded struct {
	net.Conn
	bytes.Buffer
}

func (r *recorded) Read(into []byte) (int, error)  { return r.Buffer.Read(into) }
func (r *recorded) Write(data []byte) (int, error) { return r.Buffer.Write(data) }

func streamOf(t *testing.T, data []byte) (*Stream, *recorded) {
	conn := &recorded{Buffer: *bytes.NewBuffer(data)}
	return &Stream{Stream: mux.Over(context.WithoutCancel(t.Context()), conn), ctx: t.Context()}, conn
}

// FuzzContent wants content to arrive as it was sent, and never to pass for whole when it is cut off. It also reads the
// bytes as messages, which devices' links share with those of nodes.
func FuzzContent(f *testing.F) {
	for _, seed := range []string{"\x00\x00\x00\x01a\x00\x00\x00\x00\x00\x00\x00\x02{}", "\xff\xff\xff\xff", "\x00\x00\x00\x00\x00\x00\x00\x0f" + `{"failure":"a"}`, "\x00\x00\x00\x09{}", ""} {
		f.Add([]byte(seed), uint8(1))
	}
	f.Fuzz(func(t *testing.T, data []byte, cut uint8) {
		testfuzz.Frugal(t, len(data))
		raw, _ := streamOf(t, data)
		content, _ := io.ReadAll(raw.Content())
		want.Equal(t, len(content) <= len(data), true)
		if raw, _ = streamOf(t, data); raw.Receive(new(any), mux.Small) == nil {
			want.Equal(t, int(binary.BigEndian.Uint32(data)) <= len(data)-4, true)
		}

		sender, sent := streamOf(t, nil)
		want.NoError(t, sender.SendContent(iotest.HalfReader(bytes.NewReader(data))))
		receiver, _ := streamOf(t, sent.Bytes()[:max(sent.Len()-int(cut), 0)])
		content, err := io.ReadAll(receiver.Content())
		if whole := err == nil; whole != (cut == 0) || !bytes.HasPrefix(data, content) || whole && len(content) != len(data) {
			t.Fatalf("without its last %d bytes it gives %q, %v", cut, content, err)
		}
	})
}
