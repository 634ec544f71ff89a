package client

import (
	"cmp"
	"context"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/workers/guest/wire"
)

// ServeOn has the guest answer calls on that listening socket too, in place of the last one that it was given.
func (b *Box) ServeOn(ctx context.Context, listener *os.File) error {
	c, _, err := b.accepted(ctx, wire.Request{Call: wire.CallServeOn})
	if err != nil {
		return err
	}
	defer c.Close()
	conn, carries := c.conn.(*net.UnixConn)
	if !carries {
		return errNoDescriptors
	}
	raw, err := listener.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) { _, _, err = conn.WriteMsgUnix([]byte{0}, unix.UnixRights(int(fd)), nil) })
	if err = cmp.Or(closed, err); err != nil {
		return c.broken(err)
	}
	_, err = c.reply()
	return err
}
