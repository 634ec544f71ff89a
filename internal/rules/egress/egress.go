// Package egress keeps the rules for what boxes may reach.
package egress

import (
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// Name is the name of this package's rules.Set.
const Name = "egress"

// Rules is the rules.Set of egress.
type Rules struct{ rules.Passive }

// Evolve implements rules.Set.
func (Rules) Evolve(*state.Tx, rules.Fact) {}

// Vet implements rules.Guard.
func (Rules) Vet(_ *state.View, _ rules.Call, draft rules.Draft) error {
	if boot, ok := draft.Payload.(*events.BoxBootRequested); ok && (len(boot.Allow) > 0 || boot.EgressIP != "") {
		return protocol.Errorf(protocol.CodeCannotEnforce, "leave that out", "boxes have no network")
	}
	return nil
}
