package events

var egressTypes = []func() Payload{of[EgressAddressAssigned]}

// EgressAddress is a source address from the operator's pool.
type EgressAddress struct {
	ID       string `json:"id"`
	PublicIP string `json:"publicIp"`
}

// EgressAddressAssigned gives a box a source address for the rest of its life. The subject is the box's.
type EgressAddressAssigned struct {
	EgressAddress
	Dedicated bool `json:"dedicated,omitzero"`
}

// EventType returns "egress.address_assigned".
func (*EgressAddressAssigned) EventType() string { return "egress.address_assigned" }
