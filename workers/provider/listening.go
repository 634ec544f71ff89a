package provider

import "context"

// PortLister is a Box that can tell where a Dialer would get through. It comes with Abilities.Ports.
type PortLister interface {
	// Listening returns the TCP ports on which the box's own programs can be dialed: the lowest 1,024, in rising order.
	// It is cheap enough to call every second.
	Listening(ctx context.Context) ([]uint16, error)
}
