package provider

import (
	"context"
	"io"
)

// Terminal asks for a Command to have a terminal as its input and both its outputs. All that it writes counts as Stdout.
type Terminal struct {
	Cols, Rows int
	Record     bool
}

// Terminals is a Box that can run a Command with a Terminal. No other is given one.
type Terminals interface {
	// Terminal connects a viewer from outside the box, who needs no token. The connection carries the frames that
	// docs/terminals.md describes, and outlasts the context and the Box. Close interrupts its reads and writes.
	Terminal(ctx context.Context, id string) (io.ReadWriteCloser, error)
	// Recording returns what has been recorded so far, until Forget: Output and Resize frames, each with the microseconds
	// since the start in front of its payload, as 64 little-endian bits. It has 8 MiB at most.
	Recording(ctx context.Context, id string) ([]byte, error)
}
