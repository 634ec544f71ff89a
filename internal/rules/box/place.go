package box

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/device"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
)

// condition is something that a box asks of a node. They are tried in this order.
type condition int

const (
	needProvider condition = iota
	needLabels
	needAvailable
	needPool
	needAddress
	needRoom
	allMet
)

// demand is what a box asks of a node.
type demand struct {
	provider string
	labels   map[string]string
	// wish is for a source address that is yet to be chosen, and address one that the box has.
	wish    string
	address *events.EgressAddress
	room    load
	// asleep says that the room need not be free now.
	asleep bool
}

func demandOf(spec events.BoxBootRequested) demand {
	return demand{provider: spec.Provider, labels: spec.NodeLabels, wish: spec.EgressIP, room: loadOf(events.Shape{CPUs: spec.CPUs, MemoryMB: spec.MemoryMB})}
}

// unmet returns the first condition that a node fails.
func (d demand) unmet(v *state.View, n node.Node) condition {
	offer, offered := n.Providers[d.provider]
	switch {
	case !offered:
		return needProvider
	case !n.HasLabels(d.labels):
		return needLabels
	case n.Silent() || n.Draining:
		return needAvailable
	case d.address != nil && !node.HasAddress(v, n.Name, *d.address):
		return needPool
	}
	if _, refusal := node.ChooseAddress(v, n.Name, d.wish); refusal != nil {
		if refusal.Code == protocol.CodeEgressPoolUnavailable || refusal.Code == protocol.CodeEgressSlotUnknown {
			return needPool
		}
		return needAddress
	}
	if _, lacks := d.lackOn(v, n.Name, offer); lacks {
		return needRoom
	}
	return allMet
}

func (d demand) lackOn(v *state.View, name string, offer events.Offer) (lack, bool) {
	if d.asleep {
		return lackOf(offer.Capacity, load{}, load{}, d.room)
	}
	return lackOf(offer.Capacity, loadAt(v, name, d.provider), load{}, d.room)
}

// place returns the least loaded node that meets the demand, but for the one named. If there is none, it says what
// stopped those that came closest. A lender is asked only for a provider that no member has.
func (d demand) place(v *state.View, but string) (string, *protocol.Error) {
	var closest node.Node
	var byShare, byCount candidate
	furthest, tried, allBounded := needProvider, 0, true
	for _, name := range node.Names(v) {
		if name == but {
			continue
		}
		n, _ := node.Nodes.Get(v, name)
		reached := d.unmet(v, n)
		if tried++; tried == 1 || reached > furthest {
			closest, furthest = n, reached
		}
		if reached == allMet {
			bounds, used := n.Providers[d.provider].Capacity, loadAt(v, name, d.provider)
			allBounded = allBounded && bounds != events.Capacity{}
			byShare, byCount = byShare.orLighter(candidate{name, used.shareOf(bounds), used}), byCount.orLighter(candidate{name, 0, used})
		}
	}
	if furthest == needProvider && but == "" {
		if lender, lends := node.LenderOf(v, d.provider); lends {
			return lender.Name, d.refusal(v, lender, d.unmet(v, lender))
		} else if host, isDevice := device.Hosting(v, d.provider); isDevice {
			return "", host.NotHosting()
		}
	}
	switch {
	case furthest == allMet && allBounded:
		return byShare.name, nil
	case furthest == allMet:
		return byCount.name, nil
	case tried == 0:
		return "", protocol.Errorf(protocol.CodeNodeNotFound, "add one with `berth node invite`", "there is no other node")
	case tried == 1 && but == "":
		return "", d.refusal(v, closest, furthest)
	}
	return "", d.refusalByAll(v, closest, furthest, but)
}

type candidate struct {
	name  string
	share float64
	used  load
}

// orLighter keeps the first of two that are alike.
func (c candidate) orLighter(other candidate) candidate {
	order := cmp.Or(cmp.Compare(other.share, c.share), cmp.Compare(other.used.Boxes, c.used.Boxes),
		cmp.Compare(other.used.MemoryMB, c.used.MemoryMB), cmp.Compare(other.used.MilliCPUs, c.used.MilliCPUs))
	if c.name == "" || order < 0 {
		return other
	}
	return c
}

// placeOn checks the one node that a box can go to.
func (d demand) placeOn(v *state.View, name string) *protocol.Error {
	n, known := node.Nodes.Get(v, name)
	if host, isDevice := device.Hosting(v, name); isDevice && (!known || n.Removed) {
		return host.NotHosting()
	} else if !known && len(node.Names(v)) == 0 {
		return nil // the only node, which has not said yet what it is like
	} else if !known || n.Removed {
		return node.NotFound(name)
	}
	return d.refusal(v, n, d.unmet(v, n))
}

func (d demand) refusal(v *state.View, n node.Node, failed condition) *protocol.Error {
	var refusal *protocol.Error
	switch {
	case failed == allMet:
		return nil
	case failed == needProvider:
		if _, lends := node.LenderOf(v, d.provider); lends || node.IsDevice(d.provider) {
			return protocol.Errorf(protocol.CodeCannotEnforce, "leave out --node, --tool and mounts of the host, and copy files in with --copy",
				"the box is bound to node %s, and its provider runs on %s", n.Name, node.LenderName(d.provider))
		}
		return protocol.Errorf(protocol.CodeProviderUnknown, remedyNodes, "node %s has no provider %.70q", n.Name, d.provider)
	case failed == needLabels:
		return protocol.Errorf(protocol.CodeNodeNotFound, remedyNodes, "node %s lacks the labels %s", n.Name, labelsText(d.labels))
	case failed == needAvailable && n.Silent():
		return n.Absence("")
	case failed == needAvailable:
		return protocol.Errorf(protocol.CodeNodeInUse, "try again once its files have moved, use another node, or end that with `berth node drain --cancel`",
			"node %s is draining, and takes no new boxes", n.Name)
	case failed == needPool && node.IsLender(n.Name):
		refusal = protocol.Errorf(protocol.CodeCannotEnforce, "leave the source address out, or use the provider local", "a plug-in or a device gives a box no source address")
	case failed == needPool && d.address != nil:
		refusal = protocol.Errorf(protocol.CodeEgressSlotUnknown, "give another node the same slot with --egress-pool, or boot the box anew",
			"the pool has no slot %s with the address %s", d.address.ID, d.address.PublicIP)
	case failed == needPool || failed == needAddress:
		_, refusal = node.ChooseAddress(v, n.Name, d.wish)
	default:
		missing, _ := d.lackOn(v, n.Name, n.Providers[d.provider])
		refusal = rules.ErrorOf(missing.failure(d.provider))
	}
	if len(node.Names(v)) > 1 && !node.IsLender(n.Name) {
		refusal.Message = fmt.Sprintf("on node %s, %s", n.Name, refusal.Message)
	}
	return refusal
}

const remedyNodes = "`berth node ls` says what each node has"

func (d demand) refusalByAll(v *state.View, closest node.Node, failed condition, but string) *protocol.Error {
	refusal, none := d.refusal(v, closest, failed), "no node"
	if but != "" {
		none = "no other node"
	}
	if failed > needProvider {
		none += " with provider " + d.provider
	}
	if failed > needLabels && len(d.labels) > 0 {
		none += " and the labels " + labelsText(d.labels)
	}
	refusal.Message = none + map[condition]string{
		needProvider:  fmt.Sprintf(" has provider %.70q", d.provider),
		needLabels:    " has the labels " + labelsText(d.labels),
		needAvailable: " takes boxes now: " + refusal.Message,
		needPool:      " has the source address: " + refusal.Message,
		needAddress:   " can give the source address: " + refusal.Message,
		needRoom:      " has room: " + refusal.Message,
	}[failed]
	return refusal
}

func labelsText(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return strings.Join(pairs, ",")
}

// placeNew gives a new box a node, unless it has one, on the first of its providers that can take it.
// It returns the way from the first provider to that one.
func placeNew(v *state.View, spec *events.BoxBootRequested) (way []events.Payload, _ error) {
	var first *protocol.Error
	d := demandOf(*spec)
	spec.NodeIsFixed = spec.Node != "" && len(spec.Fallbacks) > 0
	for i := 0; ; i++ {
		name, refusal := spec.Node, (*protocol.Error)(nil)
		if name == "" {
			name, refusal = d.place(v, "")
		} else {
			refusal = d.placeOn(v, name)
		}
		if refusal == nil {
			spec.Node = name
			return way, nil
		}
		if first = cmp.Or(first, refusal); i == len(spec.Fallbacks) {
			return nil, first
		}
		way = append(way, &events.BoxFellBack{From: d.provider, To: spec.Fallbacks[i], Error: *rules.FailureOf(refusal)})
		d.provider = spec.Fallbacks[i]
	}
}

// fallBack returns the way from a provider that refused a box to the next one that can take it, if there is any.
// The box leaves its node only if that cannot, and nothing binds it there.
func fallBack(v *state.View, box Box, refusal *events.Failure) (way []events.Payload, found bool) {
	d := demandOf(box.Spec)
	d.wish = "" // it has its address
	for _, next := range box.Spec.Fallbacks {
		step := &events.BoxFellBack{From: d.provider, To: next, Error: *refusal}
		way, d.provider = append(way, step), next
		unmet := d.placeOn(v, box.Spec.Node)
		if unmet != nil && !box.Spec.NodeIsFixed && box.Spec.EgressIP == "" {
			var other string
			if other, unmet = d.place(v, ""); unmet == nil {
				step.Node = other
			}
		}
		if refusal = rules.FailureOf(unmet); refusal == nil {
			return way, true
		}
	}
	return nil, false
}

func mountsHost(mounts []events.Mount) bool {
	return slices.ContainsFunc(mounts, func(m events.Mount) bool { return m.Host != "" })
}

// askedNode returns the node that the request binds its box to, if any.
func (c Boot) askedNode() string {
	if r := c.Request; r.Node == "" && node.IsDevice(r.Provider) && mountsHost(r.Mounts) {
		return r.Provider // whose paths they are
	}
	if asked := c.Request.Node; asked != protocol.ThisNode && (asked != "" || !mountsHost(c.Request.Mounts)) {
		return asked
	}
	return c.Node
}

// isWhereAsked reports whether a box that is there already meets what a request says of its node.
func (c Boot) isWhereAsked(v *state.View, box Box) bool {
	n, _ := node.Nodes.Get(v, box.Spec.Node)
	return cmp.Or(c.askedNode(), box.Spec.Node) == box.Spec.Node && n.HasLabels(c.Request.NodeLabels)
}
