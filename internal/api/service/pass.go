package service

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/memcap"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/port"
	"github.com/berthworks/berth/internal/state"
)

const (
	// A pass in use is reported four times in its box's idle window, within these bounds.
	shortestBeat, longestBeat = 250 * time.Millisecond, 10 * time.Second
	// wakeRetry is how long a failure to wake is repeated to visitors, so that they cannot fill the log with tries.
	wakeRetry = 5 * time.Second
)

// activePass is a pass that has visits, or lately had. They share its watch on the ledger and its heartbeat, so that a
// request costs neither.
type activePass struct {
	port.Pass
	ended   context.Context
	end     context.CancelCauseFunc
	paused  atomic.Bool // the box is, or is about to be
	stirred chan struct{}

	// Under PortParts.mu:
	visits  int
	visited bool // since the last beat

	// waking admits one visit at a time to wakeFor, and guards the rest.
	waking  chan struct{}
	failure error
	retryAt time.Time
}

func (p *activePass) stir() {
	select {
	case p.stirred <- struct{}{}:
	default:
	}
}

func (s *Service) enter(admission port.Admission) (*activePass, error) {
	all, id := &s.Ports, admission.Pass.Box
	all.mu.Lock()
	defer all.mu.Unlock()
	if err := all.take(id, 1); err != nil {
		return nil, err
	}
	pass := all.passes[admission.Pass]
	if pass == nil || pass.ended.Err() != nil {
		pass = s.activate(admission)
		all.passes[admission.Pass] = pass
	}
	pass.visits++
	return pass, nil
}

// take needs all.mu.
func (all *PortParts) take(box string, places int) error {
	if inAll := memcap.Scale(maxVisits); all.byBox[box]+places > MaxVisitsPerBox || all.visits+places > inAll {
		busy := protocol.Errorf(protocol.CodeOverloaded, "close some of them, or try again shortly",
			"too many requests and connections are under way: a box can have %d, and all boxes together %d", MaxVisitsPerBox, inAll)
		busy.RetryAfterMs = time.Second.Milliseconds()
		return busy
	}
	if all.passes == nil {
		all.passes, all.byBox = map[port.Pass]*activePass{}, map[string]int{}
	}
	all.visits += places
	all.byBox[box] += places
	return nil
}

func (all *PortParts) leave(pass *activePass, places int) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.visits -= places
	if all.byBox[pass.Box] -= places; all.byBox[pass.Box] == 0 {
		delete(all.byBox, pass.Box)
	}
	pass.visits--
	pass.visited = true
}

func (all *PortParts) hasVisits(pass *activePass) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	return pass.visits > 0
}

// retire forgets a pass that has ended, or has had no visit since it was last asked, and reports whether it did.
func (all *PortParts) retire(pass *activePass) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	if pass.ended.Err() == nil && (pass.visits > 0 || pass.visited) {
		pass.visited = false
		return false
	}
	if pass.end(nil); all.passes[pass.Pass] == pass {
		delete(all.passes, pass.Pass)
	}
	return true
}

// activate starts a pass's goroutines, which end with the sessions at the latest.
func (s *Service) activate(admission port.Admission) *activePass {
	pass := &activePass{Pass: admission.Pass, stirred: make(chan struct{}, 1), waking: make(chan struct{}, 1)}
	pass.ended, pass.end = context.WithCancelCause(s.Owner().ended)
	running := &s.sessions.watching
	running.Go(func() { s.keepAwake(pass, admission.Box.Spec.IdleMs) })
	running.Go(func() {
		s.watchPass(pass, engine.BoxScope(pass.Box), func(row box.Box) {
			pass.paused.Store(!row.Ready())
			// The idle window can end between a visit's admission and its first heartbeat.
			if row.State == protocol.BoxPaused && row.Cause != nil && row.Cause.Reason == events.ReasonIdle {
				pass.stir()
			}
		})
	})
	if pass.Issuer != "" && pass.Issuer != access.Admin {
		running.Go(func() { s.watchPass(pass, access.Subject(pass.Issuer), func(box.Box) {}) })
	}
	return pass
}

func (s *Service) watchPass(pass *activePass, scope string, saw func(box.Box)) {
	pass.end(s.Engine.Await(pass.ended, scope, func(v *state.View) (bool, error) {
		row, err := pass.Check(v)
		if err == nil {
			saw(row)
		}
		return false, err
	}))
}

func beatFor(idleMs int64) time.Duration {
	return min(max(rules.Millis(idleMs)/4, shortestBeat), longestBeat)
}

func (s *Service) keepAwake(pass *activePass, idleMs *int64) {
	every, beat := longestBeat, func() {}
	if idleMs != nil {
		every = beatFor(*idleMs)
		beat = func() {
			// One that fails is made up for by the next.
			_, _ = engine.Do[any](pass.ended, s.Engine, engine.Request{Actor: events.SystemActor, Command: box.InUse{ID: pass.Box}})
		}
	}
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		beat()
		select {
		case <-pass.stirred:
			if s.Ports.hasVisits(pass) {
				_, _ = s.wakeFor(pass.ended, pass) // the visitor's next bytes try again
			}
			continue
		case <-ticker.C:
		case <-pass.ended.Done():
		}
		if s.Ports.retire(pass) {
			return
		}
	}
}

// wakeFor returns the box once it runs. It lets a change that is under way end first, as that may be a boot or a waking.
func (s *Service) wakeFor(ctx context.Context, pass *activePass) (box.Box, error) {
	select {
	case pass.waking <- struct{}{}:
		defer func() { <-pass.waking }()
	case <-ctx.Done():
		return box.Box{}, context.Cause(ctx)
	}
	row, err := s.awaitSettled(ctx, pass.Box, func(seenBox) bool { return true })
	if err == nil && !row.Ready() {
		if time.Now().Before(pass.retryAt) {
			return row.Box, pass.failure
		}
		if _, err = engine.Do[any](ctx, s.Engine, engine.Request{Actor: events.SystemActor, Command: port.Wake(pass.Pass)}); err == nil {
			row, err = s.awaitAwake(ctx, pass.Box)
		}
	}
	switch {
	case err == nil:
		return row.Box, nil
	case ctx.Err() != nil:
		return row.Box, context.Cause(ctx)
	}
	failure := protocol.Errorf(Coded(err).Code, "try again later; its owner can learn more from `berth why`", "the box behind this address could not be woken")
	failure.RetryAfterMs = wakeRetry.Milliseconds()
	pass.failure, pass.retryAt = failure, time.Now().Add(wakeRetry)
	return row.Box, failure
}
