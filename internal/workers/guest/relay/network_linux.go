//go:build amd64 || arm64

package relay

import (
	"context"
	"errors"
	"io"
	"net"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/client"
	"github.com/berthworks/berth/internal/workers/guest/wire"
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
			if to, ok := client.Dialed(packet[:size]); ok {
				_ = send(host, Notice{Peer: to})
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
		if send(raw, Notice{Peer: box.LocalAddr().(*net.TCPAddr).AddrPort()}) != nil || wire.Pump(host, box) != nil || host.CloseWrite() != nil {
			_ = raw.Close()
		}
	}()
	// The host says nothing before it has a connection, unless it hangs up.
	first := make([]byte, 2<<10)
	n, err := host.Read(first)
	_ = listener.Close()
	box := <-accepted
	if box == nil {
		return
	}
	defer box.Close()
	if err == nil {
		if _, err = box.Write(first[:n]); err == nil {
			err = wire.Pump(box, host)
		}
	}
	if err == nil || errors.Is(err, io.EOF) {
		_, _ = box.SetLinger(-1), box.CloseWrite()
		_, _ = io.Copy(io.Discard, raw)
	}
}
