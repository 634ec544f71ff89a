package box_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

var histories = flag.Uint64("histories", 12, "how many seeds to play")

const memoryBound = 128

// world plays users, workers and a provider at random. Its workers are slow, fail, and act after they were superseded.
type world struct {
	*testrig.Rig
	random *rand.Rand
	serial int
	claims []rules.Claim

	boots   map[string]string // by box and life, of each that the provider has; empty while it is asleep
	changed map[string]bool   // likewise, whether a command has run
	files   map[string]bool   // the uploads, snapshots and restore points that exist
	ranIn   map[string]string // the boot in which each command was started
	execs   []string
	ids     []string // the latest that were given to anything
}

func pick[T any](w *world, from ...T) T { return from[w.random.IntN(len(from))] }

func (w *world) newID() string {
	w.serial++
	return fmt.Sprintf("x%04d", w.serial)
}

func (w *world) user() {
	name, holder, flag, id := pick(w, "a", "b", "c"), pick(w, "h1", "h2"), pick(w, true, false), w.newID()
	request := protocol.BootRequest{
		Name: name, Holder: pick(w, "", holder), HolderExtends: flag, Reuse: flag, TTLMs: pick[int64](w, 0, 60_000), MemoryMB: pick[int64](w, 0, 64),
		IdleMs: pick(w, nil, new(int64(5000))), DestroyOn: pick(w, "", "", "manual"),
	}
	switch w.random.IntN(4) {
	case 0:
		request.From = "s"
	case 1:
		request.Upload = pick(w, w.ids...)
	}
	command := pick[rules.Command](w,
		boot(id, request), boot(id, request),
		box.Attach{Box: name, Holder: holder, LeaseMs: 10_000},
		box.Detach{Box: name, Holder: holder, Remove: w.random.IntN(4) == 0},
		box.StartExec{ID: id, Box: name, Request: events.ExecRequested{Holder: pick(w, "", holder), LeaseMs: pick[int64](w, 0, 5000), Detach: flag}},
		box.StartExec{ID: id, Box: name},
		box.Power{Box: name, To: pick(w, events.PowerRunning, events.PowerPaused, events.PowerAsleep, events.PowerRestarted)},
		box.Undelete{Box: name},
		box.Why{Box: name},
		pick[rules.Command](w, box.CancelExec{Exec: pick(w, append(w.execs, id)...), Abandon: flag}, box.StartTransfer{ID: id, Box: name}),
		pick[rules.Command](w, box.Remove{Box: name, Force: flag, Purge: w.random.IntN(4) == 0}, box.Publish{Type: "manual", Box: name}),
		pick[rules.Command](w, box.Reshape{Box: name, MemoryMB: pick[int64](w, 32, 96), NextRestart: flag}, box.Extend{Box: name, ByMs: 5000}),
		pick[rules.Command](w, box.TakeSnapshot{ID: id, Request: protocol.SnapshotRequest{Box: name, Name: pick(w, "", "s")}}, box.StartUpload{ID: id, Node: testrig.Node}),
		pick[rules.Command](w, box.DropSnapshot{Snapshot: "s"}, box.Reclaim{Node: testrig.Node}, box.Fork{ID: id, Name: name, Snapshot: pick(w, w.ids...)}),
	)
	_, err := w.Do(command)
	if err != nil && protocol.CodeOf(err) == "" {
		w.T.Fatalf("%+v: %v", command, err)
	} else if err != nil {
		return
	}
	switch command.(type) {
	case box.StartExec:
		w.execs = append(w.execs, id)
	case box.StartUpload:
		w.files[id], w.ids = true, []string{w.ids[1], id}
	case box.TakeSnapshot:
		w.ids = []string{w.ids[1], id}
	}
}

// work ends one attempt, and reports whether there was any.
func (w *world) work(faults bool) bool {
	if w.claims = append(w.claims, w.Workers.TakeAll()...); len(w.claims) == 0 {
		return false
	}
	i := w.random.IntN(len(w.claims))
	claim := w.claims[i]
	w.claims = slices.Delete(w.claims, i, i+1)
	outcome := pick(w, fault, fault, refusal)
	if !faults || w.random.IntN(8) > 0 {
		outcome = rules.Outcome{Result: w.perform(claim)}
	}
	if faults && w.random.IntN(10) == 0 {
		outcome = fault // although it was done
	}
	w.Report(claim, outcome)
	return true
}

func (w *world) perform(claim rules.Claim) events.Payload {
	job := claim.Brief.(box.Job)
	id := job.Box.RestorePointName()
	current, exists := w.boots[id]
	switch kind := claim.Action.Kind; {
	case kind == box.ActionCleanup && job.Cleanup.Kind == events.LitterBox:
		delete(w.boots, fmt.Sprintf("%s-%d", job.Cleanup.ID, job.Cleanup.Life))
		return nil
	case kind == box.ActionCleanup:
		delete(w.files, job.Cleanup.ID)
		return nil
	case kind == box.ActionRemove:
		return w.remove(job.Box)
	case kind == box.ActionCancel:
		return nil
	case kind != box.ActionBoot && !exists:
		return &events.BoxGone{}
	case kind == box.ActionBoot || kind == box.ActionResume:
		return w.boot(claim, job)
	case kind == box.ActionSnapshot:
		w.files[job.Snapshot.ID] = true
		return &events.SnapshotSaved{}
	case kind == box.ActionSleep:
		w.boots[id] = ""
		return &events.BoxSlept{}
	case kind == box.ActionExec && current == claim.Action.Fence:
		if earlier, ran := w.ranIn[job.Exec.ID]; ran && earlier != current {
			w.T.Fatalf("exec %s ran in boots %s and %s", job.Exec.ID, earlier, current)
		}
		w.ranIn[job.Exec.ID], w.changed[id] = current, true
		return exited
	case kind == box.ActionExec && claim.Action.Attempt == 1:
		return &events.ExecDeferred{}
	case kind == box.ActionExec || current == "":
		return &events.BoxObserved{State: "asleep"}
	case kind == box.ActionShape:
		return &events.BoxShaped{Shape: *job.Box.Growing}
	}
	return &events.BoxPaused{}
}

func (w *world) boot(claim rules.Claim, job box.Job) events.Payload {
	id := job.Box.RestorePointName()
	if w.boots[id] == "" {
		w.boots[id] = w.newID()
	}
	if claim.Action.Kind == box.ActionResume {
		return &events.BoxResumed{Boot: w.boots[id]}
	}
	if from := job.Snapshot; from != nil && !w.Workers.Revoked(claim) {
		want.Equal(w.T, w.files[from.ID], true)
		w.changed[id] = from.RestorePoint
	}
	return &events.BoxBooted{Boot: w.boots[id]}
}

func (w *world) remove(row box.Box) events.Payload {
	id := row.RestorePointName()
	_, exists := w.boots[id]
	delete(w.boots, id)
	switch {
	case !row.KeepsWork():
		delete(w.files, id)
	case exists && w.changed[id] && w.stillKeeps(row):
		w.files[id] = true
	}
	if w.files[id] {
		return &events.BoxRemoved{RestorePoint: id}
	}
	return &events.BoxRemoved{}
}

// stillKeeps stands for the provider's lock, which lets a purge come after an attempt that it has superseded.
func (w *world) stillKeeps(row box.Box) (keeps bool) {
	w.Read(func(v *state.View) {
		now, _ := box.Boxes.Get(v, row.ID)
		keeps = now.Life == row.Life && now.State == protocol.BoxRemoving
	})
	return keeps
}

func (w *world) mishap() {
	switch w.random.IntN(6) {
	case 0:
		w.Restart()
		w.claims = nil
	case 1:
		for id := range w.boots {
			w.boots[id] = ""
		}
	case 2:
		w.Clock.Advance(pick(w, -10*time.Second, time.Minute, 2*time.Hour))
	default:
		w.Pass(pick(w, time.Second, 6*time.Second, 31*time.Second))
	}
}

func (w *world) checkLedger(v *state.View) {
	steps := map[string]int{}
	for _, action := range rules.Actions.Scan(v, "", "") {
		if action.Subject == box.Subject(action.Box) {
			steps[action.Box]++
		}
	}
	named, memory := map[string]bool{}, int64(0)
	for id, row := range box.Boxes.Scan(v, "", "") {
		if steps[id] != min(int(row.Step), 1) {
			w.T.Fatalf("%d lifecycle actions are pending for %+v", steps[id], row)
		}
		if row.Leaving() && (row.Busy() || len(row.Attachments) > 0) {
			w.T.Fatalf("a box that is leaving is still in use: %+v", row)
		}
		if row.Leaving() {
			continue
		}
		want.Equal(w.T, named[row.Spec.Name], false)
		if named[row.Spec.Name] = true; row.State != protocol.BoxAsleep {
			memory += row.Spec.MemoryMB
		}
		if row.Spec.Upload != "" && !w.files[row.Spec.Upload] {
			w.T.Fatalf("the start of a live box has been deleted: %+v", row)
		}
	}
	if memory > memoryBound {
		w.T.Fatalf("boxes have %d MiB", memory)
	}
	for _, id := range box.Kept.Scan(v, "", "") {
		want.Equal(w.T, w.files[id], true)
	}
}

func (w *world) drain() {
	for range 4 {
		for w.work(false) {
			w.Read(w.checkLedger)
		}
		w.Pass(90 * time.Second)
	}
}

// wantNothingLeft lets every lifetime end, and gives up what is kept for good.
func (w *world) wantNothingLeft() {
	for range 3 {
		_, _ = w.Do(box.DropSnapshot{Snapshot: "s"})
		for _, name := range []string{"a", "b", "c"} {
			for _, holder := range []string{"h1", "h2"} {
				_, _ = w.Do(box.Detach{Box: name, Holder: holder})
			}
		}
		w.Clock.Advance(31 * 24 * time.Hour)
		w.Settle()
		w.drain()
	}
	want.Equal(w.T, slices.Concat(slices.Sorted(maps.Keys(w.boots)), slices.Sorted(maps.Keys(w.files))), nil)
	w.Read(func(v *state.View) {
		for key := range rules.Timers.Scan(v, "", "") {
			w.T.Errorf("timer %s is left", key)
		}
		for _, id := range box.Live.Scan(v, "", "") {
			w.T.Errorf("box %s is left", id)
		}
		for _, id := range w.execs {
			if exec, _ := box.Execs.Get(v, id); exec.Result == nil {
				w.T.Errorf("a command never ended: %+v", exec)
			}
		}
	})
	w.Must(boot("last", protocol.BootRequest{MemoryMB: memoryBound}))
}

func TestNoHistoryLeaksAnythingOrRunsACommandTwice(t *testing.T) {
	ran := 0
	for seed := range *histories {
		t.Run(fmt.Sprintf("seed=%d", seed), func(t *testing.T) {
			w := &world{
				Rig: testrig.New(t), random: rand.New(rand.NewPCG(seed, 0)), ids: []string{"none", "none"},
				boots: map[string]string{}, changed: map[string]bool{}, files: map[string]bool{}, ranIn: map[string]string{},
			}
			w.Must(describe(testrig.Node, events.Capacity{MemoryMB: memoryBound}))
			for range 400 {
				switch roll := w.random.IntN(30); {
				case roll < 15:
					w.user()
				case roll < 29:
					w.work(true)
				default:
					w.mishap()
				}
				w.Read(w.checkLedger)
			}
			w.drain()
			w.wantNothingLeft()
			w.WantEqualReplay()
			ran += len(w.ranIn)
		})
	}
	if ran == 0 {
		t.Error("no command ran, so these histories prove little")
	}
}
