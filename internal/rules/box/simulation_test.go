package box_test

import (
	"fmt"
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

// world plays users, workers and a provider at random. Its workers are slow, fail, and act after they were superseded.
type world struct {
	*testrig.Rig
	random *rand.Rand
	serial int
	claims []rules.Claim

	boots map[string]string // of each box that the provider has; empty while it is asleep
	ranIn map[string]string // the boot in which each command was started
	execs []string
}

func pick[T any](w *world, from ...T) T { return from[w.random.IntN(len(from))] }

func (w *world) newID() string {
	w.serial++
	return fmt.Sprintf("x%04d", w.serial)
}

func (w *world) user() {
	name, holder, flag := pick(w, "a", "b"), pick(w, "h1", "h2"), pick(w, true, false)
	id := w.newID()
	command := pick[rules.Command](w,
		boot(id, protocol.BootRequest{Name: name, Holder: pick(w, "", holder), Reuse: flag, TTLMs: pick[int64](w, 0, 60_000)}),
		box.Attach{Box: name, Holder: holder, LeaseMs: 10_000},
		box.Detach{Box: name, Holder: holder, Remove: w.random.IntN(4) == 0},
		box.Detach{Box: name, Holder: holder},
		box.StartExec{ID: id, Box: name, Request: events.ExecRequested{Holder: pick(w, "", holder), LeaseMs: pick[int64](w, 0, 5000)}},
		box.StartExec{ID: id, Box: name, Request: events.ExecRequested{Holder: pick(w, "", "", holder), Detach: true}},
		box.CancelExec{Exec: pick(w, append(w.execs, id)...), Abandon: flag},
		box.StartTransfer{ID: id, Box: name},
		box.Power{Box: name, To: events.PowerRunning},
		pick[rules.Command](w, box.Remove{Box: name, Force: flag}, box.Heartbeat{Box: name, Holder: holder}),
	)
	_, err := w.Do(command)
	if err != nil && protocol.CodeOf(err) == "" {
		w.T.Fatalf("%+v: %v", command, err)
	}
	if _, isExec := command.(box.StartExec); isExec && err == nil {
		w.execs = append(w.execs, id)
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
	id := claim.Action.Box
	current, exists := w.boots[id]
	switch kind := claim.Action.Kind; {
	case kind == box.ActionRemove:
		delete(w.boots, id)
		return &events.BoxRemoved{}
	case kind == box.ActionCancel:
		return nil
	case kind != box.ActionBoot && !exists:
		return &events.BoxGone{}
	case kind == box.ActionBoot || kind == box.ActionResume:
		if current == "" {
			w.boots[id] = w.newID()
		}
		if kind == box.ActionBoot {
			return &events.BoxBooted{Boot: w.boots[id]}
		}
		return &events.BoxResumed{Boot: w.boots[id]}
	case kind == box.ActionExec && current == claim.Action.Fence:
		exec := claim.Brief.(box.Job).Exec.ID
		if earlier, ran := w.ranIn[exec]; ran && earlier != current {
			w.T.Fatalf("exec %s ran in boots %s and %s", exec, earlier, current)
		}
		w.ranIn[exec] = current
		return exited
	case kind == box.ActionExec && claim.Action.Attempt == 1:
		return &events.ExecDeferred{}
	case kind == box.ActionExec || current == "":
		return &events.BoxObserved{State: "asleep"}
	}
	return &events.BoxPaused{}
}

func (w *world) mishap() {
	switch w.random.IntN(4) {
	case 0:
		w.Restart()
		w.claims = nil
	case 1:
		for id := range w.boots {
			w.boots[id] = ""
		}
	default:
		w.Pass(pick(w, time.Second, 6*time.Second, 31*time.Second))
	}
}

func (w *world) checkLedger(v *state.View) {
	steps := map[string]int{}
	for _, action := range rules.Actions.Scan(v, "", "") {
		if action.Kind != box.ActionExec && action.Kind != box.ActionCancel {
			steps[action.Box]++
		}
	}
	named := map[string]bool{}
	for id, row := range box.Boxes.Scan(v, "", "") {
		if steps[id] != min(int(row.Step), 1) {
			w.T.Fatalf("%d lifecycle actions are pending for %+v", steps[id], row)
		}
		if row.Leaving() && (row.Busy() || len(row.Attachments) > 0) {
			w.T.Fatalf("a box that is leaving is still in use: %+v", row)
		}
		if !row.Leaving() {
			want.Equal(w.T, named[row.Spec.Name], false)
			named[row.Spec.Name] = true
		}
	}
}

func (w *world) drain() {
	for range 4 {
		for w.work(false) {
			w.Read(w.checkLedger)
		}
		w.Pass(45 * time.Second)
	}
}

func TestNoHistoryLeaksABoxOrRunsACommandTwice(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprintf("seed=%d", seed), func(t *testing.T) {
			w := &world{Rig: testrig.New(t), random: rand.New(rand.NewPCG(seed, 0)), boots: map[string]string{}, ranIn: map[string]string{}}
			for range 300 {
				switch roll := w.random.IntN(20); {
				case roll < 9:
					w.user()
				case roll < 19:
					w.work(true)
				default:
					w.mishap()
				}
				w.Read(w.checkLedger)
			}
			w.drain()
			w.Read(func(v *state.View) {
				for _, id := range w.execs {
					if exec, _ := box.Execs.Get(v, id); exec.Result == nil {
						t.Fatalf("a command never ended: %+v", exec)
					}
				}
			})
			w.Clock.Advance(25 * time.Hour)
			w.Settle()
			w.drain()
			want.Equal(t, w.boots, map[string]string{})
			w.Read(func(v *state.View) {
				for key := range rules.Timers.Scan(v, "", "") {
					t.Errorf("timer %s is left", key)
				}
				for _, id := range box.Live.Scan(v, "", "") {
					t.Errorf("box %s is left", id)
				}
			})
			if len(w.ranIn) == 0 {
				t.Error("no command ran, so this history proves little")
			}
			w.WantEqualReplay()
		})
	}
}
