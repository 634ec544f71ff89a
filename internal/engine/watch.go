package engine

import (
	"context"
	"errors"
	"sync"

	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// EveryEvent is the scope that all events are in.
const EveryEvent = ""

// AnyType stands for all types of event.
const AnyType = ""

// Await calls check now and after each commit with an event in scope, until it returns true or an error. The scope is a
// subject or a BoxScope. Await does not wait for commits of other engines that this one has not seen, so it
// follows a Do or a Read.
func (e *Engine) Await(ctx context.Context, scope string, check func(*state.View) (bool, error)) error {
	return e.AwaitAny(ctx, []string{scope}, check)
}

// AwaitAny is Await for several scopes.
func (e *Engine) AwaitAny(ctx context.Context, scopes []string, check func(*state.View) (bool, error)) error {
	return e.await(ctx, scopes, AnyType, e.ReadLocal, check)
}

// AwaitGlance is a cheaper Await, for a check that keeps to the terms of state.Backlog.Glance. It is called again only after
// an event of that type.
func (e *Engine) AwaitGlance(ctx context.Context, scope, eventType string, check func(*state.View) (bool, error)) error {
	return e.await(ctx, []string{scope}, eventType, e.glance, check)
}

func (e *Engine) glance(ctx context.Context, query func(*state.View) error) error {
	if err := e.rows.Glance(query); !errors.Is(err, state.ErrDamaged) {
		return err
	}
	return e.ReadLocal(ctx, query) // which has the rows rebuilt
}

type readRows func(context.Context, func(*state.View) error) error

func (e *Engine) await(ctx context.Context, scopes []string, eventType string, read readRows, check func(*state.View) (bool, error)) error {
	changed := make(chan struct{}, 1)
	for _, scope := range scopes {
		e.watchers.add(scope, eventType, changed)
		defer e.watchers.remove(scope, changed)
	}
	for {
		var done bool
		err := read(ctx, func(v *state.View) (err error) {
			done, err = check(v)
			return err
		})
		if done || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-e.stopped:
			return errStopped()
		}
	}
}

// AwaitPosition waits until the log has reached a position.
func (e *Engine) AwaitPosition(ctx context.Context, position uint64) error {
	return e.Await(ctx, EveryEvent, func(v *state.View) (bool, error) {
		at, _ := cursors.Get(v, "")
		return at.Head.Position >= position, nil
	})
}

// watchers wakes those who wait for a scope. It never waits for them.
type watchers struct {
	mu      sync.Mutex
	byScope map[string]map[chan struct{}]string // the type that each waits for
}

func (w *watchers) add(scope, eventType string, changed chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byScope == nil {
		w.byScope = map[string]map[chan struct{}]string{}
	}
	if w.byScope[scope] == nil {
		w.byScope[scope] = map[chan struct{}]string{}
	}
	w.byScope[scope][changed] = eventType
}

func (w *watchers) remove(scope string, changed chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.byScope[scope], changed)
	if len(w.byScope[scope]) == 0 {
		delete(w.byScope, scope)
	}
}

func (w *watchers) wakeFor(facts []rules.Fact) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.byScope) == 0 {
		return
	}
	w.wake(EveryEvent, AnyType)
	for _, fact := range facts {
		forEachScope(fact.Event, func(scope string) { w.wake(scope, fact.Type) })
	}
}

func (w *watchers) wakeAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for scope := range w.byScope {
		w.wake(scope, AnyType)
	}
}

func (w *watchers) wake(scope, eventType string) {
	for changed, wanted := range w.byScope[scope] {
		if wanted != AnyType && eventType != AnyType && wanted != eventType {
			continue
		}
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}
