package engine

import (
	"context"
	"time"

	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/engine/chain"
)

const (
	// busyFrom is how many requests a commit must answer for the next to be decided during its append.
	busyFrom = 8
	// headStartLasts bounds how far the time of a commit can lie before the arrival of one of its requests.
	headStartLasts = 20 * time.Millisecond
)

// headStart is the next commit, begun while the one before it is appended. It is void if that one fails.
type headStart struct {
	commit  *openCommit
	decided int // of the waiters that follow those of the commit before
	began   time.Time
}

func (s *sequencer) headStartIsOver() bool {
	return s.ahead.commit != nil && s.Now().Sub(s.ahead.began).Abs() > headStartLasts
}

// commit stores the events, then its rows, and only then lets the world act on it. It answers the first served in line.
func (s *sequencer) commit(ctx context.Context, d *openCommit, served int) error {
	stored, err := d.seal()
	if err != nil {
		return err
	}
	for _, fact := range d.facts {
		s.fold.mentioner.note(s.fold.tx, d.next.Number, fact.Event)
	}
	s.fold.closeCommit(s.fold.head, d.next)
	if err := s.fold.tx.Seal(); err != nil {
		return err // it was decided as if the rows that could not be read did not exist
	}
	s.dispatcher.seal()

	crashpoint.Reach("engine.decided")
	if err := s.appendWhileDeciding(ctx, d.next, stored, served); err != nil {
		if len(d.facts) == 0 {
			// With no event's id in it, the next could have the same bytes. This one, stored late, would then pass for it.
			s.clock.now = latest(s.clock.now, d.next.Time.Add(time.Millisecond))
		}
		return err
	}
	crashpoint.Reach("engine.appended")
	s.setAnchor(d.next)
	s.timers.committed(d.next.Number)

	// The commit is durable whatever becomes of its rows, so the batch must not be decided again.
	failure := s.fold.tx.Commit(len(stored))
	if failure == nil {
		s.fold.head = d.next
	} else if err := s.rebuild(ctx, failure.Error()); err != nil {
		s.Logger.Error("the projections are behind the log", "error", err)
	}
	if s.dispatcher.committed(s.Transport); failure != nil {
		s.abandon()
	}
	s.tail.add(d.facts, len(stored))
	s.watchers.wakeFor(d.facts)
	return nil
}

// appendWhileDeciding gives those in line after the first served, and those who come meanwhile, a head start.
func (s *sequencer) appendWhileDeciding(ctx context.Context, head chain.Head, stored []byte, served int) error {
	if s.queue == nil { // stepped by hand, so with no goroutine
		for next := served; next < len(s.line) && s.decideAhead(head, s.line[next:next+1]); {
			next++
		}
	}
	if s.queue == nil || served < busyFrom {
		return s.append(ctx, head.Number, stored)
	}
	appended := make(chan error, 1)
	go func() { appended <- s.append(ctx, head.Number, stored) }()
	for next := served; next < queueLimit && len(appended) == 0; next++ {
		if next == len(s.line) {
			select {
			case err := <-appended:
				return err
			case w := <-s.queue:
				s.line = append(s.line, w)
			}
		}
		if one := s.line[next : next+1]; s.turns.areContended(one, time.Now()) || !s.decideAhead(head, one) {
			break
		}
	}
	return <-appended
}

// decideAhead reports whether it has decided that one waiter.
func (s *sequencer) decideAhead(head chain.Head, one []*waiter) bool {
	if one[0].control != nil || s.headStartIsOver() {
		return false
	}
	if s.ahead.commit == nil {
		s.ahead = headStart{commit: s.begin(head), began: s.Now()}
	}
	decided := s.decideBatch(s.ahead.commit, one)
	s.ahead.decided += decided
	return decided == 1
}

// abandon takes back all that has been decided and not stored.
func (s *sequencer) abandon() {
	s.fold.discard()
	s.timers.abandoned()
	s.dispatcher.abandoned(s.Transport)
	s.ahead, s.stale = headStart{}, true
}

func (s *sequencer) setAnchor(head chain.Head) {
	if err := s.anchor.Set(head); err != nil {
		s.Logger.Warn("the name of the latest commit could not be written", "error", err)
	}
}
