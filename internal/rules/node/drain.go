package node

import (
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// Drain has a node give up its boxes, or ends that. A repeat is stored too, since it has failed moves tried again.
type Drain protocol.DrainNodeRequest

// Essential implements rules.Essential, as it is a way to free a full disk.
func (Drain) Essential() {}

// Decide implements rules.Command.
func (c Drain) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	n, known := Nodes.Get(v, c.Node)
	switch {
	case !known || n.Removed:
		return rules.Decision{}, NotFound(c.Node)
	case c.Cancel && !n.Draining:
		return rules.Decision{}, nil
	}
	return About(c.Node, &events.NodeDrainSet{Draining: !c.Cancel}), nil
}
