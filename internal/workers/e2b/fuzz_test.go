package e2b

import (
	"bytes"
	"encoding/binary"
	"io"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/testfuzz"
)

// FuzzProcess wants a process's output to end well only after the daemon has said that it has ended.
func FuzzProcess(f *testing.F) {
	f.Add(`{"event":{"data":{"stdout":"YQ==","stderr":"Yg=="}}}`+"\n"+`{"event":{"end":{"exitCode":1}}}`, []byte{})
	f.Add(`{"event":{}}`, []byte("\x00\xff\xff\xff\xff"))
	f.Add(`{}`, []byte("\x02\x00\x00\x00\x02{}"))
	f.Fuzz(func(t *testing.T, messages string, rest []byte) {
		testfuzz.Frugal(t, len(messages)+len(rest))
		var stream []byte
		for message := range strings.Lines(messages) {
			stream = append(binary.BigEndian.AppendUint32(append(stream, 0), uint32(len(message))), message...)
		}
		p := &process{body: bytes.NewReader(append(stream, rest...)), cut: func() {}}
		output, err := io.ReadAll(p)
		if len(output) > len(stream)+len(rest) || len(p.stderr) > maxSaid || (err == nil) != (p.end != nil) {
			t.Fatalf("it gives %q and %v, and has ended with %v", output, err, p.end)
		}
	})
}
