package provider

import (
	"context"
	"errors"
	"io"
)

// ErrNotListening means that nothing in the box takes connections on that port.
var ErrNotListening = errors.New("nothing in the box listens on that port")

// Dialer is a Box whose TCP ports can be reached. Its provider says so in Abilities.Ports.
type Dialer interface {
	// Dial connects to a port on the box's own loopback, IPv4 first and then IPv6. The context bounds only the dialing:
	// the Tunnel lasts until it or the Box is closed.
	Dial(ctx context.Context, port uint16) (Tunnel, error)
}

// Tunnel is a TCP connection into a box, with backpressure both ways. One goroutine may read while another writes, and
// Close interrupts both. Read returns io.EOF only once the program in the box has ended its side, never for a cut.
type Tunnel interface {
	io.ReadWriteCloser
	// CloseWrite gives the program the end of its input, and leaves the other direction open.
	CloseWrite() error
}
