package simulation_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/action"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/draft"
	"github.com/berthworks/berth/internal/rules/errand"
	"github.com/berthworks/berth/internal/rules/pairing"
	"github.com/berthworks/berth/internal/rules/workflow"
	"github.com/berthworks/berth/internal/simulation"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/want"
)

// seedsToFind is how many seeds a planted bug may survive. A few dozen do, but any change to the rules deals them anew.
const seedsToFind = 2000

var planted = []struct {
	bug      string
	caughtBy error
	simulation.Options
}{
	{"the log takes a time-out for success", simulation.ErrLostAnswer, simulation.Options{
		Log: func(log engine.Log) engine.Log { return hopefulLog{log} },
	}},
	{"the log does not fence an old leader", simulation.ErrBrokenChain, simulation.Options{
		Log: func(log engine.Log) engine.Log { return unfencedLog{log} },
	}},
	{"the log's end is remembered, not asked for", simulation.ErrStaleRead, simulation.Options{
		Log: func(log engine.Log) engine.Log { return &cachingLog{Log: log} },
	}},
	{"the store forgets request keys", simulation.ErrRepeated, simulation.Options{
		Store: func(store state.Store) state.Store { return forgetfulStore{store} },
	}},
	{"a row depends on more than the log", simulation.ErrRowsDiffer, inSet(draft.Name, func(set rules.Set) rules.Set { return &countingRules{Set: set} })},
	{"a worker takes each attempt for the first", simulation.ErrRanTwice, simulation.Options{
		Transport: func(transport engine.Transport) engine.Transport { return amnesicWorkers{transport} },
	}},
	{"any attempt may report for the latest", simulation.ErrStaleResult, inCommand(func(c action.Report, v *state.View, call rules.Call) (rules.Decision, error) {
		if latest, pending := rules.Actions.Get(v, rules.ActionKey(c.Action.ID)); pending {
			c.Action = latest
		}
		return c.Decide(v, call)
	})},
	{"a boot that ends after its removal is not undone", simulation.ErrLeak, inSet(box.Name, func(set rules.Set) rules.Set { return carelessRules{set} })},
	{"a device command never times out", simulation.ErrStuck, inSet(errand.Name, func(set rules.Set) rules.Set { return timelessRules{set} })},
	{"any detach closes the box", simulation.ErrBox, inCommand(func(c box.Detach, v *state.View, call rules.Call) (rules.Decision, error) {
		decision, err := c.Decide(v, call)
		if len(decision.Events) == 1 {
			closed := decision.Events[0]
			closed.Payload = &events.BoxClosed{Holder: c.Holder, Then: events.TeardownDestroy}
			decision.Events = append(decision.Events, closed)
		}
		return decision, err
	})},
	{"a resume lifts another hold too", simulation.ErrHold, inCommand(func(c pairing.Pause, v *state.View, call rules.Call) (rules.Decision, error) {
		decision, err := c.Decide(v, call)
		if all, _ := pairing.Syncing(v, call.Actor, c.PairingRequest); !c.Paused && err == nil {
			decision.Events = append(decision.Events, all[0].Set(events.HoldLowDisk, false)...)
		}
		return decision, err
	})},
	{"a write of a draft ignores its base", simulation.ErrDraft, inCommand(func(c draft.Write, v *state.View, call rules.Call) (rules.Decision, error) {
		c.Base = nil
		return c.Decide(v, call)
	})},
	{"a device's late reply counts", simulation.ErrDevice, inCommand(func(c errand.Finish, v *state.View, call rules.Call) (rules.Decision, error) {
		if row, _ := errand.Errands.Get(v, c.ID); row.Result != nil {
			return rules.Decision{Events: []rules.NewEvent{{Subject: errand.Subject(c.ID), Box: row.Box, Payload: &c.Result}}}, nil
		}
		return c.Decide(v, call)
	})},
	{"a step does not wait for those that it needs", simulation.ErrWorkflow, inSet(workflow.Name, func(set rules.Set) rules.Set { return hastyRules{set} })},
}

func TestEachPlantedBugIsCaughtByItsCheckerAndComesBackFromItsSeed(t *testing.T) {
	for _, p := range planted {
		t.Run(p.bug, func(t *testing.T) {
			for seed := range uint64(seedsToFind) {
				_, err := simulation.Run(seed, p.Options)
				if errors.Is(err, p.caughtBy) {
					t.Logf("seed %d: %.200v", seed, err)
					_, again := simulation.Run(seed, p.Options)
					want.Equal(t, again, err)
					_, err = simulation.Run(seed, simulation.Options{})
					want.NoError(t, err)
					return
				}
			}
			t.Fatalf("no seed says that %v", p.caughtBy)
		})
	}
}

func inSet(name string, wrap func(rules.Set) rules.Set) simulation.Options {
	return simulation.Options{Rules: func(sets rules.Sets) rules.Sets {
		i := slices.IndexFunc(sets, func(set rules.NamedSet) bool { return set.Name == name })
		sets[i].Set = wrap(sets[i].Set)
		return sets
	}}
}

type decider func(*state.View, rules.Call) (rules.Decision, error)

func (d decider) Decide(v *state.View, call rules.Call) (rules.Decision, error) { return d(v, call) }

func inCommand[C rules.Command](decide func(C, *state.View, rules.Call) (rules.Decision, error)) simulation.Options {
	return simulation.Options{Command: func(command rules.Command) rules.Command {
		if c, chosen := command.(C); chosen {
			return decider(func(v *state.View, call rules.Call) (rules.Decision, error) { return decide(c, v, call) })
		}
		return command
	}}
}

type hopefulLog struct{ engine.Log }

func (l hopefulLog) Append(ctx context.Context, number uint64, commit []byte) error {
	err := l.Log.Append(ctx, number, commit)
	if last, unreachable := l.Last(ctx); unreachable == nil && last == number-1 {
		return nil
	}
	return err
}

type unfencedLog struct{ engine.Log }

func (l unfencedLog) Append(ctx context.Context, number uint64, commit []byte) error {
	last, _ := l.Last(ctx)
	return l.Log.Append(ctx, max(number, last+1), commit)
}

type cachingLog struct {
	engine.Log
	last uint64 // as its latest append left it, if that succeeded
}

func (l *cachingLog) Append(ctx context.Context, number uint64, commit []byte) error {
	err := l.Log.Append(ctx, number, commit)
	if l.last = number; err != nil {
		l.last = 0
	}
	return err
}

func (l *cachingLog) Last(ctx context.Context) (uint64, error) {
	if l.last != 0 {
		return l.last, nil
	}
	return l.Log.Last(ctx)
}

type forgetfulStore struct{ state.Store }

func (s forgetfulStore) Get(key []byte, use func([]byte) error) error {
	if bytes.HasPrefix(key, []byte("answer/")) {
		return nil
	}
	return s.Store.Get(key, use)
}

var folds = state.NewTable[int]("planted")

type countingRules struct {
	rules.Set
	calls int
}

func (r *countingRules) Evolve(tx *state.Tx, fact rules.Fact) {
	if _, written := fact.Payload.(*events.DraftWritten); written {
		r.calls++
		folds.Put(tx, "", r.calls)
	}
	r.Set.Evolve(tx, fact)
}

type amnesicWorkers struct{ engine.Transport }

func (w amnesicWorkers) Deliver(claim rules.Claim) {
	claim.Action.Attempt = 1
	w.Transport.Deliver(claim)
}

type carelessRules struct{ rules.Set }

func (r carelessRules) Superseded(v *state.View, ended rules.Action) []rules.NewEvent {
	if ended.Kind == box.ActionBoot {
		return nil
	}
	return r.Set.Superseded(v, ended)
}

type timelessRules struct{ rules.Set }

func (timelessRules) Fire(*state.View, rules.Timer, time.Time) []rules.NewEvent { return nil }

type hastyRules struct{ rules.Set }

func (r hastyRules) Evolve(tx *state.Tx, fact rules.Fact) {
	r.Set.Evolve(tx, fact)
	if _, defined := fact.Payload.(*events.WorkflowDefined); defined {
		d, _ := workflow.Definitions.Get(&tx.View, fact.Subject[len("workflow/"):])
		d.Needs = make([][]int, len(d.Needs))
		workflow.Definitions.Put(tx, d.ID, d)
	}
}
