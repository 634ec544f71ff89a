package box

import (
	"iter"
	"strings"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
)

// smallestCluster is the fewest servers among which the log can be replicated.
const smallestCluster = 3

var (
	liveOn  = state.NewIndex[string]("box-on-node")      // the id of each that has not ended, by node and id
	savedOn = state.NewIndex[string]("snapshot-on-node") // the id of each that is kept, by node, box and oldest first
)

// home returns the node of a box that has not ended.
func (b Box) home() string {
	if b.State.Ended() {
		return ""
	}
	return b.Spec.Node
}

func rehome(tx *state.Tx, before, after *Box) {
	if before.home() == after.home() {
		return
	}
	if before.home() != "" {
		liveOn.Delete(tx, before.home()+"/"+after.ID)
	}
	if after.home() != "" {
		liveOn.Put(tx, after.home()+"/"+after.ID, after.ID)
	}
}

func (s Snapshot) nodeKey() string { return s.Spec.Node + "/" + s.markKey() }

// LiveOn yields a node's boxes that have not ended, by id and from that id on.
func LiveOn(v *state.View, name, from string) iter.Seq[Box] {
	return func(yield func(Box) bool) {
		for _, id := range liveOn.Scan(v, name+"/", from) {
			if box, _ := Boxes.Get(v, id); !yield(box) {
				return
			}
		}
	}
}

// ownersOn yields once each box that lives on a node or has saved files there, the live ones first.
func ownersOn(v *state.View, name string) iter.Seq[Box] {
	return func(yield func(Box) bool) {
		for box := range LiveOn(v, name, "") {
			if !yield(box) {
				return
			}
		}
		last := ""
		for key := range savedOn.Scan(v, name+"/", "") {
			if id, _, _ := strings.Cut(key[len(name)+1:], "/"); id != last {
				box, _ := Boxes.Get(v, id)
				if box.ID, last = id, id; box.home() != name && !yield(box) {
					return
				}
			}
		}
	}
}

func count(rows iter.Seq2[string, string]) (n int) {
	for range rows {
		n++
	}
	return n
}

// cleanupsOn returns the subjects of those that wait for a node.
func cleanupsOn(v *state.View, name string) (subjects []string) {
	for subject, pending := range Cleanups.Scan(v, "", "") {
		if pending.Node == name && pending.Kind != events.LitterUpload {
			subjects = append(subjects, subject)
		}
	}
	return subjects
}

// NodeAsSeen returns a node as callers see it. Only who oversees the fleet learns its address and what stays on it.
func NodeAsSeen(v *state.View, n node.Node, leader string, oversees bool) protocol.Node {
	seen := protocol.Node{
		Name: n.Name, Role: n.Role, Leader: n.Name == leader, State: protocol.NodeReady, SilentSince: n.SilentSince,
		Boxes: count(liveOn.Scan(v, n.Name+"/", "")), Snapshots: count(savedOn.Scan(v, n.Name+"/", "")),
		Providers: map[string]protocol.Room{}, Labels: n.Labels, Version: n.Version, JoinedAt: n.JoinedAt,
	}
	switch {
	case n.Removed:
		seen.State = protocol.NodeRemoved
	case n.Silent():
		seen.State = protocol.NodeSilent
	case n.Draining:
		seen.State = protocol.NodeDraining
	}
	for id, offer := range n.Providers {
		used := loadAt(v, n.Name, id)
		seen.Providers[id] = protocol.Room{Capacity: offer.Capacity, Used: events.Capacity{Boxes: int(used.Boxes), MemoryMB: used.MemoryMB, CPUs: float64(used.MilliCPUs) / 1000}}
	}
	if oversees {
		seen.Address, seen.Drain = n.Address, DrainOf(v, n)
	}
	return seen
}

// RemoveNode takes a node out of its fleet. Review gives up what it still has.
type RemoveNode struct {
	protocol.RemoveNodeRequest
	Leader string
}

// Essential implements rules.Essential.
func (RemoveNode) Essential() {}

// Decide implements rules.Command.
func (c RemoveNode) Decide(v *state.View, _ rules.Call) (decision rules.Decision, _ error) {
	n, known := node.Nodes.Get(v, c.Node)
	switch {
	case !known:
		return decision, node.NotFound(c.Node)
	case n.Removed:
		return decision, nil
	case n.Name == c.Leader:
		return decision, protocol.Errorf(protocol.CodeNodeInUse, "drain it, stop it, and remove it once another server leads", "node %s leads the fleet", n.Name)
	case n.Role == events.NodeServer && len(node.Servers(v)) == smallestCluster:
		return decision, protocol.Errorf(protocol.CodeNodeInUse, "add its replacement first, with `berth node invite --role server`",
			"node %s is one of only %d servers, which the log needs", n.Name, smallestCluster)
	}
	if !c.Force || !n.Silent() {
		if err := checkEmpty(v, n, c.Force); err != nil {
			return decision, err
		}
	}
	return node.About(n.Name, &events.NodeRemoved{}), nil
}

func checkEmpty(v *state.View, n node.Node, forced bool) error {
	remedy := "move them with `berth node drain`"
	if n.Silent() {
		remedy = "bring the node back and drain it, or give them up for good with --force"
	} else if forced {
		remedy += "; --force is only for a silent node"
	}
	if boxes, saved := count(liveOn.Scan(v, n.Name+"/", "")), count(savedOn.Scan(v, n.Name+"/", "")); boxes+saved > 0 {
		return protocol.Errorf(protocol.CodeNodeInUse, remedy, "node %s still has boxes or saved files (boxes: %d; snapshots, marks and restore points: %d)", n.Name, boxes, saved)
	}
	if len(cleanupsOn(v, n.Name))+len(movesWith(v, n.Name)) > 0 {
		return protocol.Errorf(protocol.CodeNodeInUse, "wait for that with `berth node drain`; --force gives up those of a silent node",
			"node %s has files that are being deleted or copied there", n.Name)
	}
	return nil
}
