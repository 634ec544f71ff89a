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
	CodeNoQuorum     Code = "no_quorum"
)

// InviteNodeRequest asks for a URL with which one node can join.
type InviteNodeRequest struct {
	Role  events.NodeRole `json:"role" enum:"server,worker"`
	TTLMs int64           `json:"ttlMs,omitzero" doc:"For how long it can be used: an hour by default, and a week at most."`
}

// NodeInvitation is given only once.
type NodeInvitation struct {
	JoinURL   string          `json:"joinUrl" doc:"For berth serve --join. It is a secret."`
	Role      events.NodeRole `json:"role" enum:"server,worker"`
	ExpiresAt time.Time       `json:"expiresAt"`
}

// NodeState says whether a node takes boxes.
type NodeState string

// The states of a node.
const (
	NodeReady    NodeState = "ready"
	NodeDraining NodeState = "draining"
	NodeSilent   NodeState = "silent" // whether or not it is draining
	NodeRemoved  NodeState = "removed"
)

// Node is a machine that hosts boxes.
type Node struct {
	Name        string            `json:"name"`
	Role        events.NodeRole   `json:"role" enum:"server,worker,plugin,device"`
	Leader      bool              `json:"leader"`
	State       NodeState         `json:"state" enum:"ready,draining,silent,removed"`
	SilentSince time.Time         `json:"silentSince,omitzero"`
	Boxes       int               `json:"boxes" doc:"Those that have not ended."`
	Snapshots   int               `json:"snapshots" doc:"With restore points and the marks of conversations."`
	Providers   map[string]Room   `json:"providers"`
	Labels      map[string]string `json:"labels,omitempty"`
	Version     string            `json:"version,omitzero"`
	Address     string            `json:"address,omitzero" doc:"Where the other nodes reach a server. Only for admins and auditors."`
	JoinedAt    time.Time         `json:"joinedAt"`
	Drain       *Drain            `json:"drain,omitzero" doc:"Set while it is draining. Only for admins and auditors."`
}

// Room is what a provider's boxes with processes may have on a node, and what they have.
type Room struct {
	Capacity Capacity `json:"capacity" doc:"What is absent has no bound."`
	Used     Capacity `json:"used"`
}

// Drain says how far a node's drain has come.
type Drain struct {
	Pending int    `json:"pending" doc:"How many moves and deletions are under way or waiting. With 0 the drain has done what it can."`
	Staying int    `json:"staying" doc:"How many boxes cannot move, or have saved files that cannot."`
	Stays   []Stay `json:"stays,omitempty" doc:"The first 100 of those."`
}

// Stay is a box that a drain leaves behind, or whose saved files it does.
type Stay struct {
	Box   string `json:"box"`
	Name  string `json:"name,omitzero"`
	Error Error  `json:"error"`
}

// Nodes is all the nodes that have not been removed, by name.
type Nodes struct {
	Nodes []Node `json:"nodes"`
}

// DrainNodeRequest has a node take no new boxes, and move those that it has. A repeat tries failed moves again.
type DrainNodeRequest struct {
	Node   string `json:"node"`
	Cancel bool   `json:"cancel,omitzero" doc:"Take boxes again. Moves that are under way are finished."`
}

// RemoveNodeRequest takes a node out of its fleet for good.
type RemoveNodeRequest struct {
	Node  string `json:"node"`
	Force bool   `json:"force,omitzero" doc:"Give up the boxes and saved files of a silent node."`
}
