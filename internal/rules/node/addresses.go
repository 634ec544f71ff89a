package node

import (
	"slices"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/state"
)

// The wishes for a source address that name no slot.
const (
	WishShared    = "shared"
	WishAuto      = "auto"
	WishDedicated = "dedicated"
)

// Tenancy counts the live boxes that use a source address, and those of them that it is dedicated to.
type Tenancy struct {
	Users     int `json:"users"`
	Dedicated int `json:"dedicated,omitzero"`
}

// The tables of source addresses, which the egress rules write. They are here since boxes are placed by them.
var (
	// Pools holds each node's.
	Pools = state.NewWorkingSet[[]events.EgressAddress]("egress-pool")
	// Tenancies goes by the public address, so that renaming a slot frees nothing.
	Tenancies = state.NewWorkingSet[Tenancy]("egress-tenancy")
)

// ChooseAddress returns the slot of a node's pool that meets a wish, or nil for a box that shares the host's address.
func ChooseAddress(v *state.View, name, wish string) (*events.EgressAddressAssigned, *protocol.Error) {
	if wish == "" {
		return nil, nil
	}
	slots, _ := Pools.Get(v, name)
	if len(slots) == 0 {
		return nil, protocol.Errorf(protocol.CodeEgressPoolUnavailable, "leave the source address out, or start the server with --egress-pool",
			"the server has no pool of source addresses")
	}
	var ids []string
	var best *events.EgressAddressAssigned
	fewest := 0
	for _, slot := range slots {
		used, _ := Tenancies.Get(v, slot.PublicIP)
		switch ids = append(ids, slot.ID); {
		case slot.ID == wish && used.Dedicated > 0:
			return nil, protocol.Errorf(protocol.CodeEgressSlotDedicated, "choose another slot, or auto", "the source address %s is dedicated to another box", wish)
		case slot.ID == wish:
			return &events.EgressAddressAssigned{EgressAddress: slot}, nil
		case used.Dedicated > 0 || wish == WishDedicated && used.Users > 0:
		case best == nil || used.Users < fewest:
			best, fewest = &events.EgressAddressAssigned{EgressAddress: slot, Dedicated: wish == WishDedicated}, used.Users
		}
	}
	switch {
	case wish != WishAuto && wish != WishDedicated:
		return nil, protocol.Errorf(protocol.CodeEgressSlotUnknown, "choose shared, auto, dedicated or one of: "+strings.Join(ids, ", "), "the pool has no slot %.40q", wish)
	case best == nil:
		return nil, protocol.Errorf(protocol.CodeEgressPoolExhausted, "remove a box that has one, or add one with `berth serve --egress-pool`",
			"none of the pool's %d source addresses is free for %s use", len(slots), wish)
	}
	return best, nil
}

// HasAddress reports whether a node's pool has that very slot.
func HasAddress(v *state.View, name string, slot events.EgressAddress) bool {
	slots, _ := Pools.Get(v, name)
	return slices.Contains(slots, slot)
}
