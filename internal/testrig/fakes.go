package testrig

import (
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/berthworks/berth/internal/rules"
)

// Clock stands still until it is moved.
type Clock struct {
	mu  sync.Mutex
	now time.Time
}

// NewClock returns a clock at noon of a fixed day.
func NewClock() *Clock { return &Clock{now: time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)} }

// Now returns the time.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

// Advance moves the clock, also backwards. An engine takes more than a few seconds at once for an outage.
func (c *Clock) Advance(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now = c.now.Add(d)
}

// Workers is an engine.Transport that does nothing, and keeps its claims for the test to answer.
type Workers struct {
	mu         sync.Mutex
	generation int
	busy       bool
	reserved   int
	claims     []rules.Claim
	revoked    []uint64
}

func (w *Workers) name() string { return Node + "/" + strconv.Itoa(w.generation) }

func (w *Workers) restart() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.generation++
	w.claims = nil
}

// SetBusy makes the workers refuse, or take, further actions.
func (w *Workers) SetBusy(busy bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.busy = busy
}

// Reserve implements engine.Transport.
func (w *Workers) Reserve(rules.Action) (string, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.busy {
		w.reserved++
	}
	return w.name(), !w.busy
}

// Release implements engine.Transport.
func (w *Workers) Release(rules.Action) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reserved--
}

// Deliver implements engine.Transport.
func (w *Workers) Deliver(claim rules.Claim) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reserved--
	w.claims = append(w.claims, claim)
}

// Revoke implements engine.Transport.
func (w *Workers) Revoke(action rules.Action) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.revoked = append(w.revoked, action.Claim)
}

// Lost implements engine.Transport.
func (w *Workers) Lost(worker string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return worker != w.name()
}

// Revoked reports whether an attempt has been told to stop.
func (w *Workers) Revoked(claim rules.Claim) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Contains(w.revoked, claim.Action.Claim)
}

// Reserved returns how many reservations have been neither used nor given back.
func (w *Workers) Reserved() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.reserved
}

// TakeAll returns the claims that have been delivered and not yet taken.
func (w *Workers) TakeAll() []rules.Claim {
	w.mu.Lock()
	defer w.mu.Unlock()
	claims := w.claims
	w.claims = nil
	return claims
}

// Take returns the oldest such claim of a kind, and fails the test if there is none.
func (w *Workers) Take(t testing.TB, kind string) rules.Claim {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	i := slices.IndexFunc(w.claims, func(claim rules.Claim) bool { return claim.Action.Kind == kind })
	if i < 0 {
		t.Fatalf("no worker was given a %s action", kind)
	}
	claim := w.claims[i]
	w.claims = slices.Delete(w.claims, i, i+1)
	return claim
}
