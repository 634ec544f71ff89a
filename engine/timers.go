package engine

import (
	"errors"
	"time"

	"github.com/berthworks/berth/engine/internal/deadline"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/action"
	"github.com/berthworks/berth/internal/state"
)

// brokenRuleDelay is how long a timer or claim that the rules could not decide is left alone.
const brokenRuleDelay = time.Minute

// timers mirrors the stored timers in order of time, and knows what the log does not: heartbeats and outages.
type timers struct {
	queue deadline.Queue
	heard map[string]time.Time // the last heartbeat of each lease
	// awake is since when holders have been able to reach this sequencer without a break.
	awake time.Time
}

func (t *timers) load(v *state.View) {
	t.queue = deadline.Queue{}
	for key, timer := range rules.Timers.Scan(v, "", "") {
		t.queue.Set(key, timer.Due)
	}
}

// track follows the rows that a unit changed.
func (t *timers) track(tx *state.Tx) {
	for key := range rules.Timers.Changed(tx) {
		if timer, set := rules.Timers.Get(&tx.View, key); set {
			t.queue.Set(key, timer.Due)
		} else {
			t.queue.Remove(key)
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
func (s *sequencer) fireTimers(d *draft, limit int) {
	view, now := &s.fold.tx.View, d.next.Time
	for d.size() < limit {
		key, at, ok := s.timers.queue.Next()
		if !ok || at.After(now) {
			return
		}
		timer, _ := rules.Timers.Get(view, key)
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
