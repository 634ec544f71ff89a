package box

import (
	"fmt"
	"math"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
)

// load is the room that boxes take. Processors count in thousandths, so that sums are exact.
type load struct {
	Boxes     int64 `json:"boxes"`
	MemoryMB  int64 `json:"memoryMb"`
	MilliCPUs int64 `json:"milliCpus"`
}

var loads = state.NewWorkingSet[load]("load") // by node and provider

func loadAt(v *state.View, node, provider string) load {
	total, _ := loads.Get(v, node+"/"+provider)
	return total
}

func loadOf(shape events.Shape) load {
	return load{1, shape.MemoryMB, int64(math.Round(shape.CPUs * 1000))}
}

func (l load) plus(other load, sign int64) load {
	return load{l.Boxes + sign*other.Boxes, l.MemoryMB + sign*other.MemoryMB, l.MilliCPUs + sign*other.MilliCPUs}
}

// shareOf returns how full the fullest of those bounds is.
func (l load) shareOf(bounds events.Capacity) (share float64) {
	for _, r := range [][2]float64{{float64(l.Boxes), float64(bounds.Boxes)}, {float64(l.MemoryMB), float64(bounds.MemoryMB)}, {float64(l.MilliCPUs), bounds.CPUs * 1000}} {
		if r[1] > 0 {
			share = max(share, r[0]/r[1])
		}
	}
	return share
}

// load returns the room that the box takes: none without processes of ours, and while it changes shape enough for either.
func (b Box) load() load {
	if b.ID == "" || b.State.Ended() || b.Disowned || b.State == protocol.BoxAsleep && b.Step == 0 {
		return load{}
	}
	shape := b.Shape()
	if b.Growing != nil {
		shape = events.Shape{CPUs: max(shape.CPUs, b.Growing.CPUs), MemoryMB: max(shape.MemoryMB, b.Growing.MemoryMB)}
	}
	return loadOf(shape)
}

func addLoad(tx *state.Tx, node, provider string, l load, sign int64) {
	if l != (load{}) {
		loads.Put(tx, node+"/"+provider, loadAt(&tx.View, node, provider).plus(l, sign))
	}
}

func moveLoad(tx *state.Tx, before, after *Box) {
	if before.load() != after.load() || before.Spec.Provider != after.Spec.Provider || before.Spec.Node != after.Spec.Node {
		addLoad(tx, before.Spec.Node, before.Spec.Provider, before.load(), -1)
		addLoad(tx, after.Spec.Node, after.Spec.Provider, after.load(), +1)
	}
	from, booked := before.booking()
	to, needed := after.booking()
	addLoad(tx, from, before.Spec.Provider, booked, -1)
	addLoad(tx, to, after.Spec.Provider, needed, +1)
}

func (b Box) node(v *state.View) node.Node {
	n, _ := node.Nodes.Get(v, b.Spec.Node)
	return n
}

func (b Box) offer(v *state.View) (events.Offer, bool) {
	offer, described := b.node(v).Providers[b.Spec.Provider]
	return offer, described
}

func (b Box) canPause(v *state.View) bool {
	offer, described := b.offer(v)
	return offer.Pause || !described
}

// shortage says what the box's provider lacks for it to have processes and that shape. A box may always shrink.
func (b Box) shortage(v *state.View, shape events.Shape) *events.Failure {
	offer, _ := b.offer(v)
	others := loadAt(v, b.Spec.Node, b.Spec.Provider).plus(b.load(), -1)
	if missing, lacks := lackOf(offer.Capacity, others, b.load(), loadOf(shape)); lacks {
		return missing.failure(b.Spec.Provider)
	}
	return nil
}

// lack is a resource of which too little is free.
type lack struct {
	events.Shortage
	unit  string
	bound float64
}

func lackOf(bounds events.Capacity, others, has, asked load) (lack, bool) {
	for _, r := range []struct {
		resource, unit           string
		bound                    float64
		has, asked, others, part int64
	}{
		{"boxes", "box", float64(bounds.Boxes), has.Boxes, asked.Boxes, others.Boxes, 1},
		{"memoryMb", "MiB of memory", float64(bounds.MemoryMB), has.MemoryMB, asked.MemoryMB, others.MemoryMB, 1},
		{"cpus", "processors", bounds.CPUs, has.MilliCPUs, asked.MilliCPUs, others.MilliCPUs, 1000},
	} {
		part := float64(r.part)
		available := max(int64(math.Round(r.bound*part))-r.others, 0)
		if r.bound != 0 && r.asked > max(available, r.has) {
			return lack{events.Shortage{Resource: r.resource, Requested: float64(r.asked) / part, Available: float64(available) / part}, r.unit, r.bound}, true
		}
	}
	return lack{}, false
}

func (l lack) failure(provider string) *events.Failure {
	return &events.Failure{
		Code: string(protocol.CodeCapacity), Shortage: &l.Shortage,
		Message: fmt.Sprintf("provider %s has no room for %.10g %s: %.10g of its %.10g are free", provider, l.Requested, l.unit, l.Available, l.bound),
		Remedy:  "ask for less, or make room with `berth sleep` or `berth rm`",
	}
}

func (b Box) shortageToWake(v *state.View) *events.Failure { return b.shortage(v, b.shapeOnWaking()) }
