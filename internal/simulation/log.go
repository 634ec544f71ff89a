package simulation

import (
	"context"
	"errors"
	"slices"

	"github.com/berthworks/berth/internal/engine"
)

var (
	errTimedOut    = errors.New("the log did not answer")
	errWrongNumber = errors.New("the log expects another number")
)

// sharedLog is what is about to go wrong with the world's Log.
type sharedLog struct {
	armed       Fault // for the next append
	badReplica  bool  // for the next read
	cutsRebuild bool
	late        *engine.Record
}

func (w *world) store(number uint64, stored []byte) error {
	if number != uint64(len(w.Outcome.Log))+1 {
		return errWrongNumber
	}
	w.Outcome.Log = append(w.Outcome.Log, slices.Clone(stored))
	w.models.follow(stored)
	return nil
}

// landLate may store the append whose sender has given up on it.
func (l *sharedLog) landLate(w *world) {
	if l.late != nil && (w.odds == nil || w.oneIn(3)) {
		l.land(w)
	}
}

func (l *sharedLog) land(w *world) {
	if late := l.late; late != nil {
		if l.late = nil; w.store(late.Number, late.Stored) == nil {
			w.struck(lateAppend)
		}
	}
}

// link is one server's engine.Log.
type link struct {
	*server
	// Each lasts until the end of the step.
	down, appendsFail error
}

func (l *link) failure() error {
	if l.dead {
		return errTimedOut
	}
	return l.down
}

// Append implements engine.Log.
func (l *link) Append(_ context.Context, number uint64, stored []byte) error {
	if err := errors.Join(l.failure(), l.appendsFail); err != nil {
		return err
	}
	w := l.world
	fault := w.log.armed
	if w.log.armed = ""; len(stored)%2 == 0 { // as good as a coin, which cannot be tossed here
		w.log.land(w)
	}
	if fault == "" {
		return w.store(number, stored)
	}
	l.troubled = true
	if fault == lateAppend {
		w.log.late, l.appendsFail = &engine.Record{Number: number, Stored: slices.Clone(stored)}, errTimedOut
		return errTimedOut
	}
	w.struck(fault)
	if fault == crashAfter || fault == lostAck || fault == blackout {
		_ = w.store(number, stored) // the sender learns nothing either way
	}
	switch fault {
	case crashBefore, crashAfter:
		l.dead = true
	case noQuorum, blackout:
		l.down = engine.ErrNoQuorum
	case fullDisk:
		return engine.ErrNoSpace
	}
	return errTimedOut
}

// Last implements engine.Log.
func (l *link) Last(context.Context) (uint64, error) {
	if w := l.world; w.log.cutsRebuild && l.machine.disk.wasReset {
		w.log.cutsRebuild, l.down = false, engine.ErrNoQuorum
		w.struck(cutRebuild)
	}
	return uint64(len(l.world.Outcome.Log)), l.failure()
}

// Read implements engine.Log.
func (l *link) Read(_ context.Context, from uint64, limit int) (records []engine.Record, _ error) {
	w := l.world
	for number := from; number <= uint64(len(w.Outcome.Log)) && len(records) < limit; number++ {
		records = append(records, engine.Record{Number: number, Stored: w.Outcome.Log[number-1]})
	}
	if w.log.badReplica && len(records) > 0 {
		w.log.badReplica = false
		w.struck(badReplica)
		if middle := len(records) / 2; len(records)%2 == 1 {
			records = slices.Delete(records, middle, middle+1)
		} else {
			records[middle].Stored = records[middle].Stored[1:]
		}
	}
	return records, l.failure()
}
