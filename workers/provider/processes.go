package provider

import (
	"context"
	"io"
)

// Process asks for a Command that any number of callers can follow and steer, one after another or together. It needs none.
type Process struct {
	// Input keeps its standard input open for Steer. Otherwise that is at its end.
	Input bool
	// Cols and Rows, if not 0, give it a pseudo-terminal as its input and both its outputs, which count as Stdout.
	Cols, Rows uint16
}

// Steering is one of: input, the end of that, a new size for the terminal, or a signal for the command's own process.
type Steering struct {
	Input      []byte // protocol.MaxFrameData at most
	EndInput   bool
	Cols, Rows uint16
	Signal     int
}

// Processes is a Box that can run a Command with a Process. No other is given one.
type Processes interface {
	// PIDs returns the pid in the box of each such command that runs, by its id.
	PIDs(ctx context.Context) (map[string]int, error)
	// Follow returns the command's pid, and what it writes from now on as protocol.FrameStdout and FrameStderr frames, which
	// the caller must check. One caller can have the output from the start instead. The reader outlasts the context, the Box
	// and Forget, and returns io.EOF only after the last byte. A slow reader holds the command back, and is cut off once it
	// has taken nothing for 30 seconds; until someone asks for the start, that counts as such a reader.
	Follow(ctx context.Context, id string, fromStart bool) (pid int, output io.ReadCloser, err error)
	// Steer returns once the command has been given the input. One that has ended is ErrNoExec.
	Steer(ctx context.Context, id string, how Steering) error
}
