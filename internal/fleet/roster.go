package fleet

import (
	"slices"

	"github.com/berthworks/berth/events"
)

// Stage says how far a fleet has grown. It never goes back.
type Stage int

// The stages.
const (
	// Single has the log on the first server, which alone may lead.
	Single Stage = iota
	// Copying is the same, while a third server has joined and the replicas are filled.
	Copying
	// Replicated lets any server lead that has a majority behind it.
	Replicated
)

// Entry is one node.
type Entry struct {
	Name    string          `json:"name"`
	Role    events.NodeRole `json:"role"`
	Key     string          `json:"key"`
	Address string          `json:"address,omitzero"`
	Route   string          `json:"route,omitzero"`
}

// Roster is what a node knows of its fleet without the log, which it needs in order to find the log.
type Roster struct {
	Installation string `json:"installation"`
	// Position is that of the log when the nodes were read from it.
	Position uint64 `json:"position"`
	Stage    Stage  `json:"stage"`
	// Founder is the first server.
	Founder string `json:"founder"`
	// External says that the log is on a NATS cluster of the operator's.
	External bool    `json:"external,omitzero"`
	Nodes    []Entry `json:"nodes"`
}

// Servers returns those among the nodes.
func (r Roster) Servers() []Entry {
	return slices.DeleteFunc(slices.Clone(r.Nodes), func(e Entry) bool { return e.Role != events.NodeServer })
}

// Voters returns the servers that have linked at some time, and so can be reached. One that has only joined must not count,
// or a fleet that replaces a dead server would lose its majority.
func (r Roster) Voters() []Entry {
	return slices.DeleteFunc(r.Servers(), func(e Entry) bool { return e.Address == "" })
}

// Majority is how many servers a leader needs, itself included.
func (r Roster) Majority() int {
	if r.Stage < Replicated {
		return 1
	}
	return len(r.Voters())/2 + 1
}

func (r Roster) withKey(key string) (Entry, bool) {
	for _, e := range r.Nodes {
		if e.Key == key {
			return e, true
		}
	}
	return Entry{}, false
}

// shownTo leaves out what a worker has no use for.
func (r Roster) shownTo(role events.NodeRole) Roster {
	if role != events.NodeServer {
		r.Nodes = r.Servers()
	}
	return r
}

func (r Roster) sameAs(other Roster) bool {
	return r.Stage == other.Stage && slices.Equal(r.Nodes, other.Nodes)
}

// merged returns the later of each part, so that a server which has been away takes nobody back in time.
func (r Roster) merged(other Roster) Roster {
	if other.Installation != r.Installation {
		return r
	}
	if r.Stage = max(r.Stage, other.Stage); other.Position > r.Position {
		r.Position, r.Nodes = other.Position, other.Nodes
	}
	return r
}
