// Package port keeps which of a box's ports are exposed.
package port

import (
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// Name is the name of this package's rules.Set.
const Name = "port"

// Rules is the rules.Set of port.
type Rules struct{ rules.Passive }

// Evolve implements rules.Set.
func (Rules) Evolve(*state.Tx, rules.Fact) {}

// Vet implements rules.Guard.
func (Rules) Vet(_ *state.View, _ rules.Call, draft rules.Draft) error {
	if boot, ok := draft.Payload.(*events.BoxBootRequested); ok && (len(boot.Ports) > 0) {
		return protocol.Errorf(protocol.CodeCannotEnforce, "leave that out", "ports cannot be exposed")
	}
	return nil
}
