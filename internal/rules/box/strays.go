package box

import (
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// An attempt at a snapshot that was given up may write its files after their deletion, and die before it can report that.
// So they are deleted a second time, when no attempt can be left.

// strayLife is far more than the hour that a worker gives an attempt.
const strayLife = day

// noteRetry takes any earlier attempt to be astray. Even one that has reported may only have run out of patience with its provider.
func noteRetry(tx *state.Tx, fact rules.Fact, key string) {
	if claimed, ok := fact.Payload.(*events.ActionClaimed); ok && claimed.Kind == ActionSnapshot && claimed.Attempt > 1 {
		action, _ := rules.Actions.Get(&tx.View, key)
		changeSnapshot(tx, snapshotNamed(&tx.View, action.Subject).ID, func(s *Snapshot) { s.Astray = true })
	}
}

// stopSaving drops the snapshot's action, unless a report has ended it.
func (s *Snapshot) stopSaving(tx *state.Tx) {
	action, _ := rules.Actions.Get(&tx.View, rules.ActionKey(s.Created.Position))
	s.Astray = s.Astray || action.Attempt > 0
	rules.DropAction(tx, s.Created.Position)
}

// watchForStrays is called whenever the snapshot is to have no files. It sets the timer the first time, and clears it once it has fired.
func (s *Snapshot) watchForStrays(tx *state.Tx, fact rules.Fact) {
	if s.Astray {
		s.Astray = false
		rules.SetTimer(tx, rules.Timer{Set: Name, Kind: timerStray, Target: s.ID, Due: fact.Time.Add(strayLife), Cause: fact.Position})
	} else if timer, set := rules.Timers.Get(&tx.View, rules.TimerKey(timerStray, s.ID)); set && !timer.Due.After(fact.Time) {
		rules.ClearTimer(tx, timerStray, s.ID)
	}
}
