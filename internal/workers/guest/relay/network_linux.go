//go:build amd64 || arm64

package relay

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/client"
)

// report tells the host whether the guest gave its sockets.
func report(host net.Conn, err error) (ready bool) {
	if refusal, is := errors.AsType[*protocol.Error](err); is {
		_ = send(host, Notice{Refusal: refusal.Message})
	} else if err == nil {
		_ = send(host, Notice{}) // the next use fails too
	}
	return err == nil
}

func servePackets(guest *client.Box, host net.Conn) {
	queries, strays, err := guest.NetworkSockets(context.Background())
	if !report(host, err) {
		return
	}
	defer queries.Close()
	defer strays.Close()
	go func() {
		for packet := make([]byte, 512); ; {
			n, from, err := queries.ReadFrom(packet)
			if errors.Is(err, net.ErrClosed) {
				return
			} else if peer, is := from.(*net.UDPAddr); is && n > 0 {
				_ = send(host, Notice{Peer: peer.AddrPort(), Packet: packet[:n]})
			}
		}
	}()
	go func() {
		for packet := make([]byte, 64); ; {
			size, err := strays.Read(packet)
			if err != nil {
				return
			}
			if tcpAt := int(packet[0]&0x0f) * 4; tcpAt >= 20 && size >= tcpAt+4 {
				_ = send(host, Notice{Peer: netip.AddrPortFrom(netip.AddrFrom4([4]byte(packet[16:20])), binary.BigEndian.Uint16(packet[tcpAt+2:]))})
			}
		}
	}()
	for {
		answer, err := receive(host)
		if err != nil {
			return
		}
		_, _ = queries.WriteTo(answer.Packet, net.UDPAddrFromAddrPort(answer.Peer)) // the box will ask again
	}
}

func serveAccept(guest *client.Box, raw net.Conn) {
	listener, err := guest.NetworkListener(context.Background())
	if !report(raw, err) {
		return
	}
	host, accepted := newConn(raw), make(chan *net.TCPConn, 1)
	go func() {
		conn, _ := listener.Accept()
		_ = listener.Close()
		box, _ := conn.(*net.TCPConn)
		if box == nil {
			accepted <- nil
			_ = raw.Close()
			return
		}
		_ = box.SetLinger(0) // so that a relay's death is a reset
		accepted <- box
		if send(raw, Notice{Peer: box.LocalAddr().(*net.TCPAddr).AddrPort()}) != nil || pump(host, box) != nil || host.CloseWrite() != nil {
			_ = raw.Close()
		}
	}()
	// The host says nothing before it has a connection, unless it hangs up.
	first := make([]byte, firstBuffer)
	n, err := host.Read(first)
	_ = listener.Close()
	box := <-accepted
	if box == nil {
		return
	}
	defer box.Close()
	if err == nil {
		if _, err = box.Write(first[:n]); err == nil {
			err = pump(box, host)
		}
	}
	if err == nil || errors.Is(err, io.EOF) {
		_, _ = box.SetLinger(-1), box.CloseWrite()
		_, _ = io.Copy(io.Discard, raw)
	}
}
