package gateway

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/berthworks/berth/events"
)

// patienceFor is how long a box gets to speak first, before the host is dialed in case it is the one to.
func patienceFor(port uint16) time.Duration {
	switch {
	case slices.Contains([]uint16{21, 22, 23, 25, 110, 143, 587, 2525, 3306, 4222, 5900}, port):
		return 0
	case port == 80 || port == 443:
		return 10 * time.Second
	}
	return time.Second
}

func (g *Gateway) accept(listener net.Listener) {
	for pace := rate.NewLimiter(perSecond, perSecond); pace.Wait(g.ctx) == nil; {
		conn, err := listener.Accept()
		if err != nil {
			g.rest()
			continue
		}
		dialed, _ := netip.ParseAddrPort(conn.LocalAddr().String())
		ctx, cut := context.WithCancel(g.ctx)
		one := &connection{g.names.nameOf(dialed.Addr()), dialed.Port(), cut}
		switch {
		case one.host == "":
			g.tally.note(events.EgressVerdict{Host: dialed.Addr().String(), Port: one.port, Reason: events.EgressAddressDialed})
		case !g.open.admit(one):
			g.tally.note(events.EgressVerdict{Host: one.host, Port: one.port, Reason: events.EgressLimit})
		default:
			g.work.Go(func() {
				defer cut()
				defer g.open.release(one)
				g.serve(ctx, conn, one)
			})
			continue
		}
		cut()
		reset(conn)
	}
}

// serve reads the rules after the connection has been admitted, so that a later denial finds it. A verdict is noted
// before the box can tell what it is.
func (g *Gateway) serve(ctx context.Context, conn net.Conn, one *connection) {
	defer context.AfterFunc(ctx, func() { reset(conn) })()
	policy, err := g.config.Ledger.Policy(ctx, g.config.Box)
	verdict := policy.Judge(one.host, one.port)
	if !verdict.Allowed {
		if err == nil {
			g.tally.note(verdict)
		}
		reset(conn)
		return
	}
	box := &opening{Conn: conn, host: one.host, deny: func(claimed string, reason events.EgressReason) {
		g.tally.note(events.EgressVerdict{Host: claimed, Port: one.port, Reason: reason})
		reset(conn)
	}}
	carry, patience := g.config.Intercept(ctx, one.host, one.port), patienceFor(one.port)
	if carry != nil {
		free, ok := g.open.weigh()
		if !ok {
			box.deny(one.host, events.EgressLimit)
			return
		}
		defer free()
		patience = openingLimit
	}
	switch {
	case box.await(patience) != nil:
		reset(conn)
	case carry != nil:
		carry(ctx, box, g.countedDial(ctx, one, verdict), g.roomBeside(one))
		_ = conn.Close()
	default:
		if host, err := g.dial(ctx, ctx, verdict); err != nil {
			reset(conn)
		} else {
			context.AfterFunc(ctx, func() { reset(host) })
			g.relay(box, host)
		}
	}
}

// dial gives up when life, which is that of the box's connection, ends.
func (g *Gateway) dial(life, ctx context.Context, verdict events.EgressVerdict) (net.Conn, error) {
	if life.Err() != nil {
		return nil, errDenied
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(life, cancel)()
	conn, err := g.config.Dialer.dial(ctx, verdict.Host, verdict.Port)
	if reason, refused := errors.AsType[refusal](err); refused {
		verdict = events.EgressVerdict{Host: verdict.Host, Port: verdict.Port, Reason: events.EgressReason(reason)}
	} else if err != nil {
		verdict.Reason = events.EgressUnreachable
	}
	g.tally.note(verdict)
	return conn, err
}
