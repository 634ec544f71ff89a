package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine/chain"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/state"
)

// LogSubject is that of the events about the log itself.
const LogSubject = "log/0"

func isCoded(err error) bool { return protocol.CodeOf(err) != "" }

func openSequencer(ctx context.Context, config Config, watchers *watchers, tail *tail) (*sequencer, error) {
	rows := state.NewBacklog(config.Store)
	s := &sequencer{
		Config: config, rows: rows, watchers: watchers, tail: tail, clock: clock{wall: config.Now},
		fold:   fold{tx: rows.NewTx(), sets: config.Rules},
		timers: timers{heard: map[string]time.Time{}}, dispatcher: dispatcher{delivered: map[uint64]rules.Action{}},
	}
	if err := s.restore(ctx); err != nil {
		return nil, err
	}
	var err error
	s.anchor, err = chain.OpenAnchor(config.AnchorPath)
	return s, err
}

// restore checks the log against all that is known of it, and brings the rows up to its end.
func (s *sequencer) restore(ctx context.Context) error {
	last, err := lastOf(ctx, s.Log)
	if err != nil {
		return err
	}
	anchor := chain.ReadAnchor(s.AnchorPath)
	at, found := cursors.Get(&s.fold.tx.View, "")
	if known := max(anchor.Number, at.Head.Number); known > last {
		return lostTail(last, known)
	}
	if err := s.expectHash(ctx, anchor); err != nil {
		return err
	}
	switch {
	case s.fold.tx.Err() != nil:
		return s.rebuild(ctx, s.fold.tx.Err().Error())
	case !found && last == 0:
		return nil
	case !found:
		return s.rebuild(ctx, "there are none")
	case at.Version != rules.Version:
		return s.rebuild(ctx, fmt.Sprintf("they are of version %d, not %d", at.Version, rules.Version))
	case s.expectHash(ctx, at.Head) != nil:
		// If it is the log that changed, the rebuild finds the place.
		return s.rebuild(ctx, "they were not made from this log")
	}
	s.fold.head = at.Head
	return s.catchUp(ctx)
}

func (s *sequencer) expectHash(ctx context.Context, head chain.Head) error {
	if head.Number == 0 {
		return nil
	}
	return readLog(ctx, s.Log, head.Number, head.Number, func(record Record) error { return checkHash(record, head.Hash) })
}

func checkHash(record Record, hash string) error {
	if chain.Hash(record.Stored) != hash {
		return chain.Damaged(record.Number, "its bytes are not those that were stored")
	}
	return nil
}

// catchUp folds the commits that this engine has not seen, and steps down if one of them began another epoch.
func (s *sequencer) catchUp(ctx context.Context) error {
	err := s.foldToEnd(ctx)
	if errors.Is(err, state.ErrDamaged) {
		return s.rebuild(ctx, err.Error())
	}
	return err
}

// rebuild throws the rows away and makes them again from the log.
func (s *sequencer) rebuild(ctx context.Context, why string) error {
	s.Logger.Info("rebuilding the projections", "because", why)
	s.fold = fold{tx: s.rows.NewTx(), sets: s.Rules} // first, since the old one is void even if the reset fails
	if err := s.rows.Reset(); err != nil {
		return err
	}
	return s.foldToEnd(ctx)
}

func (s *sequencer) foldToEnd(ctx context.Context) error {
	s.stale = true
	last, err := lastOf(ctx, s.Log)
	if err != nil {
		return err
	}
	err = s.fold.catchUp(ctx, s.Log, last, s.Progress)
	// A fold that fails may still have come to the log's end, where the expected number no longer fences this engine.
	if err == nil || s.fold.head.Epoch > s.epoch {
		s.stepDownIfDeposed()
	}
	if err != nil {
		return err
	}
	s.rows.Refilled()
	if s.anchor != nil && last > 0 {
		s.setAnchor(s.fold.head)
	}
	s.watchers.wakeAll()
	return nil
}

func (s *sequencer) stepDownIfDeposed() {
	if s.epoch != 0 && s.epoch != s.fold.head.Epoch {
		s.Logger.Warn("another node has taken over the log", "epoch", s.fold.head.Epoch)
		s.epoch = 0
	}
}

// lead appends the first commit of a new epoch. Of two engines that try at once, the log takes one first.
func (s *sequencer) lead(ctx context.Context) error {
	for range maxRounds {
		err := s.startEpoch(ctx)
		if err == nil {
			return nil
		}
		s.abandon()
		switch {
		case errors.Is(err, errBehind):
			err = s.catchUp(ctx)
		case errors.Is(err, state.ErrDamaged):
			err = s.rebuild(ctx, err.Error())
		}
		if err != nil {
			return err
		}
	}
	return retryable(protocol.CodeUnavailable, "another node keeps writing to the log")
}

func (s *sequencer) startEpoch(ctx context.Context) error {
	head := s.fold.head
	d := s.open(head, head.Epoch+1, cmp.Or(head.Incarnation, s.chance.name()))
	newEvents := []rules.NewEvent{{Subject: LogSubject, Payload: &events.LogEpochStarted{
		Installation: cmp.Or(rules.Installation(&s.fold.tx.View), s.chance.name()), Epoch: d.next.Epoch, Node: s.Node,
	}}}
	if err := d.emit(events.SystemActor, 0, newEvents); err != nil {
		return err
	}
	if err := s.commit(ctx, d, 0); err != nil {
		return err
	}
	s.epoch, s.stale, s.timers.awake = d.next.Epoch, true, d.next.Time
	if s.fold.head.Epoch > s.epoch { // the commit's rows were rebuilt, and with them those of a successor
		s.stepDownIfDeposed()
	}
	return nil
}
