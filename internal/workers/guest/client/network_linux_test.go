package client

import (
	"context"
	"io"
	"net"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers/guest/wire"
)

// handingOver returns a box whose guest answers a network call with that reply and those descriptors.
func handingOver(t *testing.T, reply wire.Reply, fds ...int) *Box {
	return New(func(context.Context) (io.ReadWriteCloser, error) {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		want.NoError(t, err)
		ours, guest := os.NewFile(uintptr(pair[0]), "ours"), os.NewFile(uintptr(pair[1]), "guest")
		defer ours.Close()
		go func() {
			defer guest.Close()
			accepted, _ := wire.Encode(wire.Reply{}, wire.MaxReply)
			answer, _ := wire.Encode(reply, wire.MaxReply)
			_ = wire.Read(guest, new(wire.Request), wire.MaxRequest)
			_, _ = guest.Write(accepted)
			_ = wire.Read(guest, new(wire.NetworkRequest), wire.MaxRequest)
			_ = unix.Sendmsg(pair[1], answer, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL)
		}()
		return net.FileConn(ours)
	})
}

func TestAKernelThatCannotDivertIsARefusal(t *testing.T) {
	_, err := handingOver(t, wire.Reply{Fault: &wire.Fault{Kind: wire.FaultRefused, Reason: "no\x1b tproxy"}}).NetworkListener(t.Context())
	want.Contains(t, want.Code(t, err, protocol.CodeCannotEnforce).Message, "no tproxy")
}

func TestOnlyTheSocketsThatWereAskedForAreTaken(t *testing.T) {
	socket := func(domain, kind int) int {
		fd, err := unix.Socket(domain, kind|unix.SOCK_CLOEXEC, 0)
		want.NoError(t, err)
		t.Cleanup(func() { _ = unix.Close(fd) })
		return fd
	}
	tcp := socket(unix.AF_INET, unix.SOCK_STREAM)
	for _, fds := range [][]int{nil, {socket(unix.AF_UNIX, unix.SOCK_STREAM)}, {socket(unix.AF_INET, unix.SOCK_DGRAM)}, {tcp, tcp}} {
		_, err := handingOver(t, wire.Reply{}, fds...).NetworkListener(t.Context())
		want.Equal(t, err, errMalformed)
	}
	listener, err := handingOver(t, wire.Reply{}, tcp).NetworkListener(t.Context())
	want.NoError(t, err)
	want.NoError(t, listener.Close())
}
