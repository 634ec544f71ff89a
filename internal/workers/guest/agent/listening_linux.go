package agent

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/workers/guest/wire"
)

const tcpListen = 10

func serveListening(c *call) {
	var ports []uint16
	found := func(address []byte, port uint16) {
		// Berth's own listener is on another address, so this leaves it out too.
		if takesLoopback(address) {
			ports = append(ports, port)
		}
	}
	if askForListeners(found) != nil {
		if err := readListeners(found); err != nil {
			c.finish(&wire.Fault{Kind: wire.FaultRefused, Reason: err.Error()})
			return
		}
	}
	slices.Sort(ports)
	ports = slices.Compact(ports)
	c.reply(wire.Reply{Ports: ports[:min(len(ports), wire.MaxPorts)]})
}

// takesLoopback reports whether dialLoopback reaches a listener on an address.
func takesLoopback(address []byte) bool {
	const mapped = "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\xff\xff" // an IPv4 address follows
	address = bytes.TrimPrefix(address, []byte(mapped))
	unspecified := len(address) > 0 && len(bytes.TrimLeft(address, "\x00")) == 0
	return unspecified || bytes.Equal(address, loopback4[:]) || bytes.Equal(address, loopback6[:])
}

// askForListeners uses the kernel's socket diagnostics, which unlike /proc do not walk every connection of the host.
func askForListeners(found func(address []byte, port uint16)) error {
	const requestSize, statesAt, portAt, addressAt = 56, 4, 4, 8 // in inet_diag_req_v2 and inet_diag_msg
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	packet := make([]byte, 8<<10)
	for family, addressSize := range map[byte]int{unix.AF_INET: 4, unix.AF_INET6: 16} {
		request := make([]byte, unix.NLMSG_HDRLEN+requestSize)
		binary.NativeEndian.PutUint32(request, uint32(len(request)))
		binary.NativeEndian.PutUint16(request[4:], unix.SOCK_DIAG_BY_FAMILY)
		binary.NativeEndian.PutUint16(request[6:], unix.NLM_F_REQUEST|unix.NLM_F_DUMP)
		request[unix.NLMSG_HDRLEN], request[unix.NLMSG_HDRLEN+1] = family, unix.IPPROTO_TCP
		binary.NativeEndian.PutUint32(request[unix.NLMSG_HDRLEN+statesAt:], 1<<tcpListen)
		if _, err := unix.Write(socket, request); err != nil {
			return err
		}
		for done := false; !done; {
			n, err := unix.Read(socket, packet)
			if err != nil {
				return err
			}
			messages, err := syscall.ParseNetlinkMessage(packet[:n])
			if err != nil {
				return err
			}
			for _, m := range messages {
				switch {
				case m.Header.Type == unix.SOCK_DIAG_BY_FAMILY && len(m.Data) >= addressAt+addressSize:
					found(m.Data[addressAt:][:addressSize], binary.BigEndian.Uint16(m.Data[portAt:]))
				case m.Header.Type == unix.NLMSG_DONE && len(m.Data) >= 4 && binary.NativeEndian.Uint32(m.Data) == 0:
					done = true
				default:
					return errors.ErrUnsupported
				}
			}
		}
	}
	return nil
}

// readListeners is for a kernel without socket diagnostics.
func readListeners(found func(address []byte, port uint16)) error {
	err := readSocketTable("/proc/net/tcp", found)
	if err == nil {
		err = readSocketTable("/proc/net/tcp6", found)
	}
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

func readSocketTable(path string, found func(address []byte, port uint16)) error {
	table, err := os.Open(path)
	if err != nil {
		return err
	}
	defer table.Close()
	lines := bufio.NewScanner(table)
	for lines.Scan(); lines.Scan(); {
		fields := strings.Fields(lines.Text())
		if len(fields) < 4 || fields[3] != "0A" {
			break // listeners come first
		}
		host, portText, _ := strings.Cut(fields[1], ":")
		address, _ := hex.DecodeString(host)
		for at := 0; at+4 <= len(address); at += 4 {
			binary.NativeEndian.PutUint32(address[at:], binary.BigEndian.Uint32(address[at:]))
		}
		port, _ := strconv.ParseUint(portText, 16, 16)
		found(address, uint16(port))
	}
	return lines.Err()
}
