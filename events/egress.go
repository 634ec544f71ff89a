package events

import "time"

var egressTypes = []func() Payload{
	of[EgressRuleSet], of[EgressRuleExpired], of[EgressRuleRemoved], of[EgressDecided], of[EgressPoolDescribed], of[EgressAddressAssigned],
}

// EgressRuleSet allows or denies a box some hosts. It replaces the rules for the same host, but for a lasting one if it
// expires itself.
type EgressRuleSet struct {
	Host      string    `json:"host"`
	Allow     bool      `json:"allow"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
}

// EventType returns "egress.rule_set".
func (*EgressRuleSet) EventType() string { return "egress.rule_set" }

// EgressRuleExpired ends a rule that was set for a while.
type EgressRuleExpired struct {
	Host string `json:"host"`
}

// EventType returns "egress.rule_expired".
func (*EgressRuleExpired) EventType() string { return "egress.rule_expired" }

// EgressRuleRemoved ends a box's rules for one host.
type EgressRuleRemoved struct {
	Host string `json:"host"`
}

// EventType returns "egress.rule_removed".
func (*EgressRuleRemoved) EventType() string { return "egress.rule_removed" }

// EgressReason says what, other than a rule, kept a box from a host.
type EgressReason string

// The reasons. Only EgressUnreachable goes with a connection that was allowed.
const (
	EgressAddressDialed EgressReason = "address"     // it was dialed by address, and not by name
	EgressClosed        EgressReason = "closed"      // the port is closed, or all of the name's addresses are
	EgressMismatch      EgressReason = "mismatch"    // the TLS name or HTTP host is not the name that was dialed
	EgressMalformed     EgressReason = "malformed"   // the name, or the start of the connection, cannot be read
	EgressLimit         EgressReason = "limit"       // the box has too many connections or names
	EgressNoSource      EgressReason = "no-source"   // its source address has left the pool
	EgressUnreachable   EgressReason = "unreachable" // the host has no address, or did not answer
)

// EgressVerdict is what became of a look-up or a connection. Without a host it stands for all that were too many to list,
// and with port 0 for a look-up.
type EgressVerdict struct {
	Host    string       `json:"host"`
	Port    uint16       `json:"port"`
	Allowed bool         `json:"allowed"`
	Rule    string       `json:"rule"`
	Reason  EgressReason `json:"reason,omitzero"`
}

// EgressDecision counts the repeats of one verdict.
type EgressDecision struct {
	EgressVerdict
	Count   int64     `json:"count"`
	FirstAt time.Time `json:"firstAt"`
	LastAt  time.Time `json:"lastAt"`
}

// EgressDecided records what a box has tried to reach since the last such event.
type EgressDecided struct {
	Decisions []EgressDecision `json:"decisions"`
}

// EventType returns "egress.decided".
func (*EgressDecided) EventType() string { return "egress.decided" }

// EgressAddress is a source address from the operator's pool.
type EgressAddress struct {
	ID       string `json:"id"`
	PublicIP string `json:"publicIp"`
}

// EgressPoolDescribed lists the source addresses of a node, whenever it starts with other ones.
type EgressPoolDescribed struct {
	Slots []EgressAddress `json:"slots"`
}

// EventType returns "egress.pool_described".
func (*EgressPoolDescribed) EventType() string { return "egress.pool_described" }

// EgressAddressAssigned gives a box a source address for the rest of its life. The subject is the box's.
type EgressAddressAssigned struct {
	EgressAddress
	Dedicated bool `json:"dedicated,omitzero"`
}

// EventType returns "egress.address_assigned".
func (*EgressAddressAssigned) EventType() string { return "egress.address_assigned" }
