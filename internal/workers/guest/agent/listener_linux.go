package agent

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func (a *Agent) serveOn(c *call) {
	c.finish(nil)
	listener := receiveListener(c.conn)
	if listener == nil {
		c.finish(badRequest("it brought no listening socket"))
		return
	}
	if earlier := a.handed.Swap(listener); earlier != nil {
		_ = earlier.Close()
	}
	go a.Serve(listener) //nolint:errcheck // it ends when the next one comes
	c.finish(nil)
}

func receiveListener(conn *os.File) *os.File {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil
	}
	control, size := make([]byte, unix.CmsgLen(4)), 0 // the kernel closes what does not fit
	if raw.Read(func(fd uintptr) bool {
		_, size, _, _, err = unix.Recvmsg(int(fd), make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
		return !errors.Is(err, unix.EAGAIN)
	}) != nil || err != nil {
		return nil
	}
	messages, _ := unix.ParseSocketControlMessage(control[:size])
	if len(messages) != 1 {
		return nil
	}
	fds, _ := unix.ParseUnixRights(&messages[0])
	if len(fds) != 1 {
		return nil
	}
	if listens, _ := unix.GetsockoptInt(fds[0], unix.SOL_SOCKET, unix.SO_ACCEPTCONN); listens != 1 || unix.SetNonblock(fds[0], true) != nil {
		_ = unix.Close(fds[0])
		return nil
	}
	return os.NewFile(uintptr(fds[0]), "listener")
}
