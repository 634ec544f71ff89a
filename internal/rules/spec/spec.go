// Package spec keeps the manifests that are registered by id.
package spec

import (
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// Name is the name of this package's rules.Set.
const Name = "spec"

// Rules is the rules.Set of registered manifests.
type Rules struct{ rules.Passive }

var specs = state.NewIndex[events.SpecAdded]("spec")

// Add registers a manifest that has been checked and sealed.
type Add events.SpecAdded

// Decide implements rules.Command.
func (c Add) Decide(*state.View, rules.Call) (rules.Decision, error) {
	return rules.Decision{Events: []rules.Draft{{Subject: "spec/" + c.ID, Payload: (*events.SpecAdded)(&c)}}}, nil
}

// Evolve implements rules.Set.
func (Rules) Evolve(tx *state.Tx, fact rules.Fact) {
	if added, ok := fact.Payload.(*events.SpecAdded); ok {
		specs.Put(tx, added.ID, *added)
	}
}

// Find returns the manifest with that id.
func Find(v *state.View, id string) (events.SpecAdded, error) {
	spec, ok := specs.Get(v, id)
	if !ok {
		return spec, protocol.Errorf(protocol.CodeRefUnresolvable, "register it with `berth spec add FILE`", "no manifest is registered as %.200q", id)
	}
	return spec, nil
}
