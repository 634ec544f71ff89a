package workflow

import (
	"cmp"
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
)

// stepEvolution is one event being folded into one attempt.
type stepEvolution struct {
	*evolution
	Place
	progress *Progress
}

func refOf(payload events.Payload) (events.StepRef, bool) {
	switch p := payload.(type) {
	case *events.StepFannedOut:
		return events.StepRef{Step: p.Step}, true
	case *events.StepStarted:
		return p.StepRef, true
	case *events.StepLaunched:
		return p.StepRef, true
	case *events.StepClaimed:
		return p.StepRef, true
	case *events.StepReleased:
		return p.StepRef, true
	case *events.StepFinished:
		return p.StepRef, true
	}
	return events.StepRef{}, false
}

func (e *evolution) step() {
	ref, _ := refOf(e.fact.Payload)
	place, known := placeIn(&e.tx.View, e.run, e.definition, ref)
	if !known {
		return
	}
	e.run.Steps = slices.Clone(e.run.Steps)
	s := stepEvolution{e, place, &e.run.Steps[place.index]}
	attempt, worked := &s.Attempt, s.isWorking()
	switch p := e.fact.Payload.(type) {
	case *events.StepFannedOut:
		s.progress.State, s.progress.Count = events.RunRunning, p.Count
		*attempt = Attempt{State: events.RunRunning, Number: attempt.Number + 1, Position: e.fact.Position, StartedAt: e.fact.Time}
	case *events.StepStarted:
		s.begin(p.Attempt)
	case *events.StepLaunched:
		has := &attempt.Launched
		has.Fork, has.Snapshot, has.Exec, has.Child = cmp.Or(p.Fork, has.Fork), cmp.Or(p.Snapshot, has.Snapshot), cmp.Or(p.Exec, has.Exec), cmp.Or(p.Child, has.Child)
		rules.ClearTimer(e.tx, timerStep, s.key())
	case *events.StepClaimed:
		s.dequeue(true)
		attempt.Claim = e.fact.Position
		rules.SetTimer(e.tx, rules.Timer{Set: Name, Kind: timerLease, Target: s.key(), Due: e.fact.Time.Add(rules.Millis(p.LeaseMs)), LeaseMs: p.LeaseMs, Cause: e.fact.Position})
	case *events.StepReleased:
		attempt.Claim, attempt.Losses = 0, attempt.Losses+1
		rules.ClearTimer(e.tx, timerLease, s.key())
		s.enqueue()
	case *events.StepFinished:
		s.end(p)
	}
	if works := s.isWorking(); works && !worked {
		e.run.Working++
	} else if worked && !works {
		e.run.Working--
	}
	attempts.Put(e.tx, s.key(), *attempt)
}

func (p Place) isWorking() bool { return p.Attempt.State == events.RunRunning && !p.isGroup() }

func (s *stepEvolution) begin(number int) {
	was, kind, now := s.Attempt, KindOf(s.Step), s.fact.Time
	s.Attempt = Attempt{State: events.RunRunning, Number: number, Round: s.run.Round, Before: was.Before, Position: s.fact.Position, StartedAt: was.StartedAt}
	attempt := &s.Attempt
	if rules.ClearTimer(s.tx, timerStep, s.key()); !was.Backoff {
		attempt.Before, attempt.StartedAt = number-1, now
		s.run.Active = append(slices.Clone(s.run.Active), s.Ref)
		if s.progress.State = events.RunRunning; s.Ref.Item > 0 {
			s.progress.Passed, s.progress.Active = s.Ref.Item, s.progress.Active+1
		}
	}
	// A command has its own time-out, which ends the step only once the command has ended.
	if s.Step.TimeoutMs > 0 && kind != KindRun {
		attempt.Until = now.Add(rules.Millis(s.Step.TimeoutMs))
		s.setTimer(timerDeadline, s.key(), attempt.Until)
	}
	switch kind {
	case kindTask:
		s.enqueue()
	case kindSleep:
		attempt.State, attempt.Until = events.RunWaiting, now.Add(rules.Millis(s.Step.SleepMs))
		s.setTimer(timerStep, s.key(), attempt.Until)
	case kindWait:
		if attempt.State = events.RunWaiting; s.Step.Wait.Event != "" {
			rules.Enter(s.tx, waiters, s.Step.Wait.Event, s.waiter())
		} else if s.run.Signals > 0 {
			s.wake()
		}
	case kindChild:
		s.setTimer(timerStep, s.key(), now)
	default:
		rules.AddAction(s.tx, rules.Action{
			ID: s.fact.Position, Set: Name, Kind: ActionStep, Subject: s.fact.Subject, Fence: s.key(), MaxFailures: maxActionFailures,
		})
	}
}

func (s *stepEvolution) end(p *events.StepFinished) {
	attempt, wasActive := &s.Attempt, slices.Contains(s.run.Active, s.Ref)
	if wasActive {
		s.standDown()
	} else if !s.isGroup() || s.progress.Count == 0 {
		*attempt = Attempt{Number: attempt.Number} // it ends without having begun
	}
	attempt.State, attempt.EndedAt, attempt.Until, attempt.Backoff = p.State, s.fact.Time, time.Time{}, p.RetryInMs > 0
	attempt.Outputs, attempt.Error = p.Outputs, p.Error
	if p.Heard {
		s.takeWhatWasHeard()
	}
	if p.Artifact != nil {
		Artifacts.Put(s.tx, s.run.ID+"/"+p.Artifact.Name, *p.Artifact)
		s.run.Artifacts = append(rules.Without(s.run.Artifacts, p.Artifact.Name), p.Artifact.Name)
	}
	if attempt.Backoff {
		attempt.State, attempt.EndedAt, attempt.Until = events.RunWaiting, time.Time{}, s.fact.Time.Add(rules.Millis(p.RetryInMs))
		s.setTimer(timerStep, s.key(), attempt.Until)
		return
	}
	if s.run.Active = rules.Without(s.run.Active, s.Ref); s.Ref.Item == 0 {
		s.progress.State = p.State
		return
	}
	if s.progress.Passed = max(s.progress.Passed, s.Ref.Item); wasActive {
		s.progress.Active--
	}
	switch p.State {
	case events.RunSucceeded:
		s.progress.Succeeded++
	case events.RunFailed:
		s.progress.Failed++
	}
}

// standDown takes back all that begin has set up.
func (s *stepEvolution) standDown() {
	kind := KindOf(s.Step)
	if s.Step.TimeoutMs > 0 {
		rules.ClearTimer(s.tx, timerDeadline, s.key())
	}
	if kind != kindTask || s.Attempt.Backoff {
		rules.ClearTimer(s.tx, timerStep, s.key())
	}
	switch kind {
	case kindTask:
		rules.ClearTimer(s.tx, timerLease, s.key())
		if s.dequeue(false); s.fact.Actor == events.SystemActor {
			s.Attempt.Claim = 0 // so that its worker learns that its result does not count
		}
	case kindWait:
		rules.Strike(s.tx, waiters, s.Step.Wait.Event, s.waiter())
	default:
		rules.DropAction(s.tx, s.Attempt.Position)
	}
}

func (s *stepEvolution) takeWhatWasHeard() {
	wait := s.Step.Wait
	if wait == nil {
		return
	} else if wait.Event != "" {
		s.Attempt.Outputs = heardAt(&s.tx.View, wait.Event, s.fact.Cause)
		s.wake()
		return
	}
	key := s.run.ID + "/" + wait.Signal
	kept, _ := signals.Get(&s.tx.View, key)
	if len(kept) == 0 {
		return
	}
	if s.Attempt.Outputs, s.run.Signals = kept[0], s.run.Signals-1; len(kept) > 1 {
		signals.Put(s.tx, key, kept[1:])
	} else {
		signals.Delete(s.tx, key)
	}
}
