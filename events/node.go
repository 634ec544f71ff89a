package events

import "time"

var nodeTypes = []func() Payload{
	of[NodeInvited], of[NodeJoined], of[NodeDescribed], of[NodeFellSilent], of[NodeReturned], of[NodeDrainSet], of[NodeRemoved],
}

// NodeRole says what a node does for its fleet.
type NodeRole string

// The roles of nodes. All host boxes.
const (
	NodeServer NodeRole = "server" // also holds the log, and may lead
	NodeWorker NodeRole = "worker"
	// These two are lenders: no members of the fleet, each with one provider of its own.
	NodePlugin NodeRole = "plugin"
	NodeDevice NodeRole = "device"
)

// NodeInvited says that one more node may join.
type NodeInvited struct {
	Role NodeRole `json:"role"`
	// Hash is the SHA-256 of the invitation's secret.
	Hash      string    `json:"hash"`
	ExpiresAt time.Time `json:"expiresAt"`
}

// NodeJoined says that a machine belongs to the fleet.
type NodeJoined struct {
	Role NodeRole `json:"role"`
	// Key is the SHA-256 of the public key by which the others know it. A restored copy has none, nor has a lender.
	Key string `json:"key"`
	// Invitation is the hash of the one that it used up. The first node needs none.
	Invitation string `json:"invitation,omitzero"`
}

// NodeDescribed says what a node is like. It is stored when that has changed.
type NodeDescribed struct {
	Providers map[string]Offer  `json:"providers"`
	Labels    map[string]string `json:"labels,omitempty"`
	// Version is the release of berth that it runs.
	Version string `json:"version,omitzero"`
	// Address is where the other nodes reach a server, and Route where the other replicas of the log do.
	Address string `json:"address,omitzero"`
	Route   string `json:"route,omitzero"`
}

// NodeFellSilent says that the leader has lost touch with a node. Nothing is known of its boxes.
type NodeFellSilent struct{}

// NodeReturned ends that.
type NodeReturned struct{}

// NodeDrainSet says that a node takes no new boxes and gives up those that it has, or that it no longer does.
type NodeDrainSet struct {
	Draining bool `json:"draining"`
}

// NodeRemoved says that a node no longer belongs to the fleet, and that its key opens nothing.
type NodeRemoved struct{}

// EventType returns "node.invited".
func (*NodeInvited) EventType() string { return "node.invited" }

// EventType returns "node.joined".
func (*NodeJoined) EventType() string { return "node.joined" }

// EventType returns "node.described".
func (*NodeDescribed) EventType() string { return "node.described" }

// EventType returns "node.fell_silent".
func (*NodeFellSilent) EventType() string { return "node.fell_silent" }

// EventType returns "node.returned".
func (*NodeReturned) EventType() string { return "node.returned" }

// EventType returns "node.drain_set".
func (*NodeDrainSet) EventType() string { return "node.drain_set" }

// EventType returns "node.removed".
func (*NodeRemoved) EventType() string { return "node.removed" }

// Offer is what the rules need to know of a provider.
type Offer struct {
	Capacity Capacity `json:"capacity"`
	Pause    bool     `json:"pause"`
	// Move says that its boxes and saved files can be copied to another node.
	Move bool `json:"move,omitzero"`
}

// Capacity is what a provider's boxes may have in all, while they have processes. A zero stands for no bound.
type Capacity struct {
	Boxes    int     `json:"boxes,omitzero"`
	MemoryMB int64   `json:"memoryMb,omitzero"`
	CPUs     float64 `json:"cpus,omitzero"`
}
