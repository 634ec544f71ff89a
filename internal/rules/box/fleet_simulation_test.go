package box_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

var threeNodes = []string{"n1", "n2", "n3"}

// fleetWorld plays drains and silences at random. A box's files are the number of commands that have run in it.
type fleetWorld struct {
	*world
	disks map[string]int // by copyKey or savedKey
	work  map[string]int // what each box's files must be
}

func copyKey(node, id string, life int) string { return fmt.Sprint(node, " box ", id, " ", life) }

func savedKey(node, name string) string { return node + " saved " + name }

func (w *fleetWorld) user() {
	name, id, n := pick(w.world, "a", "b", "c"), w.newID(), pick(w.world, threeNodes...)
	command := pick[rules.Command](w.world,
		boot(id, protocol.BootRequest{Name: name, MemoryMB: 64, From: pick(w.world, "", "", "s")}),
		box.StartExec{ID: id, Box: name}, box.StartExec{ID: id, Box: name},
		box.Power{Box: name, To: pick(w.world, events.PowerRunning, events.PowerPaused, events.PowerAsleep, events.PowerRestarted)},
		box.TakeSnapshot{ID: id, Request: protocol.SnapshotRequest{Box: name, Name: pick(w.world, "", "s")}},
		pick[rules.Command](w.world, box.DropSnapshot{Snapshot: "s"}, box.Remove{Box: name}, box.Undelete{Box: name}, box.Undelete{Box: name}),
		node.Drain{Node: n, Cancel: w.random.IntN(3) > 0},
		pick[rules.Command](w.world, node.Miss{Node: n}, w.describe(n), w.describe(n), w.describe(n), w.describe(n)),
		box.Review{Node: n},
	)
	if _, err := w.Do(command); err != nil && (protocol.CodeOf(err) == "" || protocol.CodeOf(err) == protocol.CodeInternal) {
		w.T.Fatalf("%+v: %v", command, err)
	}
}

func (w *fleetWorld) describe(name string) node.Describe {
	return describe(name, events.Capacity{MemoryMB: memoryBound})
}

// step ends one attempt. One that was superseded is still reported, but only a move or a boot still acts.
func (w *fleetWorld) step(faults bool) bool {
	if w.claims = append(w.claims, w.Workers.TakeAll()...); len(w.claims) == 0 {
		return false
	}
	i := w.random.IntN(len(w.claims))
	claim, outcome := w.claims[i], pick(w.world, fault, fault, refusal)
	w.claims = slices.Delete(w.claims, i, i+1)
	if late := w.Workers.Revoked(claim); !late || claim.Action.Kind == box.ActionMove || claim.Action.Kind == box.ActionBoot {
		if result := w.act(claim, late); !faults || w.random.IntN(8) > 0 {
			outcome = rules.Outcome{Result: result}
		}
	}
	w.Report(claim, outcome)
	return true
}

func (w *fleetWorld) copy(from, to string, late bool) {
	files, exists := w.disks[from]
	if !exists && !late {
		w.T.Fatalf("%s is needed, and has been deleted", from)
	} else if _, there := w.disks[to]; exists && !there {
		w.disks[to] = files
	}
}

func (w *fleetWorld) act(claim rules.Claim, late bool) events.Payload {
	job, on := claim.Brief.(box.Job), claim.Action.Node
	row := job.Box
	own := copyKey(on, row.ID, row.Life)
	switch claim.Action.Kind {
	case box.ActionCleanup:
		delete(w.disks, map[bool]string{true: copyKey(on, job.Cleanup.ID, job.Cleanup.Life), false: savedKey(on, job.Cleanup.ID)}[job.Cleanup.Kind == events.LitterBox])
	case box.ActionBoot:
		if job.Snapshot != nil {
			w.copy(savedKey(on, job.Snapshot.ID), own, late)
		} else {
			w.disks[own] += 0
		}
		if !late && row.Life == 0 {
			w.work[row.ID] = w.disks[own]
		}
		return &events.BoxBooted{Boot: w.newID()}
	case box.ActionExec:
		w.disks[own]++
		w.work[row.ID]++
		return exited
	case box.ActionSnapshot:
		w.copy(own, savedKey(on, job.Snapshot.ID), false)
		return &events.SnapshotSaved{}
	case box.ActionMove:
		parcel := job.Move.Parcel()
		w.copy(own, savedKey(on, parcel), late)
		w.copy(savedKey(on, parcel), savedKey(job.Move.To, parcel), late)
		w.copy(savedKey(job.Move.To, parcel), copyKey(job.Move.To, row.ID, job.Move.Life), late)
		return moved(claim)
	case box.ActionCarry:
		for _, saved := range job.Saved {
			w.copy(savedKey(on, saved.ID), savedKey(job.Move.To, saved.ID), false)
		}
	case box.ActionRemove:
		removed := &events.BoxRemoved{}
		if row.KeepsWork() {
			removed.RestorePoint = row.RestorePointName()
			w.copy(own, savedKey(on, removed.RestorePoint), true)
		}
		delete(w.disks, own)
		return removed
	}
	return map[string]events.Payload{
		box.ActionSleep: &events.BoxSlept{}, box.ActionPause: &events.BoxPaused{}, box.ActionResume: &events.BoxResumed{Boot: w.newID()},
	}[claim.Action.Kind]
}

// held checks that all which the ledger holds is on its node and up to date, and returns the keys of that.
func (w *fleetWorld) held() (keys []string) {
	w.Read(func(v *state.View) {
		for _, name := range threeNodes {
			n, _ := node.Nodes.Get(v, name)
			if used := box.NodeAsSeen(v, n, "", false).Providers["local"].Used.MemoryMB; used < 0 {
				w.T.Fatalf("node %s has %d MiB in use", name, used)
			}
			for row := range box.LiveOn(v, name, "") {
				if key := copyKey(name, row.ID, row.Life); row.Boot != "" && !row.Leaving() {
					if files, exists := w.disks[key]; !exists || files != w.work[row.ID] {
						w.T.Fatalf("%s has %d of %d commands' work (there: %v)", key, files, w.work[row.ID], exists)
					}
					keys = append(keys, key)
				}
			}
		}
		for _, id := range box.Kept.Scan(v, "", "") {
			s, _ := box.Snapshots.Get(v, id)
			if _, exists := w.disks[savedKey(s.Spec.Node, id)]; !exists {
				w.T.Fatalf("%s is not on node %s", id, s.Spec.Node)
			}
			keys = append(keys, savedKey(s.Spec.Node, id))
		}
	})
	return slices.Sorted(slices.Values(keys))
}

func (w *fleetWorld) finishWork() {
	for range 3 {
		for w.step(false) {
			w.held()
		}
		w.Clock.Advance(time.Minute)
		for _, name := range threeNodes {
			scene{w.Rig}.review(name)
		}
	}
}

func TestNoHistoryOfDrainsLosesWorkOrLeavesACopy(t *testing.T) {
	moves := 0
	for seed := range *histories / 2 {
		t.Run(fmt.Sprintf("seed=%d", seed), func(t *testing.T) {
			w := &fleetWorld{world: &world{Rig: testrig.New(t), random: rand.New(rand.NewPCG(seed, 1))}, disks: map[string]int{}, work: map[string]int{}}
			for _, name := range threeNodes {
				w.Must(w.describe(name))
			}
			for range 400 {
				switch roll := w.random.IntN(100); {
				case roll < 40:
					w.user()
				case roll < 92:
					w.step(true)
				case roll < 99:
					w.Pass(time.Second)
				default:
					w.Restart()
				}
				w.held()
			}
			for _, name := range threeNodes {
				w.Must(describe(name, events.Capacity{}))
				w.Must(node.Drain{Node: name, Cancel: name == "n1"})
			}
			w.finishWork()
			w.Must(node.Drain{Node: "n2"})
			w.Must(node.Drain{Node: "n3"})
			w.finishWork()
			want.Equal(t, slices.Sorted(maps.Keys(w.disks)), w.held())
			for _, name := range threeNodes[1:] {
				left := scene{w.Rig}.node(name)
				want.Equal(t, []any{*left.Drain, left.Boxes, left.Snapshots, left.Providers["local"].Used}, []any{protocol.Drain{}, 0, 0, events.Capacity{}})
			}
			w.WantEqualReplay()
			moves += len(w.Events(engine.Filter{Type: "box.moved"}))
		})
	}
	if moves == 0 {
		t.Error("no box moved, so these histories prove little")
	}
}
