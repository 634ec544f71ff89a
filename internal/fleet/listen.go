package fleet

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/mux"
	"github.com/berthworks/berth/internal/timespan"
)

const (
	// maxGreetings is how many connections may be waiting to say who they are.
	maxGreetings = 1024
	acceptPause  = 100 * time.Millisecond
)

// Listen answers the other nodes until ctx ends, and then closes the listener.
func (m *Member) Listen(ctx context.Context, listener net.Listener) {
	var greetings sync.WaitGroup
	defer greetings.Wait()
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	// A node that joins has a key which nobody knows yet. What a key is let do is decided after its hello.
	secure, slots := m.id.secure(func(string) bool { return true }), make(chan struct{}, maxGreetings)
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			timespan.Pause(ctx, acceptPause)
			continue
		}
		select {
		case slots <- struct{}{}:
			greetings.Go(func() {
				defer func() { <-slots }()
				m.answer(ctx, tls.Server(conn, secure))
			})
		default:
			_ = conn.Close()
		}
	}
}

func (m *Member) answer(ctx context.Context, conn *tls.Conn) {
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	stream := mux.Over(ctx, conn)
	var h hello
	if stream.ReceiveSoon(&h) != nil {
		return
	}
	key := keyOf(conn.ConnectionState())
	w, leader := m.welcome(ctx, h, key)
	if stream.Send(w) == nil && w.Linked && stream.Outlive() {
		leader.take(conn, key, h.Described)
	}
}

func (m *Member) welcome(ctx context.Context, h hello, key string) (w welcome, _ *Leader) {
	m.mu.Lock()
	roster, leader, following, stand := m.Roster, m.leader, m.following, m.standNow()
	m.mu.Unlock()
	if w.Refusal = h.check(roster.Installation); w.Refusal != nil {
		return w, nil
	}
	if h.Join != nil {
		h.Join.Key = key
		return m.admit(ctx, *h.Join, leader, following), nil
	}
	peer, known := roster.withKey(key)
	switch leads := leader != nil && leader.term.Epoch >= h.Epoch; {
	case !known && leads && leader.hasRemoved(key):
		return welcome{Refusal: errRemoved()}, nil
	case !known:
		return welcome{Refusal: protocol.Errorf(protocol.CodeUnauthenticated, "join with an empty home and a new invitation", "server %s does not know this node", m.Name)}, nil
	case leads:
		w.Linked, w.Epoch = true, leader.term.Epoch
	}
	w.Roster, w.Stand = roster.shownTo(peer.Role), stand
	return w, leader
}

func (m *Member) admit(ctx context.Context, r JoinRequest, leader *Leader, following *Following) (w welcome) {
	err := error(unavailable("the fleet has no leader at the moment"))
	if leader != nil {
		w, err = leader.join(ctx, r)
	} else if following != nil {
		w, err = joinMethod.Call(ctx, following.Link, r)
	}
	if refusal, coded := errors.AsType[*protocol.Error](err); coded {
		return welcome{Refusal: refusal}
	} else if err != nil {
		return welcome{Refusal: unavailable("the leader was lost")}
	}
	return w
}

func errRemoved() *protocol.Error {
	return protocol.Errorf(protocol.CodeNodeNotFound, "to use this machine again, join with an empty home and a new invitation", "this node has been removed from its fleet")
}

func unavailable(why string) *protocol.Error {
	err := protocol.Errorf(protocol.CodeUnavailable, "try again shortly, with the same request key if it was a change", "%s", why)
	err.RetryAfterMs = 200
	return err
}
