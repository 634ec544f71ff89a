package fleet

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/mux"
)

const (
	// This release speaks the protocols from the oldest to the newest. A release that drops one can follow only releases
	// that have a later one.
	oldestProtocol, newestProtocol = 1, 1

	// greetingTimeout bounds all from dialing to the welcome.
	greetingTimeout = 2 * time.Second
	joinTimeout     = 15 * time.Second
)

// hello is the first message of a connection. Without Join it asks for a link, which only the leader grants.
type hello struct {
	Oldest       int                  `json:"oldest"`
	Newest       int                  `json:"newest"`
	Installation string               `json:"installation"`
	Join         *JoinRequest         `json:"join,omitzero"`
	Epoch        uint64               `json:"epoch,omitzero"` // the latest that the node has heard of
	Described    events.NodeDescribed `json:"described"`
}

// JoinRequest asks for a place in the fleet.
type JoinRequest struct {
	Secret string          `json:"secret"`
	Role   events.NodeRole `json:"role"`
	// Name is chosen by the fleet if it is empty.
	Name     string `json:"name,omitzero"`
	External bool   `json:"external,omitzero"`
	// Key is filled in by the server that has seen it proved.
	Key string `json:"key,omitzero"`
}

type welcome struct {
	Refusal *protocol.Error `json:"refusal,omitzero"`
	Roster  Roster          `json:"roster,omitzero"`
	// Name answers a Join.
	Name string `json:"name,omitzero"`
	// Linked says that the connection goes on as a link to the leader of Epoch.
	Linked bool   `json:"linked,omitzero"`
	Epoch  uint64 `json:"epoch,omitzero"`
	Stand  stand  `json:"stand,omitzero"`
}

func (h hello) check(installation string) *protocol.Error {
	switch {
	case h.Oldest > newestProtocol || h.Newest < oldestProtocol:
		return protocol.Errorf(protocol.CodeJoinRefused, "run the same release of berth on both, and upgrade a fleet by one release at a time",
			"this node speaks protocols %d to %d, and the fleet %d to %d", h.Oldest, h.Newest, oldestProtocol, newestProtocol)
	case h.Installation != installation:
		return protocol.Errorf(protocol.CodeJoinRefused, "check the address, or join with an empty home and a new invitation", "the server there belongs to another installation")
	}
	return nil
}

// greet returns an open connection with a welcome that is no refusal.
func (id identity) greet(ctx context.Context, server Entry, h hello, timeout time.Duration) (_ net.Conn, w welcome, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	dialer := tls.Dialer{Config: id.secure(func(key string) bool { return key == server.Key })}
	conn, err := dialer.DialContext(ctx, "tcp", server.Address)
	if err != nil {
		return nil, w, err
	}
	stream := mux.Over(ctx, conn)
	h.Oldest, h.Newest = oldestProtocol, newestProtocol
	if err = stream.Send(h); err == nil {
		err = stream.Receive(&w, mux.Large)
	}
	switch {
	case !stream.Outlive():
		err = fmt.Errorf("%s has not answered: %w", server.Address, ctx.Err())
	case err == nil && w.Refusal != nil:
		err = w.Refusal
	case err == nil:
		return conn, w, nil
	}
	_ = conn.Close()
	return nil, w, err
}
