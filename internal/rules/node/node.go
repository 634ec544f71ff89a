// Package node decides which machines belong to a fleet.
package node

import (
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// Name is the name of this package's rules.Set.
const Name = "node"

const subjectPrefix, invitationPrefix = "node/", "invitation/"

// Subject returns that of a node's events.
func Subject(name string) string { return subjectPrefix + name }

// Rules is the rules.Set of nodes.
type Rules struct{ rules.Passive }

// Node is a machine that runs berth. Its row stays after its removal, so that no other gets its name.
type Node struct {
	events.NodeDescribed
	Name string          `json:"name"`
	Role events.NodeRole `json:"role"`
	// Key is empty for a first node that has not invited anyone yet.
	Key         string    `json:"key,omitzero"`
	JoinedAt    time.Time `json:"joinedAt"`
	SilentSince time.Time `json:"silentSince,omitzero"`
	Draining    bool      `json:"draining,omitzero"`
	Removed     bool      `json:"removed,omitzero"`
}

// Silent reports whether the leader has lost touch with the node.
func (n Node) Silent() bool { return !n.SilentSince.IsZero() }

type invitation struct {
	events.NodeInvited
	UsedBy string `json:"usedBy,omitzero"`
}

var (
	// Nodes holds them by name.
	Nodes       = state.NewWorkingSet[Node]("node")
	invitations = state.NewIndex[invitation]("invitation") // by hash
)

// NotFound is the refusal of a name that no node of the fleet has.
func NotFound(name string) error {
	return protocol.Errorf(protocol.CodeNodeNotFound, "`berth node ls` lists them", "no node has the name %.70q", name)
}

// Servers returns those that have not been removed, by name.
func Servers(v *state.View) (servers []Node) {
	for _, n := range Nodes.Scan(v, "", "") {
		if n.Role == events.NodeServer && !n.Removed {
			servers = append(servers, n)
		}
	}
	return servers
}

// Evolve implements rules.Set.
func (Rules) Evolve(tx *state.Tx, fact rules.Fact) {
	if invited, ok := fact.Payload.(*events.NodeInvited); ok {
		invitations.Put(tx, invited.Hash, invitation{NodeInvited: *invited})
	}
	name, ok := strings.CutPrefix(fact.Subject, subjectPrefix)
	if !ok {
		return
	}
	n, known := Nodes.Get(&tx.View, name)
	if !known {
		n = Node{Name: name, Role: events.NodeServer, JoinedAt: fact.Time}
	}
	switch p := fact.Payload.(type) {
	case *events.NodeJoined:
		n.Role, n.Key = p.Role, p.Key
		if used, ok := invitations.Get(&tx.View, p.Invitation); ok {
			used.UsedBy = name
			invitations.Put(tx, p.Invitation, used)
		}
	case *events.NodeDescribed:
		n.NodeDescribed = *p
	case *events.NodeFellSilent:
		n.SilentSince = fact.Time
	case *events.NodeReturned:
		n.SilentSince = time.Time{}
	case *events.NodeDrainSet:
		n.Draining = p.Draining
	case *events.NodeRemoved:
		n.Removed = true
	}
	Nodes.Put(tx, name, n)
}

// About returns a decision that stores one event about a node.
func About(name string, payload events.Payload) rules.Decision {
	return rules.Decision{Events: []rules.Draft{{Subject: Subject(name), Payload: payload}}}
}
