package egress

import (
	"slices"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
)

const (
	poolPrefix      = "egress-pool/"
	maxSlotIDLength = 8
)

// tenant is a live box's use of an address.
type tenant struct {
	PublicIP  string `json:"publicIp"`
	Dedicated bool   `json:"dedicated,omitzero"`
}

var tenants = state.NewWorkingSet[tenant]("egress-tenant") // by box

func (t tenant) count(tx *state.Tx, change int) {
	used, _ := node.Tenancies.Get(&tx.View, t.PublicIP)
	if used.Users += change; t.Dedicated {
		used.Dedicated += change
	}
	node.Tenancies.Put(tx, t.PublicIP, used)
}

func endTenancy(tx *state.Tx, box string) {
	if t, has := tenants.Get(&tx.View, box); has {
		t.count(tx, -1)
		tenants.Delete(tx, box)
	}
}

// IsSlotID reports whether a slot of the pool can have that id.
func IsSlotID(id string) bool {
	return len(id) <= maxSlotIDLength && !slices.Contains([]string{"", node.WishShared, node.WishAuto}, id) &&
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
	if known, _ := node.Pools.Get(v, c.Node); slices.Equal(known, c.Slots) {
		return rules.Decision{}, nil
	}
	return rules.Decision{Events: []rules.NewEvent{{Subject: poolPrefix + c.Node, Payload: &events.EgressPoolDescribed{Slots: c.Slots}}}}, nil
}

func evolvePool(tx *state.Tx, fact rules.Fact) {
	switch p := fact.Payload.(type) {
	case *events.EgressPoolDescribed:
		node.Pools.Put(tx, strings.TrimPrefix(fact.Subject, poolPrefix), p.Slots)
	case *events.EgressAddressAssigned:
		endTenancy(tx, fact.Box)
		t := tenant{p.PublicIP, p.Dedicated}
		t.count(tx, +1)
		tenants.Put(tx, fact.Box, t)
	case *events.BoxRemoved, *events.BoxGone, *events.BoxForgotten:
		endTenancy(tx, fact.Box)
	}
}

func assignAddress(v *state.View, id string, spec events.BoxBootRequested) []rules.NewEvent {
	assigned, _ := chooseAddress(v, spec) // which Vet has let through
	if assigned == nil {
		return nil
	}
	return []rules.NewEvent{{Subject: box.Subject(id), Box: id, Payload: assigned}}
}

func chooseAddress(v *state.View, spec events.BoxBootRequested) (*events.EgressAddressAssigned, error) {
	assigned, refusal := node.ChooseAddress(v, spec.Node, spec.EgressIP)
	if refusal != nil {
		return nil, refusal
	}
	return assigned, nil
}
