package simulation_test

import (
	"flag"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/berthworks/berth/internal/simulation"
	"github.com/berthworks/berth/internal/want"
)

var (
	seeds = flag.Uint64("seeds", 200, "how many seeds to run")
	from  = flag.Uint64("from", 0, "the first of them")
	seed  = flag.Int64("seed", -1, "run only this one, and print its trace")
)

const (
	// onPebble is one in how many seeds keep their rows in Pebble.
	onPebble    = 100
	maxFailures = 10
)

func optionsOf(seed uint64) simulation.Options { return simulation.Options{Pebble: seed%onPebble == 0} }

// reached is what the seeds must get to between them, or their passing would prove little.
const reached = `log.epoch_started action.failed box.attached box.boot_failed box.cleanup_requested box.closed box.extended box.gone
	box.observed box.paused box.removed box.resumed box.shaped box.slept box.undelete_requested cleanup.done exec.cancel_requested
	exec.deferred exec.finished snapshot.saved snapshot.failed transfer.finished draft.written draft.cleared conversation.sent
	device.enrolled device.revoked device.command_finished pairing.started pairing.released pairing.halted pairing.ended
	run.box_added run.retried run.signalled run.step_fanned_out run.step_launched run.step_released run.stop_requested run.finished
	workflow.fired owner gone container-missing container-trashed swap unreachable low-disk transfer`

func TestMain(m *testing.M) {
	debug.SetGCPercent(1000) // a run's heap is tiny, and collecting it would take a fifth of the time
	m.Run()
}

func TestSeeds(t *testing.T) {
	if *seed >= 0 {
		options := optionsOf(uint64(*seed))
		options.Trace = os.Stdout
		_, err := simulation.Run(uint64(*seed), options)
		want.NoError(t, err)
		return
	}
	var next, failures atomic.Uint64
	var mu sync.Mutex
	var group sync.WaitGroup
	faults, events, holds, commits := map[simulation.Fault]int{}, map[string]int{}, map[string]int{}, 0
	for range runtime.GOMAXPROCS(0) {
		group.Go(func() {
			for n := next.Add(1); n <= *seeds && failures.Load() < maxFailures; n = next.Add(1) {
				seed := *from + n - 1
				outcome, err := simulation.Run(seed, optionsOf(seed))
				if err != nil {
					failures.Add(1)
					t.Errorf("%v\nsee it again with: make simulate SEED=%d", err, seed)
				}
				mu.Lock()
				commits += len(outcome.Log)
				add(faults, outcome.Faults)
				add(events, outcome.Events)
				add(holds, outcome.Holds)
				mu.Unlock()
				if n%10_000 == 0 {
					t.Logf("%d seeds", n)
				}
			}
		})
	}
	group.Wait()
	if t.Failed() {
		return
	}
	t.Logf("%d seeds passed, with %d commits, %d events of %d types, and %d faults", *seeds, commits, sum(events), len(events), sum(faults))
	if *seeds < 200 {
		return // too few to reach everything
	}
	for _, fault := range simulation.Faults() {
		if faults[fault] == 0 {
			t.Errorf("no seed had the fault %q", fault)
		}
	}
	for _, event := range strings.Fields(reached) {
		if events[event]+holds[event] == 0 {
			t.Errorf("no seed had the event or hold %s", event)
		}
	}
}

func add[K comparable](total, more map[K]int) {
	for key, n := range more {
		total[key] += n
	}
}

func sum[K comparable](counts map[K]int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

func TestASeedGivesTheSameLogEachTimeAndOnPebble(t *testing.T) {
	var earlier [][]byte
	for seed := range uint64(12) {
		first, err := simulation.Run(seed, simulation.Options{})
		want.NoError(t, err)
		again, err := simulation.Run(seed, simulation.Options{Pebble: seed < 3})
		want.NoError(t, err)
		for i := range min(len(first.Log), len(again.Log)) {
			want.Equal(t, string(again.Log[i]), string(first.Log[i]))
		}
		want.Equal(t, again, first)
		want.Equal(t, slices.EqualFunc(first.Log, earlier, slices.Equal), false)
		earlier = first.Log
	}
}
