package berth_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

// socketsOfBoxes counts this process's sockets that are bound to a box's own address, or are raw.
func socketsOfBoxes() (count int) {
	for fd := range 4096 {
		address, _ := unix.Getsockname(fd)
		kind, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
		if inet, is := address.(*unix.SockaddrInet4); is && (inet.Addr[0] == 198 || kind == unix.SOCK_RAW) {
			count++
		}
	}
	return count
}

func TestTheServerKeepsNoSocketOfABoxWithoutProcesses(t *testing.T) {
	n := startNode(t, berth.Config{})
	n.boot(protocol.BootRequest{Name: "dev", Allow: []string{"a.test"}})
	want.Equal(t, socketsOfBoxes(), 3)
	_, err := n.Sleep(n.ctx, "dev")
	want.NoError(t, err)
	want.Equal(t, socketsOfBoxes(), 0)
	n.sh("dev", "getent ahostsv4 a.test")
	want.Equal(t, socketsOfBoxes(), 3)
	n.stop()
	want.Equal(t, socketsOfBoxes(), 0)
	n.start()
	n.sh("dev", "getent ahostsv4 a.test")
	_, err = n.Remove(n.ctx, protocol.RemoveRequest{Box: "dev"})
	want.NoError(t, err)
	want.Equal(t, socketsOfBoxes(), 0)
}
