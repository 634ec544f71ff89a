package node

import (
	"maps"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// Describe says that a node is in touch with the leader, and what it is like. It stores only what is new.
type Describe struct {
	Node string
	events.NodeDescribed
}

// Essential implements rules.Essential.
func (Describe) Essential() {}

// Decide implements rules.Command.
func (c Describe) Decide(v *state.View, _ rules.Call) (decision rules.Decision, _ error) {
	n, known := Nodes.Get(v, c.Node)
	if n.Removed {
		return decision, NotFound(c.Node)
	}
	if !known || !maps.Equal(n.Providers, c.Providers) || !maps.Equal(n.Labels, c.Labels) || n.Version != c.Version || n.Address != c.Address || n.Route != c.Route {
		decision = About(c.Node, &c.NodeDescribed)
	}
	if n.Silent() {
		decision.Events = append(decision.Events, rules.NewEvent{Subject: Subject(c.Node), Payload: &events.NodeReturned{}})
	}
	return decision, nil
}

// Miss says that the leader has not heard from a node for too long.
type Miss struct{ Node string }

// Essential implements rules.Essential.
func (Miss) Essential() {}

// Decide implements rules.Command.
func (c Miss) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	if n, known := Nodes.Get(v, c.Node); !known || n.Removed || n.Silent() {
		return rules.Decision{}, nil
	}
	return About(c.Node, &events.NodeFellSilent{}), nil
}
