package filesync

import (
	"context"
	"errors"
	"io"
	"time"
)

// What has failed is tried again after a time that grows, and that is several times what the attempt took.
const (
	firstRetry, lastRetry = time.Second, 30 * time.Second
	retryShare            = 5
)

func retryDelay(retries int, took time.Duration) time.Duration {
	const enoughDoublings = 16
	return max(min(firstRetry<<min(retries, enoughDoublings), lastRetry), retryShare*took)
}

// run is a session for the length of one connection.
type run struct {
	*Session
	ctx      context.Context
	box      *peer
	compared *comparison
	// failed holds the steps that are not tried again until the retry is due, by side and path.
	failed     [sides]map[string][]task
	namesHeld  int
	done       int64
	progressAt time.Time
	// afterDelivery is set while the first scan is still to come, if a delivery was expected before it.
	afterDelivery bool
}

// setback is a failure of a whole side that may pass. The connection is still good.
type setback struct {
	at  side
	err error
}

func (s setback) Error() string { return s.at.folder() + ": " + printable(causeOf(s.err)) }

// Run syncs and watches until ctx ends or conn fails, and stays up while the sync is halted. It closes conn, and once
// it returns nothing more is written. Call it again for each new connection.
func (s *Session) Run(ctx context.Context, conn io.ReadWriteCloser) error {
	if err := s.acquire(ctx, s.running); err != nil {
		_ = conn.Close()
		return err
	}
	defer func() { <-s.running }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.open, cancel)()
	s.enter(phaseConnecting)
	defer s.enter(phaseIdle)
	box, hangUp := connect(ctx, conn)
	defer hangUp()

	err := box.greet(s.cfg.Remote, s.pairing)
	if err == nil {
		err = s.takeTurn(ctx)
	}
	if err == nil {
		defer s.local.startWatching()()
		s.endTurn()
		err = (&run{Session: s, ctx: ctx, box: box}).loop()
	}
	if ctx.Err() != nil {
		return ctx.Err()
	} else if s.open.Err() != nil { // which is about to end ctx
		return context.Canceled
	}
	return err
}

func (r *run) loop() error {
	var retry <-chan time.Time
	retries := 0
	for first := true; ; first = false {
		began := time.Now()
		troubled, err := r.turnOnce(first)
		switch {
		case err != nil:
			return err
		case !troubled:
			retry, retries = nil, 0
		case retry == nil:
			retry, retries = time.After(retryDelay(retries, time.Since(began))), retries+1
		}
		select {
		case <-r.ctx.Done():
			return r.ctx.Err()
		case _, open := <-r.box.frames:
			if open {
				return errMalformed
			}
			return r.box.err
		case <-r.box.stirred:
			r.box.stale = true
		case <-r.local.watcher.stirred:
		case <-r.woken:
		case <-retry:
			retry = nil
			r.forgetFailures()
		}
	}
}

// turnOnce runs a cycle and answers the flushes that were waiting. It reports whether a retry is needed.
func (r *run) turnOnce(first bool) (troubled bool, err error) {
	if err := r.takeTurn(r.ctx); err != nil {
		return false, err
	}
	defer r.endTurn()
	if first {
		r.afterDelivery = r.book.delivery
	}
	flushes := r.waitingFlushes()
	err = r.cycle(first || len(flushes) > 0 || r.Status().Phase == phaseScanning)
	failure, passing := errors.AsType[setback](err)
	switch {
	case r.ctx.Err() != nil:
		return false, r.ctx.Err()
	case errors.Is(err, ErrHalted):
		r.report(func(status *Status) {
			status.Phase, status.Halted, status.Done, status.Total = phaseHalted, r.standing.Halted, 0, 0
		})
		flushes = r.waitingFlushes()
	case passing:
		r.report(func(status *Status) {
			status.Phase, status.Problems, status.Done, status.Total = phaseWatching, []string{failure.Error()}, 0, 0
		})
	case err != nil:
		return false, err // the flushes wait for the next connection
	}
	for _, f := range flushes {
		r.dismiss(f)
		f.done <- err
	}
	return passing || err == nil && (len(r.failed[onDevice])+len(r.failed[inBox]) > 0 || r.unsaved() != nil), nil
}

func (r *run) unsaved() error {
	if r.ancestor.err != nil {
		return r.ancestor.err
	}
	return r.unstored
}

func (r *run) forgetFailures() { r.failed, r.namesHeld = [sides]map[string][]task{}, 0 }

func (r *run) fail(at side, t task) {
	if r.failed[at] == nil || len(r.failed[at]) >= maxEntries {
		r.failed[at] = map[string][]task{}
	}
	// A path has two steps at most: one that deletes, and one that makes.
	kept := []task{t}
	for _, other := range r.failed[at][t.path] {
		if (other.to == nil) != (t.to == nil) {
			kept = append(kept, other)
		}
	}
	r.failed[at][t.path] = kept
}

// failure returns why the very same step has failed, if it has.
func (r *run) failure(at side, s step) error {
	for _, t := range r.failed[at][s.path] {
		if t.from.Equal(s.from, false) && t.to.Equal(s.to, false) {
			return t.err
		}
	}
	return nil
}
