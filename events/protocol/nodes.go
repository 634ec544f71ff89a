package protocol

import (
	"time"

	"github.com/berthworks/berth/events"
)

// The operations on the nodes of a fleet.
const (
	OpNodeInvite = "node.invite"
	OpNodeList   = "node.list"
	OpNodeDrain  = "node.drain"
	OpNodeRemove = "node.remove"
)

// The codes of failures in a fleet.
const (
	CodeNodeNotFound Code = "node_not_found"
	CodeNodeSilent   Code = "node_silent"
	CodeNodeInUse    Code = "node_in_use"
	CodeJoinRefused  Code = "join_refused"
)

// NodeInviteRequest asks for a URL with which one node can join.
type NodeInviteRequest struct {
	Role  events.NodeRole `json:"role" enum:"server,worker"`
	TTLMs int64           `json:"ttlMs,omitzero" doc:"For how long it can be used: an hour by default, and a week at most."`
}

// NodeInvitation is given only once.
type NodeInvitation struct {
	JoinURL   string          `json:"joinUrl" doc:"For berth serve --join. It is a secret."`
	Role      events.NodeRole `json:"role" enum:"server,worker"`
	ExpiresAt time.Time       `json:"expiresAt"`
}
