package wire

import (
	"bufio"
	"errors"
	"io"
)

// TunnelWriter sends one direction of a dial call, which after its Reply is a body each way. So a half-close is a
// body's end mark, and cannot be taken for a hang-up.
type TunnelWriter struct{ out *bufio.Writer }

// NewTunnelWriter returns one that sends a small chunk and its length in one write.
func NewTunnelWriter(to io.Writer) TunnelWriter { return TunnelWriter{bufio.NewWriter(to)} }

func (t TunnelWriter) Write(p []byte) (int, error) {
	if n, err := (BodyWriter{To: t.out}).Write(p); err != nil {
		return n, err
	}
	return len(p), t.out.Flush()
}

// End says that no more will come.
func (t TunnelWriter) End() error {
	if err := (BodyWriter{To: t.out}).End(); err != nil {
		return err
	}
	return t.out.Flush()
}

// Pump is io.Copy with a buffer that grows while reads fill it, since most connections carry little, and the memory of a
// guest or a relay is its box's.
func Pump(to io.Writer, from io.Reader) error {
	const first, last = 2 << 10, 128 << 10
	for buffer := make([]byte, first); ; {
		n, readErr := from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return err
			}
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		} else if readErr != nil {
			return readErr
		}
		if n == len(buffer) && n < last {
			buffer = make([]byte, 2*n)
		}
	}
}
