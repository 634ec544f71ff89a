// Package testrig runs an engine for tests: on embedded NATS and Pebble, with the test in charge of time and workers.
//
//	rig := testrig.New(t)
//	rig.Must(box.Boot{ID: "a", Node: testrig.Node})
//	rig.Finish(rig.Workers.Take(t, box.ActionBoot), &events.BoxBooted{Boot: "1"})
//	rig.Clock.Advance(time.Second)
package testrig

import (
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/logstore"
	"github.com/berthworks/berth/internal/projections"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/all"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/want"
)

// The node that a rig's engine runs on, and the actor of its commands.
const (
	Node  = "n1"
	Actor = access.Admin
)

// Quiet discards.
var Quiet = slog.New(slog.DiscardHandler)

// Rig is an engine and all around it.
type Rig struct {
	T       testing.TB
	Dir     string
	Config  engine.Config // for the next Open
	Clock   *Clock
	Workers *Workers
	Engine  *engine.Engine
	Store   *projections.Store

	told uint64 // the last position that Story has returned
}

// NewLog returns an empty log that lasts as long as the test.
func NewLog(t testing.TB) *logstore.Store {
	t.Helper()
	log, err := logstore.Open(t.Context(), logstore.Config{Dir: t.TempDir(), OnDiskFull: func() {}, Logger: Quiet})
	want.NoError(t, err)
	t.Cleanup(func() { want.NoError(t, log.Close()) })
	return log
}

// New returns a rig whose engine leads a new log.
func New(t testing.TB) *Rig {
	t.Helper()
	r := On(t, NewLog(t))
	r.Start()
	return r
}

// On returns a rig for that log, with its engine not yet open.
func On(t testing.TB, log engine.Log) *Rig {
	r := &Rig{T: t, Dir: t.TempDir(), Clock: NewClock(), Workers: &Workers{}}
	r.Config = engine.Config{
		Log: log, Rules: all.Sets(), Transport: r.Workers, Node: Node,
		AnchorPath: filepath.Join(r.Dir, "anchor"), Now: r.Clock.Now,
	}
	t.Cleanup(r.Stop)
	return r
}

// StoreDir returns the folder of the projections.
func (r *Rig) StoreDir() string { return filepath.Join(r.Dir, "projections") }

// Open opens the engine, which then follows the log without leading it.
func (r *Rig) Open() (err error) {
	if r.Store, err = projections.Open(r.StoreDir(), Quiet, func() {}); err != nil {
		return err
	}
	r.Config.Store = r.Store
	if r.Engine, err = engine.Open(r.T.Context(), r.Config); err != nil {
		r.Stop()
	}
	return err
}

// Start opens the engine and has it lead. Workers of an earlier start count as lost.
func (r *Rig) Start() {
	r.T.Helper()
	r.Workers.restart()
	want.NoError(r.T, r.Open())
	want.NoError(r.T, r.Engine.Lead(r.T.Context()))
	r.Settle()
}

// Stop closes the engine and its projections, if they are open.
func (r *Rig) Stop() {
	if r.Engine != nil {
		want.NoError(r.T, r.Engine.Close())
	}
	if r.Store != nil {
		want.NoError(r.T, r.Store.Close())
	}
	r.Engine, r.Store = nil, nil
}

// Restart is Stop and Start.
func (r *Rig) Restart() {
	r.T.Helper()
	r.Stop()
	r.Start()
}

// Do submits a command.
func (r *Rig) Do(command rules.Command) (any, error) { return r.DoAs(Actor, command) }

// DoAs submits a command for another actor.
func (r *Rig) DoAs(actor string, command rules.Command) (any, error) {
	return engine.Do[any](r.T.Context(), r.Engine, engine.Request{Actor: actor, Command: command})
}

// Enrol gives an actor a token that never expires.
func (r *Rig) Enrol(actor string, role events.Role) {
	r.T.Helper()
	r.Must(access.Create{Request: protocol.TokenRequest{Name: actor, Role: role, TTLMs: protocol.NoTTL}, Hash: "hash of " + actor})
}

// Must submits a command that is to be accepted.
func (r *Rig) Must(command rules.Command) any {
	r.T.Helper()
	answer, err := r.Do(command)
	want.NoError(r.T, err)
	return answer
}

// Refused submits a command that is to be refused with that code.
func (r *Rig) Refused(code protocol.Code, command rules.Command) {
	r.T.Helper()
	_, err := r.Do(command)
	want.Code(r.T, err, code)
}

// Report tells how an attempt ended, and returns whether that counted.
func (r *Rig) Report(claim rules.Claim, outcome rules.Outcome) bool {
	r.T.Helper()
	counted, err := r.Engine.Report(r.T.Context(), claim.Action, outcome)
	want.NoError(r.T, err)
	return counted
}

// Finish reports an attempt's success, which is to count.
func (r *Rig) Finish(claim rules.Claim, result events.Payload) {
	r.T.Helper()
	if !r.Report(claim, rules.Outcome{Result: result}) {
		r.T.Fatalf("the result of %s action %d did not count", claim.Action.Kind, claim.Action.ID)
	}
}

// Read calls query with the latest rows, after the engine has done what is due.
func (r *Rig) Read(query func(*state.View)) {
	r.T.Helper()
	want.NoError(r.T, r.Engine.Read(r.T.Context(), func(v *state.View) error {
		query(v)
		return nil
	}))
}

// Settle has the engine do what is due.
func (r *Rig) Settle() {
	r.T.Helper()
	r.Read(func(*state.View) {})
}

// Pass lets time go by with the engine awake, which takes a call for each few seconds.
func (r *Rig) Pass(d time.Duration) {
	r.T.Helper()
	for d > 0 {
		step := min(d, 4*time.Second)
		r.Clock.Advance(step)
		r.Settle()
		d -= step
	}
}

// Events returns all the events that a filter chooses.
func (r *Rig) Events(filter engine.Filter) (all []events.Event) {
	r.T.Helper()
	for {
		page, err := r.Engine.History(r.T.Context(), filter)
		want.NoError(r.T, err)
		if all, filter.After = append(all, page.Events...), page.Through; !page.More {
			return all
		}
	}
}

// Story returns the types of the events since the last call, but for those of actions and of the log itself.
func (r *Rig) Story() string {
	r.T.Helper()
	var types []string
	for _, event := range r.Events(engine.Filter{After: r.told}) {
		if r.told = event.Position; !strings.HasPrefix(event.Type, "action.") && !strings.HasPrefix(event.Type, "log.") {
			types = append(types, event.Type)
		}
	}
	return strings.Join(types, " ")
}

// Replay folds the log aside, and compares the outcome with the live rows.
func (r *Rig) Replay() (engine.Replayed, error) {
	scratch, err := projections.Open(filepath.Join(r.Dir, "scratch"), Quiet, func() {})
	if err != nil {
		return engine.Replayed{}, err
	}
	defer func() { want.NoError(r.T, scratch.Discard()) }()
	return r.Engine.Replay(r.T.Context(), scratch)
}

// WantEqualReplay fails the test unless the live rows are those that the log gives.
func (r *Rig) WantEqualReplay() {
	r.T.Helper()
	replayed, err := r.Replay()
	want.NoError(r.T, err)
	if replayed.Difference != "" {
		r.T.Fatalf("the replay differs: %s", replayed.Difference)
	}
}
