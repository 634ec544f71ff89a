package plugin

import (
	"context"
	"io"
	"net"
	"sync"

	"github.com/berthworks/berth/internal/workers"
	"github.com/berthworks/berth/internal/workers/guest/client"
	"github.com/berthworks/berth/internal/workers/guest/hosted"
	"github.com/berthworks/berth/internal/workers/guest/relay"
	"github.com/berthworks/berth/workers/provider"
)

const guestAddress = "@berth"

// Init must be the first call of a plug-in whose own program is the guest of its boxes. In a box it never returns.
func Init() { workers.BecomeGuestIfAsked() }

// GuestArgs returns the arguments that make a program the guest of a sandbox, which must have the folder /workspace. The
// program is a Linux build of berth, or of a plug-in that calls Init. It runs as root, and stays in the foreground.
func GuestArgs() []string { return hosted.Config{Address: guestAddress}.Args() }

// Guest is the way to the guest of one sandbox, which does all that a provider.Box must. A plug-in need not use one.
type Guest struct {
	start func(args []string) (io.ReadWriteCloser, error)

	mu     sync.Mutex
	link   *relay.Link
	closed bool
}

// NewGuest takes a function that runs the guest's program once more in the sandbox, with those arguments, and returns its
// standard input and output. Close of that must interrupt its reads and writes. It is called again when the pipe has ended.
func NewGuest(start func(args []string) (io.ReadWriteCloser, error)) *Guest {
	return &Guest{start: start}
}

// Boot waits for a guest that is starting, and returns the name of its run, for provider.Instance and provider.Status.
func (g *Guest) Boot(ctx context.Context) (string, error) {
	box := client.New(g.dial)
	defer box.Close()
	hello, err := box.Hello(ctx)
	return hello.Boot, err
}

// Box returns a way into the sandbox, with terminals and processes, and with all that Abilities.Ports and Sync promise.
func (g *Guest) Box() provider.Box { return client.New(g.dial) }

// Close ends the pipe, and the calls of all Boxes. The guest and its commands go on.
func (g *Guest) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed = true; g.link != nil {
		return g.link.Close()
	}
	return nil
}

func (g *Guest) dial(ctx context.Context) (io.ReadWriteCloser, error) {
	link, err := g.relay()
	if err != nil {
		return nil, err
	}
	return link.Dial(ctx)
}

func (g *Guest) relay() (*relay.Link, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil, net.ErrClosed
	}
	if g.link != nil {
		select {
		case <-g.link.Done():
		default:
			return g.link, nil
		}
	}
	pipe, err := g.start(relay.Args(guestAddress))
	if err != nil {
		return nil, err
	}
	g.link = relay.New(pipe)
	return g.link, nil
}
