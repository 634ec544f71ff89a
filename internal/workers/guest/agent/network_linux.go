package agent

import (
	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/workers/guest/wire"
)

// Network gives the descriptors of the box's way out. They stay the guest's, so that the next server can have them too.
type Network struct {
	Sockets  func() ([]int, error)
	Listener func() ([]int, error)
}

func (a *Agent) serveNetwork(c *call) {
	if a.network == nil {
		c.finish(&wire.Fault{Kind: wire.FaultTooNew})
		return
	}
	c.finish(nil)
	var request wire.NetworkRequest
	if wire.Read(c.in, &request, wire.MaxReply) != nil {
		return
	}
	get := a.network.Sockets
	if request.Listen {
		get = a.network.Listener
	}
	descriptors, err := get()
	if err != nil {
		c.finish(&wire.Fault{Kind: wire.FaultRefused, Reason: err.Error()})
		return
	}
	reply, _ := wire.Encode(wire.Reply{}, wire.MaxReply) // an empty one always encodes
	if raw, err := c.conn.SyscallConn(); err == nil {
		// A host that misses this will ask again.
		_ = raw.Control(func(fd uintptr) {
			_ = unix.Sendmsg(int(fd), reply, unix.UnixRights(descriptors...), nil, unix.MSG_NOSIGNAL)
		})
	}
}
