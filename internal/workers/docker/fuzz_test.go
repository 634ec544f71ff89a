package docker

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
)

// FuzzStream wants exactly the standard output in Docker's frames, and never more than has come.
func FuzzStream(f *testing.F) {
	f.Add([]byte("\x01\x00\x00\x00\xff\xff\xff\xffa"), []byte("\x01\x00\x00\x00\x00\x00\x00\x01b"))
	f.Fuzz(func(t *testing.T, stdout, stderr []byte) {
		testfuzz.Frugal(t, len(stdout)+len(stderr))
		read := func(stream []byte) string {
			output, _ := io.ReadAll(&pipe{in: bufio.NewReader(iotest.HalfReader(bytes.NewReader(stream)))})
			return string(output)
		}
		frame := func(kind byte, data []byte) []byte {
			return append(binary.BigEndian.AppendUint32([]byte{kind, 0, 0, 0}, uint32(len(data))), data...)
		}
		want.Equal(t, len(read(stdout)) <= len(stdout), true)
		want.Equal(t, read(slices.Concat(frame(1, stdout), frame(2, stderr), frame(1, nil), frame(1, stdout))), string(stdout)+string(stdout))
	})
}
