package box

import (
	"fmt"
	"maps"
	"math"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// load is the room that boxes take. Processors count in thousandths, so that sums are exact.
type load struct {
	Boxes     int64 `json:"boxes"`
	MemoryMB  int64 `json:"memoryMb"`
	MilliCPUs int64 `json:"milliCpus"`
}

var (
	offers = state.NewWorkingSet[map[string]events.Offer]("offer") // by node, and in that by provider
	loads  = state.NewWorkingSet[load]("load")                     // by place
)

func loadOf(shape events.Shape) load {
	return load{1, shape.MemoryMB, int64(math.Round(shape.CPUs * 1000))}
}

func (l load) plus(other load, sign int64) load {
	return load{l.Boxes + sign*other.Boxes, l.MemoryMB + sign*other.MemoryMB, l.MilliCPUs + sign*other.MilliCPUs}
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

func (b Box) place() string { return b.Spec.Node + "/" + b.Spec.Provider }

func moveLoad(tx *state.Tx, before, after *Box) {
	if before.load() == after.load() && before.Spec.Provider == after.Spec.Provider {
		return
	}
	add := func(box *Box, sign int64) {
		if box.load() != (load{}) {
			total, _ := loads.Get(&tx.View, box.place())
			loads.Put(tx, box.place(), total.plus(box.load(), sign))
		}
	}
	add(before, -1)
	add(after, +1)
}

func (b Box) offer(v *state.View) (events.Offer, bool) {
	providers, _ := offers.Get(v, b.Spec.Node)
	offer, described := providers[b.Spec.Provider]
	return offer, described
}

func (b Box) canPause(v *state.View) bool {
	offer, described := b.offer(v)
	return offer.Pause || !described
}

// shortage says what the box's provider lacks for it to have processes and that shape. A box may always shrink.
func (b Box) shortage(v *state.View, shape events.Shape) *events.Failure {
	offer, _ := b.offer(v)
	total, _ := loads.Get(v, b.place())
	has, asked := b.load(), loadOf(shape)
	others := total.plus(has, -1)
	for _, r := range []struct {
		resource, unit           string
		bound                    float64
		has, asked, others, part int64
	}{
		{"boxes", "box", float64(offer.Capacity.Boxes), has.Boxes, asked.Boxes, others.Boxes, 1},
		{"memoryMb", "MiB of memory", float64(offer.Capacity.MemoryMB), has.MemoryMB, asked.MemoryMB, others.MemoryMB, 1},
		{"cpus", "processors", offer.Capacity.CPUs, has.MilliCPUs, asked.MilliCPUs, others.MilliCPUs, 1000},
	} {
		part := float64(r.part)
		available := max(int64(math.Round(r.bound*part))-r.others, 0)
		if r.bound == 0 || r.asked <= max(available, r.has) {
			continue
		}
		shortage := &events.Shortage{Resource: r.resource, Requested: float64(r.asked) / part, Available: float64(available) / part}
		return &events.Failure{
			Code: string(protocol.CodeCapacity), Shortage: shortage,
			Message: fmt.Sprintf("provider %s has no room for %.10g %s: %.10g of its %.10g are free", b.Spec.Provider, shortage.Requested, r.unit, shortage.Available, r.bound),
			Remedy:  "ask for less, or make room with `berth sleep` or `berth rm`",
		}
	}
	return nil
}

func (b Box) shortageToWake(v *state.View) *events.Failure {
	if b.NextShape != nil {
		return b.shortage(v, b.NextShape.Shape)
	}
	return b.shortage(v, b.Shape())
}

// DescribeNode tells the ledger what a node's providers offer.
type DescribeNode struct {
	Node      string
	Providers map[string]events.Offer
}

// Essential implements rules.Essential.
func (DescribeNode) Essential() {}

// Decide implements rules.Command.
func (c DescribeNode) Decide(v *state.View, _ rules.Call) (rules.Decision, error) {
	if known, _ := offers.Get(v, c.Node); maps.Equal(known, c.Providers) {
		return rules.Decision{}, nil
	}
	return rules.Decision{Events: []rules.Draft{{Subject: "node/" + c.Node, Payload: &events.NodeDescribed{Providers: c.Providers}}}}, nil
}
