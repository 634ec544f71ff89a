package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/engine/deadline"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/action"
	"github.com/berthworks/berth/internal/state"
)

const (
	// brokenRuleDelay is how long a timer or claim that the rules could not decide is left alone.
	brokenRuleDelay = time.Minute
	// lookAhead is how soon a timer must be due to be kept in memory.
	lookAhead = time.Hour
	// sweepStep is how many stored timers one round reads while there is no hurry.
	sweepStep = 512
)

// timers mirrors the stored timers that are due soon in order of time, and knows what the log does not: heartbeats and
// outages.
type timers struct {
	// queue has every timer that is due before complete. A sweep of the rows adds those that are due before horizon.
	queue             deadline.Queue
	complete, horizon time.Time
	sweepFrom         string // the key at which the sweep goes on

	heard map[string]time.Time // the last heartbeat of each lease
	// unheard has the heartbeats of leases that have ended, until the commit that says so is stored.
	unheard []heartbeat
	// awake is since when holders have been able to reach this sequencer without a break.
	awake time.Time
}

type heartbeat struct {
	lease  string
	at     time.Time
	commit uint64 // that ends the lease
}

func (t *timers) committed(number uint64) {
	t.unheard = slices.DeleteFunc(t.unheard, func(h heartbeat) bool { return h.commit <= number })
}

// abandoned gives the leases that go on after all their heartbeats back.
func (t *timers) abandoned() {
	for _, h := range t.unheard {
		t.heard[h.lease] = latest(t.heard[h.lease], h.at)
	}
	t.unheard = nil
}

// forget has the next sweep read all timers anew.
func (t *timers) forget() {
	t.queue, t.complete, t.horizon = deadline.Queue{}, time.Time{}, time.Time{}
}

// sweep makes the queue complete until after now. It begins early and goes in steps, so that many timers delay no commit.
func (t *timers) sweep(v *state.View, now time.Time) {
	if !now.Add(lookAhead / 2).Before(t.horizon) {
		t.horizon, t.sweepFrom = now.Add(lookAhead), ""
	}
	if t.complete.Equal(t.horizon) {
		return
	}
	read := 0
	for key, timer := range rules.Timers.Scan(v, "", t.sweepFrom) {
		if read++; read > sweepStep && now.Before(t.complete) {
			t.sweepFrom = key
			return
		}
		if !timer.Due.Before(t.complete) && timer.Due.Before(t.horizon) {
			t.queue.Set(key, timer.Due)
		}
	}
	t.complete = t.horizon
}

// track follows the rows that a unit changed.
func (t *timers) track(tx *state.Tx, commit uint64) {
	for key := range rules.Timers.Changed(tx) {
		timer, set := rules.Timers.Get(&tx.View, key)
		if set && timer.Due.Before(t.horizon) {
			t.queue.Set(key, timer.Due)
		} else {
			t.queue.Remove(key)
		}
		if at, heard := t.heard[key]; heard && !set {
			t.unheard = append(t.unheard, heartbeat{key, at, commit})
			delete(t.heard, key)
		}
	}
}

// due returns when a timer really fires.
func (t *timers) due(key string, timer rules.Timer) time.Time {
	if timer.LeaseMs == 0 {
		return timer.Due
	}
	return latest(timer.Due, latest(t.heard[key], t.awake).Add(rules.Millis(timer.LeaseMs)))
}

// fireTimers decides the timers that are due, until the commit holds limit bytes.
func (s *sequencer) fireTimers(d *openCommit, limit int) {
	view, now := &s.fold.tx.View, d.next.Time
	s.timers.sweep(view, now)
	for d.size() < limit {
		key, at, ok := s.timers.queue.Next()
		if !ok || at.After(now) {
			return
		}
		timer, _ := rules.Timers.Get(view, key)
		if view.Err() != nil {
			return
		}
		if due := s.timers.due(key, timer); due.After(now) {
			s.timers.queue.Set(key, due)
			continue
		}
		// Firing clears or moves the timer. Should the rules fail to, this keeps the sequencer from spinning on it.
		s.timers.queue.Set(key, now.Add(brokenRuleDelay))
		err := s.unit(d, func() error {
			if timer.Kind == rules.ActionLease {
				return d.emit(events.SystemActor, timer.Cause, action.Fire(view, timer, now))
			}
			return d.emit(events.SystemActor, timer.Cause, s.fold.sets.Named(timer.Set).Fire(view, timer, now))
		})
		if errors.Is(err, errCommitFull) {
			s.timers.queue.Set(key, at)
			return
		} else if err != nil {
			s.Logger.Error("a timer could not be fired", "timer", key, "error", err)
		}
	}
}
