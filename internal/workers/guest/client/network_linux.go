package client

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/wire"
)

var errNoDescriptors = errors.New("the connection to the box cannot carry descriptors")

// NetworkSockets returns the box's DNS socket, and the raw one that sees its connections to foreign addresses.
func (b *Box) NetworkSockets(ctx context.Context) (queries net.PacketConn, strays *os.File, err error) {
	files, err := b.descriptors(ctx, wire.NetworkRequest{}, unix.SOCK_DGRAM, unix.SOCK_RAW)
	if err != nil {
		return nil, nil, err
	}
	defer files[0].Close()
	if queries, err = net.FilePacketConn(files[0]); err != nil {
		return nil, nil, errors.Join(err, files[1].Close())
	}
	return queries, files[1], nil
}

// Dialed returns the destination of a packet from the raw socket, which has the headers of IPv4 and of TCP.
func Dialed(packet []byte) (to netip.AddrPort, ok bool) {
	const shortestHeader, addressAt, portAt = 20, 16, 2
	if len(packet) < shortestHeader {
		return to, false
	}
	tcpAt := int(packet[0]&0x0f) * 4
	if tcpAt < shortestHeader || len(packet) < tcpAt+portAt+2 {
		return to, false
	}
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(packet[addressAt:])), binary.BigEndian.Uint16(packet[tcpAt+portAt:])), true
}

// NetworkListener returns the socket that gets the box's connections to names.
func (b *Box) NetworkListener(ctx context.Context) (net.Listener, error) {
	files, err := b.descriptors(ctx, wire.NetworkRequest{Listen: true}, unix.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	defer files[0].Close()
	return net.FileListener(files[0])
}

// descriptors returns IPv4 sockets of exactly those kinds, or none.
func (b *Box) descriptors(ctx context.Context, request wire.NetworkRequest, kinds ...int) (files []*os.File, err error) {
	c, _, err := b.accepted(ctx, wire.Request{Call: wire.CallNetwork})
	if err != nil {
		return nil, err
	}
	defer c.Close()
	fds, err := c.receiveDescriptors(request, len(kinds))
	sound := len(fds) == len(kinds)
	for i, fd := range fds {
		sound = sound && socketOption(fd, unix.SO_DOMAIN) == unix.AF_INET && socketOption(fd, unix.SO_TYPE) == kinds[i] && unix.SetNonblock(fd, true) == nil
	}
	if err == nil && !sound {
		err = errMalformed
	}
	for _, fd := range fds {
		if err != nil {
			_ = unix.Close(fd)
		} else {
			files = append(files, os.NewFile(uintptr(fd), "network"))
		}
	}
	return files, err
}

// receiveDescriptors returns all that came, also with an error.
func (c *call) receiveDescriptors(request wire.NetworkRequest, most int) (fds []int, err error) {
	conn, carries := c.conn.(*net.UnixConn)
	if !carries {
		return nil, errNoDescriptors
	}
	encoded, _ := wire.Encode(request, wire.MaxReply) // one flag always encodes
	if _, err := conn.Write(encoded); err != nil {
		return nil, c.broken(err)
	}
	packet, control := make([]byte, 1024), make([]byte, unix.CmsgSpace(4*most))
	n, controlLen, _, _, err := conn.ReadMsgUnix(packet, control)
	if err != nil {
		return nil, c.broken(err)
	}
	messages, _ := unix.ParseSocketControlMessage(control[:controlLen])
	for _, message := range messages {
		rights, _ := unix.ParseUnixRights(&message)
		fds = append(fds, rights...)
	}
	var reply wire.Reply
	if err := wire.Read(bytes.NewReader(packet[:n]), &reply, len(packet)); err != nil {
		return fds, c.broken(err)
	}
	if reply.Fault != nil {
		return fds, protocol.Errorf(protocol.CodeCannotEnforce, "use a kernel that has nf_tables and nft_tproxy; `sudo modprobe nft_tproxy` loads them",
			"the box can have no network: %s", wire.Printable(reply.Fault.Reason))
	}
	return fds, nil
}

func socketOption(fd, option int) int {
	value, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, option)
	return value
}
