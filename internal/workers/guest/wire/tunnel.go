package wire

import (
	"bufio"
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
