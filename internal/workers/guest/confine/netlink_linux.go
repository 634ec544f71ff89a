//go:build amd64 || arm64

package confine

import (
	"encoding/binary"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// The few netlink messages of a box are put together by hand, since every guest and every command of the command line
// would pay for a library's start-up.

const create = unix.NLM_F_CREATE | unix.NLM_F_ACK

func message(kind, flags uint16, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	head := make([]byte, unix.NLMSG_HDRLEN)
	binary.NativeEndian.PutUint32(head, uint32(len(head)+len(body)))
	binary.NativeEndian.PutUint16(head[4:], kind)
	binary.NativeEndian.PutUint16(head[6:], unix.NLM_F_REQUEST|flags)
	return append(head, body...)
}

func attribute(kind uint16, value ...byte) []byte {
	head := binary.NativeEndian.AppendUint16(binary.NativeEndian.AppendUint16(nil, uint16(unix.NLA_HDRLEN+len(value))), kind)
	return slices.Concat(head, value, make([]byte, -len(value)&(unix.NLA_ALIGNTO-1)))
}

func nested(kind uint16, attributes ...[]byte) []byte {
	return attribute(kind|unix.NLA_F_NESTED, slices.Concat(attributes...)...)
}

func text(kind uint16, value string) []byte { return attribute(kind, []byte(value+"\x00")...) }

func number(kind uint16, value int32) []byte {
	return attribute(kind, binary.BigEndian.AppendUint32(nil, uint32(value))...)
}

// tell sends messages, and returns the first refusal. The kernel has answered them all by the time that the send returns.
func tell(socket int, messages ...[]byte) (refusal error) {
	if err := unix.Sendto(socket, slices.Concat(messages...), 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return err
	}
	for packet := make([]byte, 1024); ; {
		n, _, err := unix.Recvfrom(socket, packet, unix.MSG_DONTWAIT)
		if err != nil {
			return refusal
		}
		if n >= unix.NLMSG_HDRLEN+4 && binary.NativeEndian.Uint16(packet[4:]) == unix.NLMSG_ERROR && refusal == nil {
			if code := int32(binary.NativeEndian.Uint32(packet[unix.NLMSG_HDRLEN:])); code != 0 {
				refusal = syscall.Errno(-code)
			}
		}
	}
}
