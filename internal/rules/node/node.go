// Package node decides which machines belong to a fleet.
package node

import (
	"slices"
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
	// The positions of the latest events that made it silent, set it draining, and removed it.
	SilentAt  uint64 `json:"silentAt,omitzero"`
	DrainedAt uint64 `json:"drainedAt,omitzero"`
	RemovedAt uint64 `json:"removedAt,omitzero"`
}

// Silent reports whether the leader has lost touch with the node.
func (n Node) Silent() bool { return !n.SilentSince.IsZero() }

// HasLabels reports whether the node has all of those.
func (n Node) HasLabels(labels map[string]string) bool {
	for key, value := range labels {
		if own, has := n.Labels[key]; !has || own != value {
			return false
		}
	}
	return true
}

// Absence refuses what needs a node that is silent or has been removed, and is nil for any other. What names the thing
// on it that is needed, if there is one.
func (n Node) Absence(what string) *protocol.Error {
	if !n.Silent() && !n.Removed {
		return nil
	}
	subject := "node " + n.Name
	if what != "" {
		subject = what + " is on " + subject + ", which"
	}
	if IsLender(n.Name) && !n.Removed {
		return protocol.Errorf(protocol.CodeNodeSilent, n.wayBack(), "%s has been silent since %s", subject, n.SilentSince.Format(time.RFC3339))
	}
	if n.Removed && n.Role == events.NodeDevice {
		return protocol.Errorf(protocol.CodeDeviceNotFound, "start anew with `berth up`", "%s has been revoked or removed", subject)
	} else if n.Removed {
		return protocol.Errorf(protocol.CodeNodeNotFound, "start anew with `berth up`", "%s has been removed from the fleet", subject)
	}
	return protocol.Errorf(protocol.CodeNodeSilent, "bring the node back and try again; if it is lost for good, give up what it has with `berth node remove --force`",
		"%s has been silent since %s", subject, n.SilentSince.Format(time.RFC3339))
}

type invitation struct {
	events.NodeInvited
	UsedBy string `json:"usedBy,omitzero"`
}

var (
	// Nodes holds them by name.
	Nodes       = state.NewWorkingSet[Node]("node")
	invitations = state.NewIndex[invitation]("invitation") // by hash
	// roster spares each placement a scan of Nodes, which would copy and sort them.
	roster   = state.NewWorkingSet[[]string]("node-roster")
	silences = state.NewIndex[time.Time]("node-silence") // each SilentSince, by node and latest first
)

// Names returns those of the fleet's members, in order. The caller must not change them.
func Names(v *state.View) []string {
	names, _ := roster.Get(v, "")
	return names
}

// SilentAt returns since when a node had been silent at a time, or the zero time.
func SilentAt(v *state.View, name string, at time.Time) time.Time {
	for _, since := range silences.Scan(v, name+"\x00", rules.LatestFirst(at)) {
		return since
	}
	return time.Time{}
}

// NotFound is the refusal of a name that no node of the fleet has.
func NotFound(name string) *protocol.Error {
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
	if _, joins := fact.Payload.(*events.NodeJoined); !known || n.Removed && joins {
		n = Node{Name: name, Role: events.NodeServer, JoinedAt: fact.Time}
		if !IsLender(name) {
			roster.Put(tx, "", slices.Sorted(slices.Values(append(slices.Clip(Names(&tx.View)), name))))
		}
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
		n.SilentSince, n.SilentAt = fact.Time, fact.Position
		silences.Put(tx, name+"\x00"+rules.LatestFirst(fact.Time), n.SilentSince)
	case *events.NodeReturned:
		n.SilentSince = time.Time{}
		silences.Put(tx, name+"\x00"+rules.LatestFirst(fact.Time), n.SilentSince)
	case *events.NodeDrainSet:
		n.Draining, n.DrainedAt = p.Draining, fact.Position
	case *events.NodeRemoved:
		n.Removed, n.RemovedAt, n.Draining = true, fact.Position, false
		roster.Put(tx, "", rules.Without(Names(&tx.View), name))
	}
	Nodes.Put(tx, name, n)
}

// LeaveOnly returns the events by which a restored copy of a fleet becomes a single node.
func LeaveOnly(v *state.View, heir string) (newEvents []rules.NewEvent) {
	add := func(name string, payload events.Payload) {
		newEvents = append(newEvents, About(name, payload).Events...)
	}
	n, _ := Nodes.Get(v, heir)
	if n.Key != "" {
		add(heir, &events.NodeJoined{Role: events.NodeServer})
	}
	if n.Draining {
		add(heir, &events.NodeDrainSet{})
	}
	for _, name := range Names(v) {
		if name != heir {
			add(name, &events.NodeRemoved{})
		}
	}
	return newEvents
}

// About returns a decision that stores one event about a node.
func About(name string, payload events.Payload) rules.Decision {
	return rules.Decision{Events: []rules.NewEvent{{Subject: Subject(name), Payload: payload}}}
}
