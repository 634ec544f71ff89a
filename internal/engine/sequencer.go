package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/engine/chain"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// A commit is shared out so that none of timers, commands and claims can crowd out the others.
const (
	timersUpTo   = events.MaxCommitSize / 4
	commandsUpTo = events.MaxCommitSize * 3 / 4
)

// maxRounds bounds how often one batch is decided again because the log had moved on.
const maxRounds = 8

// sequencer is the one goroutine that writes the store. It takes all the requests that are waiting, decides each in turn,
// and appends one commit: group commit with no linger.
type sequencer struct {
	Config
	rows       *state.Backlog
	fold       fold
	anchor     *chain.Anchor
	watchers   *watchers
	tail       *tail
	turns      turns
	clock      clock
	timers     timers
	dispatcher dispatcher

	queue chan *waiter // nil if it is stepped by hand
	line  []*waiter    // taken from the queue, and not yet answered
	ahead headStart

	epoch uint64 // the one that this engine leads, or 0
	// stale is set while the mirrors of timers and actions hold changes that were not stored.
	stale bool
	// unclaimed is set when the last commit had no room for every claim.
	unclaimed bool
	halted    error
}

func (s *sequencer) run(ctx context.Context) {
	wake := time.NewTimer(tickInterval)
	defer wake.Stop()
	var synced time.Time
	for {
		if len(s.line) == 0 {
			select {
			case w := <-s.queue:
				s.line = append(s.line, w)
			case <-wake.C:
			case <-ctx.Done():
				return
			}
		}
		for len(s.line) < queueLimit && len(s.queue) > 0 {
			s.line = append(s.line, <-s.queue)
		}
		inTurn := s.ahead.decided + len(s.turns.take(s.line[s.ahead.decided:], time.Now()))
		served, err := s.serve(ctx, s.line[:inTurn])
		for _, w := range s.line[:served] {
			close(w.done)
		}
		s.line = slices.Delete(s.line, 0, served)

		if time.Since(synced) >= tickInterval {
			synced = time.Now()
			if err := s.anchor.Sync(); err != nil {
				s.Logger.Warn("the name of the latest commit could not be synced", "error", err)
			}
		}
		if err != nil {
			wake.Reset(tickInterval)
		} else {
			wake.Reset(s.untilNextDuty())
		}
	}
}

func (s *sequencer) untilNextDuty() time.Duration {
	if s.epoch == 0 {
		return tickInterval
	}
	if s.unclaimed || s.stale || len(s.dispatcher.orphans) > 0 {
		return 0
	}
	wait, now := tickInterval, s.clock.now
	if _, due, ok := s.timers.queue.Next(); ok {
		wait = min(wait, due.Sub(now))
	}
	if due, ok := s.dispatcher.nextRetry(now); ok {
		wait = min(wait, due.Sub(now))
	}
	return wait
}

// serve answers the first waiters of the batch, at least one if there is any. An error is the answer to all of those.
func (s *sequencer) serve(ctx context.Context, batch []*waiter) (served int, err error) {
	defer func() {
		if err != nil {
			for _, w := range batch[:served] {
				w.answer, w.err = nil, err
			}
		}
	}()
	if s.halted != nil {
		return len(batch), s.halted
	}
	for i, w := range batch {
		if w.control == nil {
			continue
		}
		if i == 0 {
			return 1, s.explain(ctx, w.control(s, ctx))
		}
		batch = batch[:i]
		break
	}
	for range maxRounds {
		served, err = s.round(ctx, batch)
		switch {
		case errors.Is(err, errBehind):
			err = s.catchUp(ctx)
		case errors.Is(err, state.ErrDamaged):
			err = s.rebuild(ctx, err.Error())
		default:
			return served, s.explain(ctx, err)
		}
		if err != nil {
			return len(batch), s.explain(ctx, err)
		}
	}
	return len(batch), retryable(protocol.CodeUnavailable, "the log keeps changing under this server")
}

// explain gives a failure its code, and halts the sequencer if the log cannot be trusted.
func (s *sequencer) explain(ctx context.Context, err error) error {
	switch code := protocol.CodeOf(err); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return errStopped()
	case code == protocol.CodeLogDamaged || code == protocol.CodeFormatTooNew:
		s.Logger.Error("the engine has halted", "error", err)
		s.halted, s.epoch = err, 0
		return err
	case code != "":
		return err
	case errors.Is(err, ErrNoSpace):
		s.Logger.Error("a commit could not be stored", "error", err)
		return protocol.Errorf(protocol.CodeDiskFull, "free some space on the disk that holds berth's home, then try again",
			"the disk is full, so the request could not be stored")
	case errors.Is(err, ErrNoQuorum):
		s.Logger.Warn("waiting for the log", "because", err)
		return retryable(protocol.CodeUnavailable, "%v", err)
	default:
		s.Logger.Error("the log or the projections failed", "error", err)
		return retryable(protocol.CodeUnavailable, "the server cannot use its store: %v", err)
	}
}

// begin starts the commit that follows head, with what is due.
func (s *sequencer) begin(head chain.Head) *openCommit {
	if s.stale && s.epoch != 0 {
		s.timers.forget()
		s.dispatcher.load(&s.fold.tx.View, s.Transport)
		s.stale = false
	}
	d := s.open(head, s.epoch, head.Incarnation)
	d.lowDisk = s.LowDisk()
	if s.epoch != 0 {
		s.releaseOrphans(d, timersUpTo)
		s.fireTimers(d, timersUpTo)
	}
	return d
}

// round decides a batch once, but for those at its front who have had a head start. Its answers hold only if it returns
// no error.
func (s *sequencer) round(ctx context.Context, batch []*waiter) (served int, err error) {
	view, d, served := &s.fold.tx.View, s.ahead.commit, s.ahead.decided
	if d == nil {
		d = s.begin(s.fold.head)
	} else if s.headStartIsOver() {
		batch = batch[:served]
	}
	s.ahead = headStart{}
	defer func() {
		if err != nil {
			s.abandon()
		}
	}()
	served += s.decideBatch(d, batch[served:])
	if s.epoch != 0 {
		s.unclaimed = !s.claimActions(d)
	}
	switch {
	case view.Err() != nil:
		return served, view.Err()
	case d.size() > 0:
		return served, s.commit(ctx, d, served)
	case len(batch) == 0 && s.epoch != 0:
		return 0, nil
	}
	// No commit will prove that these answers came from the latest rows, so the log is asked.
	return served, s.confirmHead(ctx)
}

func (s *sequencer) now(floor time.Time) time.Time {
	now, outage := s.clock.read(floor)
	if outage {
		s.timers.awake = now
	}
	return now
}

func (s *sequencer) decideBatch(d *openCommit, batch []*waiter) (served int) {
	for i, w := range batch {
		if w.request.Command == nil {
			continue
		}
		if d.size() >= commandsUpTo {
			return i
		}
		w.err = s.unit(d, func() (err error) {
			w.answer, err = s.decide(d, w.request)
			return err
		})
		if errors.Is(w.err, errCommitFull) {
			return i
		} else if w.err != nil {
			w.answer = nil
		}
	}
	return len(batch)
}

func (s *sequencer) decide(d *openCommit, request Request) (answer any, err error) {
	view, now := &s.fold.tx.View, d.next.Time
	if request.Key != "" && !crashpoint.Planted("forgotten-key") {
		if first, err := firstAnswer(view, request, now); err != nil {
			return nil, err
		} else if first != nil {
			return first, nil
		}
	}
	if s.epoch == 0 {
		return nil, retryable(protocol.CodeUnavailable, "node %s does not lead the log", s.Node)
	}
	if _, essential := request.Command.(rules.Essential); d.lowDisk != nil && !essential {
		return nil, d.lowDisk
	}
	call := rules.Call{Now: now, Actor: request.Actor, Due: s.timers.due}
	decision := rules.Decision{Then: request.Command}
	d.through = request.through
	for decision.Then != nil {
		if decision, err = decision.Then.Decide(view, call); err == nil {
			err = s.Rules.Vet(view, call, decision.Events)
		}
		if err != nil {
			return nil, err
		}
		if err := d.emit(request.Actor, 0, decision.Events); err != nil {
			return nil, err
		}
		for _, lease := range decision.Heartbeats {
			if _, set := rules.Timers.Get(view, lease); set {
				s.timers.heard[lease] = now
			}
		}
	}
	if decision.Answer != nil {
		answer = decision.Answer(view)
	}
	if request.Key != "" {
		if err = d.remember(request, answer); crashpoint.Planted("unstored-change") {
			d.undo()
		}
	}
	return answer, err
}

// unit adds what decide emits to the commit, whole or not at all. A rule that panics costs only its own unit.
func (s *sequencer) unit(d *openCommit, decide func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a rule panicked: %v", cause)
			s.Logger.Error("a rule panicked", "cause", cause, "stack", string(debug.Stack()))
		}
		if err != nil {
			d.undo()
		}
	}()
	if err := decide(); err != nil {
		return err
	}
	if err := d.fits(); err != nil {
		return err
	}
	s.timers.track(s.fold.tx, d.next.Number)
	s.dispatcher.track(s.fold.tx, d.next.Time)
	d.keep()
	return nil
}

func (s *sequencer) close() error {
	if err := s.rows.Close(); err != nil {
		s.Logger.Warn("the next start will fold the latest commits again", "because", err)
	}
	return s.anchor.Close()
}
