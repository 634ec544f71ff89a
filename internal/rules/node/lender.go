package node

import (
	"slices"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// A lender has a node's row and hosts boxes, but is no member of the fleet. It has one provider, from which its name
// follows: "plugin:ID" for a plug-in, and for a device the provider's own id, "device:FINGERPRINT". No member's name has a colon.

const (
	// DevicePrefix starts the id of a device's provider.
	DevicePrefix = string(events.NodeDevice) + ":"
	pluginPrefix = string(events.NodePlugin) + ":"

	maxLenders = 1000
)

// IsLender reports whether a node's name is that of a lender.
func IsLender(name string) bool { return strings.Contains(name, ":") }

// IsDevice reports whether a node's name, or a provider's id, is that of a device.
func IsDevice(name string) bool { return strings.HasPrefix(name, DevicePrefix) }

// LenderName returns that of the node which would lend a provider.
func LenderName(provider string) string {
	if IsDevice(provider) {
		return provider
	}
	return pluginPrefix + provider
}

// LentBy returns the provider of a lender.
func LentBy(name string) (provider string, lends bool) {
	return strings.TrimPrefix(name, pluginPrefix), IsLender(name)
}

// LenderOf returns the node that lends a provider, which may be silent.
func LenderOf(v *state.View, provider string) (Node, bool) {
	n, known := Nodes.Get(v, LenderName(provider))
	return n, known && !n.Removed
}

// Lenders returns those that have not been removed, by name.
func Lenders(v *state.View) (lenders []Node) {
	for _, prefix := range []string{DevicePrefix, pluginPrefix} {
		for _, n := range Nodes.Scan(v, prefix, "") {
			if !n.Removed {
				lenders = append(lenders, n)
			}
		}
	}
	return lenders
}

// wayBack says how a silent lender returns.
func (n Node) wayBack() string {
	if n.Role == events.NodeDevice {
		return "run `berth device run --manage-boxes` on that machine and try again; if it is lost for good, give up what it has with `berth device revoke`"
	}
	return "start the plug-in and try again; if it is lost for good, give up what it has with `berth node remove --force " + n.Name + "`"
}

// CheckNotOffered refuses to lend a provider that a member has.
func CheckNotOffered(v *state.View, provider string) error {
	for _, name := range Names(v) {
		n, _ := Nodes.Get(v, name)
		if _, has := n.Providers[provider]; has {
			return protocol.Errorf(protocol.CodeNameInUse, "give the plug-in another id", "%s is a provider of node %s", provider, name)
		}
	}
	return nil
}

// Lend is Describe for a lender, which needs no invitation, and may come again after its removal. Whoever gives it has
// established that the lender may offer that provider.
type Lend struct {
	Provider string
	Offer    events.Offer
	Version  string
}

// Essential implements rules.Essential.
func (Lend) Essential() {}

// Decide implements rules.Command.
func (c Lend) Decide(v *state.View, call rules.Call) (decision rules.Decision, _ error) {
	c.Offer.Move = false // no other node has its provider
	name, described := LenderName(c.Provider), events.NodeDescribed{Providers: map[string]events.Offer{c.Provider: c.Offer}, Version: c.Version}
	if err := CheckDescribed(described); err != nil {
		return decision, err
	}
	if _, lends := LenderOf(v, c.Provider); lends {
		return Describe{Node: name, NodeDescribed: described}.Decide(v, call)
	}
	if err := CheckNotOffered(v, c.Provider); err != nil {
		return decision, err
	}
	if len(Lenders(v)) >= maxLenders {
		return decision, protocol.Errorf(protocol.CodeLimitReached, "remove one with `berth node remove`", "at most %d plug-ins and devices can host boxes", maxLenders)
	}
	joined := &events.NodeJoined{Role: events.NodePlugin}
	if IsDevice(name) {
		joined.Role = events.NodeDevice
	}
	decision.Events = slices.Concat(About(name, joined).Events, About(name, &described).Events)
	return decision, nil
}
