package egress

import (
	"slices"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

const (
	wishShared, wishAuto, wishDedicated = "shared", "auto", "dedicated"

	poolPrefix      = "egress-pool/"
	maxSlotIDLength = 8
)

// tenant is a live box's use of an address. It goes by the public address, so that renaming a slot frees nothing.
type tenant struct {
	PublicIP  string `json:"publicIp"`
	Dedicated bool   `json:"dedicated,omitzero"`
}

var (
	pools   = state.NewTable[[]events.EgressAddress]("egress-pool") // by node
	tenants = state.NewWorkingSet[tenant]("egress-tenant")          // by box
)

// IsSlotID reports whether a slot of the pool can have that id.
func IsSlotID(id string) bool {
	return len(id) <= maxSlotIDLength && !slices.Contains([]string{"", wishShared, wishAuto}, id) &&
		strings.Trim(id, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789") == ""
}

// DescribePool records a node's source addresses, if they are news.
type DescribePool struct {
	Node  string
	Slots []events.EgressAddress
}

// Essential implements rules.Essential.
func (DescribePool) Essential() {}

// Decide implements rules.Command.
func (c DescribePool) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	if known, _ := pools.Get(v, c.Node); slices.Equal(known, c.Slots) {
		return rules.Decision{}, nil
	}
	return rules.Decision{Events: []rules.Draft{{Subject: poolPrefix + c.Node, Payload: &events.EgressPoolDescribed{Slots: c.Slots}}}}, nil
}

func evolvePool(tx *state.Tx, fact rules.Fact) {
	switch p := fact.Payload.(type) {
	case *events.EgressPoolDescribed:
		pools.Put(tx, strings.TrimPrefix(fact.Subject, poolPrefix), p.Slots)
	case *events.EgressAddressAssigned:
		tenants.Put(tx, fact.Box, tenant{p.PublicIP, p.Dedicated})
	case *events.BoxRemoved, *events.BoxGone, *events.BoxForgotten:
		if _, has := tenants.Get(&tx.View, fact.Box); has {
			tenants.Delete(tx, fact.Box)
		}
	}
}

func assignAddress(v *state.View, id string, spec events.BoxBootRequested) []rules.Draft {
	assigned, _ := chooseAddress(v, spec) // which Vet has let through
	if assigned == nil {
		return nil
	}
	return []rules.Draft{{Subject: box.Subject(id), Box: id, Payload: assigned}}
}

// chooseAddress returns nil for a box that shares the host's address.
func chooseAddress(v *state.View, spec events.BoxBootRequested) (*events.EgressAddressAssigned, error) {
	wish := spec.EgressIP
	if wish == "" {
		return nil, nil
	}
	slots, _ := pools.Get(v, spec.Node)
	if len(slots) == 0 {
		return nil, protocol.Errorf(protocol.CodeEgressPoolUnavailable, "leave the source address out, or start the server with --egress-pool",
			"the server has no pool of source addresses")
	}
	users, dedicated := map[string]int{}, map[string]bool{}
	for _, t := range tenants.Scan(v, "", "") {
		users[t.PublicIP]++
		dedicated[t.PublicIP] = dedicated[t.PublicIP] || t.Dedicated
	}
	var ids []string
	var best *events.EgressAddressAssigned
	for _, slot := range slots {
		switch ids = append(ids, slot.ID); {
		case slot.ID == wish && dedicated[slot.PublicIP]:
			return nil, protocol.Errorf(protocol.CodeEgressSlotDedicated, "choose another slot, or auto", "the source address %s is dedicated to another box", wish)
		case slot.ID == wish:
			return &events.EgressAddressAssigned{EgressAddress: slot}, nil
		case dedicated[slot.PublicIP] || wish == wishDedicated && users[slot.PublicIP] > 0:
		case best == nil || users[slot.PublicIP] < users[best.PublicIP]:
			best = &events.EgressAddressAssigned{EgressAddress: slot, Dedicated: wish == wishDedicated}
		}
	}
	switch {
	case wish != wishAuto && wish != wishDedicated:
		return nil, protocol.Errorf(protocol.CodeEgressSlotUnknown, "choose shared, auto, dedicated or one of: "+strings.Join(ids, ", "), "the pool has no slot %.40q", wish)
	case best == nil:
		return nil, protocol.Errorf(protocol.CodeEgressPoolExhausted, "remove a box that has one, or add one with `berth serve --egress-pool`",
			"none of the pool's %d source addresses is free for %s use", len(slots), wish)
	}
	return best, nil
}
