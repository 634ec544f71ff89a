// Package simulation plays the real sequencer, rules, fold and dispatch against a simulated log, clock, disk, provider
// and users, injects faults, and checks what berth promises.
//
//	outcome, err := simulation.Run(seed, simulation.Options{})
//
// All that happens follows from the seed, so a failure comes back whenever its seed is run.
package simulation

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"time"

	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/all"
	"github.com/berthworks/berth/internal/state"
)

// The error of a run wraps one of these, which names the promise that was broken.
var (
	ErrLostAnswer  = errors.New("something acknowledged is not in the log")
	ErrRepeated    = errors.New("a keyed request did not take effect once, with one answer")
	ErrBrokenChain = errors.New("the log has a gap, or goes back")
	ErrRowsDiffer  = errors.New("live, restarted and rebuilt rows differ")
	ErrStaleRead   = errors.New("a query was answered from old rows")
	ErrRanTwice    = errors.New("a command ran twice")
	ErrStaleResult = errors.New("the result of a superseded attempt counted")
	ErrLeak        = errors.New("a resource was leaked")
	ErrStuck       = errors.New("work did not end once the faults had stopped")
	ErrBox         = errors.New("a box broke its rules")
	ErrHold        = errors.New("a hold does not follow its cause")
	ErrDraft       = errors.New("a draft does not match its model")
	ErrDevice      = errors.New("a device or its command broke its rules")
	ErrWorkflow    = errors.New("a workflow's run broke its rules")
	ErrEngine      = errors.New("the engine failed without a fault")
)

// Options vary a run. The functions wrap a part, so that a test can plant a bug in it.
type Options struct {
	// Trace gets a line for each request, fault and event.
	Trace io.Writer
	// Pebble keeps the rows in the real store, which changes nothing but the time taken.
	Pebble bool

	Log       func(engine.Log) engine.Log
	Store     func(state.Store) state.Store
	Transport func(engine.Transport) engine.Transport
	Rules     func(rules.Sets) rules.Sets
	Command   func(rules.Command) rules.Command
}

func wrapped[T any](wrap func(T) T, part T) T {
	if wrap == nil {
		return part
	}
	return wrap(part)
}

// Outcome is what a run went through.
type Outcome struct {
	Log    [][]byte
	Faults map[Fault]int
	Events map[string]int // by type
	Holds  map[string]int // that were placed, by kind
}

// world is one run. Only Run's goroutine draws from its source of chance.
type world struct {
	Options
	Outcome
	dice
	sets    rules.Sets
	failure error

	tick int
	wall time.Time
	// odds has, for each fault of this run, one in how many chances it takes. It is empty once the faults have stopped.
	odds map[Fault]int

	log      sharedLog
	machines [2]*machine
	leader   *machine
	auditor  *machine // which only ever folds the log from its start
	calls    []*call
	provider provider
	tasks    []string // the claims that the task worker holds
	models   models
}

// Run plays one seed.
func Run(seed uint64, options Options) (_ Outcome, err error) {
	dir, err := os.MkdirTemp("", "berth-simulation-")
	if err != nil {
		return Outcome{}, err
	}
	defer os.RemoveAll(dir)
	w := &world{
		Options: options, Outcome: Outcome{Faults: map[Fault]int{}, Events: map[string]int{}, Holds: map[string]int{}},
		dice: newDice(seed), sets: wrapped(options.Rules, all.Sets()), provider: newProvider(),
	}
	w.wall = time.Date(2030, 1, 1, 23, 59, 0, 0, time.UTC).Add(-pick(w, 0, time.Hour, 12*time.Hour)) // some cross midnight
	w.models = newModels(w)
	for i, slot := range []**machine{&w.machines[0], &w.machines[1], &w.auditor} {
		if *slot, err = w.newMachine(dir, fmt.Sprint("s", i+1)); err != nil {
			return Outcome{}, err
		}
		defer (*slot).discard()
	}
	w.leader = w.machines[0]
	w.play()
	return w.Outcome, w.failure
}

func (w *world) play() {
	defer func() {
		if cause := recover(); cause != nil {
			w.fail(ErrEngine, "panic: %v\n%s", cause, debug.Stack())
		}
	}()
	users := w.setUp()
	w.chooseFaults()
	for ticks := pick(w, 20, 30, 30, 40, 40, 100); w.tick < ticks && w.failure == nil; {
		w.strike()
		for range w.IntN(4) {
			pick(w, users...)()
		}
		w.turn()
		w.wall = w.wall.Add(pick(w, 0, time.Millisecond, 200*time.Millisecond, time.Second, 4*time.Second))
	}
	w.windDown()
}

// turn lets each part of the world go one step further.
func (w *world) turn() {
	w.tick++
	w.log.landLate(w)
	for _, m := range w.machines {
		m.tend()
	}
	w.sendCalls()
	for _, i := range w.Perm(len(w.machines)) {
		if s := w.machines[i].server; s != nil {
			s.serve()
		}
	}
}

// fail keeps the first broken promise, since the rest may only follow from it.
func (w *world) fail(promise error, format string, args ...any) {
	if w.failure == nil {
		w.failure = fmt.Errorf("%w: at tick %d, %s", promise, w.tick, fmt.Sprintf(format, args...))
		w.trace("FAILED: %v", w.failure)
		w.Trace = nil
	}
}

func (w *world) trace(format string, args ...any) {
	if w.Trace != nil {
		fmt.Fprintf(w.Trace, "%4d %s %.400s\n", w.tick, w.wall.Format("01-02 15:04:05.000"), fmt.Sprintf(format, args...))
	}
}

// dice is a run's chance.
type dice struct {
	*rand.Rand
	entropy io.Reader // for the engine's ids
	serial  int
}

func newDice(seed uint64) dice {
	var key [32]byte
	binary.BigEndian.PutUint64(key[:], seed)
	return dice{Rand: rand.New(rand.NewPCG(seed, 0)), entropy: rand.NewChaCha8(key)}
}

func (d *dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d *dice) newID(kind string) string {
	d.serial++
	return fmt.Sprintf("%s%05d", kind, d.serial)
}

func pick[T any](w *world, from ...T) T { return from[w.IntN(len(from))] }

// recent picks one of the last few ids, or else one that names nothing.
func recent(w *world, ids []string) string {
	if len(ids) == 0 {
		return "none"
	}
	return pick(w, ids[max(len(ids)-3, 0):]...)
}
