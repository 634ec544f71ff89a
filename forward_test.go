package berth

import (
	"context"
	"net"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/fleet"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/want"
)

func TestConnectionsThatArePassedOnAreLimitedOnBothSides(t *testing.T) {
	link, leader := nodelink.Pipe()
	defer leader.Close()
	defer link.Close()
	f := &following{Following: &fleet.Following{Link: link}, ctx: t.Context(), welcomed: true, open: 8192 - 1}
	held, hangUp := context.WithCancel(t.Context())
	passOn := func() bool {
		conn, _ := net.Pipe()
		return f.relay(conn, forwarded{}, func(*nodelink.Stream) { <-held.Done() })
	}
	taken := []bool{passOn(), passOn()}
	var s Server
	s.fleet.member.Store(&fleet.Member{})
	s.fleet.following.Store(f)
	want.Code(t, s.trouble(), protocol.CodeOverloaded)
	hangUp()
	f.relays.Wait()
	want.Code(t, s.trouble(), protocol.CodeUnavailable)
	want.Equal(t, append(taken, passOn()), []bool{true, false, true})
	f.relays.Wait()
}
