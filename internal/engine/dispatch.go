package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/engine/deadline"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/action"
	"github.com/berthworks/berth/internal/state"
)

// Transport carries attempts to workers, which answer through Engine.Report and Engine.Heartbeat.
// The sequencer calls it, so no method may block.
type Transport interface {
	// Reserve finds a worker that is free for an action. Deliver or Release follows.
	Reserve(action rules.Action) (worker string, ok bool)
	// Release gives back a reservation whose claim was not stored.
	Release(action rules.Action)
	// Deliver hands over an attempt whose claim is durable.
	Deliver(claim rules.Claim)
	// Revoke says that an attempt, if it is still under way, no longer counts.
	Revoke(action rules.Action)
	// Lost reports whether a worker is known never to report again, so that its leases need not be waited out.
	Lost(worker string) bool
}

// The wait between attempts doubles from the first to the longest, give or take a half.
const (
	firstBackoff   = 100 * time.Millisecond
	longestBackoff = 30 * time.Second
)

// Report stores how an attempt ended. It returns false if the attempt had been superseded, and so did not count.
func (e *Engine) Report(ctx context.Context, claimed rules.Action, outcome rules.Outcome) (bool, error) {
	report := action.Report{Sets: e.config.Rules, Action: claimed, Outcome: outcome}
	if outcome.Retryable {
		report.Backoff = backoffAfter(claimed.Failures)
	}
	return Do[bool](ctx, e, Request{Actor: events.SystemActor, Command: report})
}

func backoffAfter(failures int) time.Duration {
	policy := backoff.NewExponentialBackOff(backoff.WithInitialInterval(firstBackoff), backoff.WithMultiplier(2),
		backoff.WithMaxInterval(longestBackoff), backoff.WithMaxElapsedTime(0))
	for range min(failures, 32) {
		policy.NextBackOff()
	}
	return policy.NextBackOff()
}

// Heartbeat renews the leases of attempts that are still under way.
func (e *Engine) Heartbeat(ctx context.Context, claimed []rules.Action) error {
	_, err := Do[any](ctx, e, Request{Actor: events.SystemActor, Command: action.Heartbeat{Actions: claimed}})
	return err
}

// dispatcher mirrors the pending actions.
type dispatcher struct {
	// waiting has the unclaimed actions by node and kind, so that one refusal by the transport answers for a whole line.
	waiting map[string]*deadline.Queue
	claimed map[string]rules.Action
	orphans []string // claimed by workers that are lost
	// delivered has the attempts that the transport was given and still takes to count, by their claims.
	delivered map[uint64]rules.Action

	// What the transport hears once the commit is durable: of the one that is being decided, and the one being appended.
	decided, sealed news
}

type news struct {
	deliveries  []rules.Claim
	revocations []rules.Action
}

func lineOf(a rules.Action) string { return a.Node + "\x00" + a.Kind }

func (p *dispatcher) load(v *state.View, transport Transport) {
	p.waiting, p.claimed, p.orphans = map[string]*deadline.Queue{}, map[string]rules.Action{}, nil
	for key, pending := range rules.Actions.Scan(v, "", "") {
		p.place(key, pending, time.Time{})
		if pending.Worker != "" && transport.Lost(pending.Worker) {
			p.orphans = append(p.orphans, key)
		}
	}
	// A commit that was given up may have been stored all the same. The transport hears of what it superseded with the
	// next one, which proves that these rows are the latest.
	p.decided.revocations = nil
	for claim, held := range p.delivered {
		if p.claimed[rules.ActionKey(held.ID)].Claim != claim {
			p.decided.revocations = append(p.decided.revocations, held)
		}
	}
}

func (p *dispatcher) place(key string, pending rules.Action, now time.Time) {
	if pending.Worker != "" {
		p.claimed[key] = pending
		return
	}
	line := lineOf(pending)
	if p.waiting[line] == nil {
		p.waiting[line] = &deadline.Queue{}
	}
	p.waiting[line].Set(key, latest(pending.Due, now))
}

// track follows the rows that a unit changed. A waiting action that was dropped leaves its line when its turn comes.
func (p *dispatcher) track(tx *state.Tx, now time.Time) {
	for key := range rules.Actions.Changed(tx) {
		current, pending := rules.Actions.Get(&tx.View, key)
		if held, ok := p.claimed[key]; ok && (current.Worker == "" || current.Claim != held.Claim) {
			p.decided.revocations = append(p.decided.revocations, held)
			delete(p.claimed, key)
		}
		if pending {
			p.place(key, current, now)
		}
	}
}

// nextRetry returns the earliest time after now at which a waiting action falls due.
func (p *dispatcher) nextRetry(now time.Time) (next time.Time, ok bool) {
	for _, queue := range p.waiting {
		if _, due, waits := queue.Next(); waits && due.After(now) && (!ok || due.Before(next)) {
			next, ok = due, true
		}
	}
	return next, ok
}

func (p *dispatcher) seal() { p.sealed, p.decided = p.decided, news{} }

// committed tells the transport what the sealed commit decided.
func (p *dispatcher) committed(transport Transport) {
	for _, claim := range p.sealed.deliveries {
		p.delivered[claim.Action.Claim] = claim.Action
		transport.Deliver(claim)
	}
	for _, revoked := range p.sealed.revocations {
		delete(p.delivered, revoked.Claim)
		transport.Revoke(revoked)
	}
	p.sealed = news{}
}

// abandoned frees the workers that were reserved for a commit that was not stored.
func (p *dispatcher) abandoned(transport Transport) {
	for _, claim := range slices.Concat(p.sealed.deliveries, p.decided.deliveries) {
		transport.Release(claim.Action)
	}
	p.sealed, p.decided = news{}, news{}
}

// releaseOrphans ends the attempts of lost workers, until the commit holds limit bytes.
func (s *sequencer) releaseOrphans(d *openCommit, limit int) {
	for ; len(s.dispatcher.orphans) > 0 && d.size() < limit; s.dispatcher.orphans = s.dispatcher.orphans[1:] {
		orphan, held := s.dispatcher.claimed[s.dispatcher.orphans[0]]
		if !held {
			continue
		}
		err := s.unit(d, func() error {
			return d.emit(events.SystemActor, 0, []rules.NewEvent{action.WorkerLost(orphan, d.next.Time)})
		})
		if err != nil {
			s.Logger.Error("an attempt of a lost worker is left to its lease", "action", orphan.ID, "error", err)
		}
	}
}

// claimActions gives due actions to free workers, and reports whether the commit had room for all of them.
func (s *sequencer) claimActions(d *openCommit) bool {
	for _, line := range slices.Sorted(maps.Keys(s.dispatcher.waiting)) {
		if !s.claimLine(d, s.dispatcher.waiting[line]) {
			return false
		}
	}
	return true
}

func (s *sequencer) claimLine(d *openCommit, queue *deadline.Queue) bool {
	view := &s.fold.tx.View
	for {
		key, due, ok := queue.Next()
		if !ok || due.After(d.next.Time) {
			return true
		}
		pending, ok := rules.Actions.Get(view, key)
		if !ok || pending.Worker != "" {
			queue.Remove(key)
			continue
		}
		worker, free := s.Transport.Reserve(pending)
		if !free {
			return true
		}
		var claim rules.Claim
		err := s.unit(d, func() error {
			if err := d.emit(events.SystemActor, 0, []rules.NewEvent{action.Claim(pending, worker)}); err != nil {
				return err
			}
			claim.Action, _ = rules.Actions.Get(view, key)
			claim.Brief = s.fold.sets.Named(pending.Set).Brief(view, claim.Action)
			return nil
		})
		if err == nil {
			s.dispatcher.decided.deliveries = append(s.dispatcher.decided.deliveries, claim)
			continue
		}
		pending.Worker = worker
		s.Transport.Release(pending)
		if errors.Is(err, errCommitFull) {
			return false
		}
		s.Logger.Error("an action could not be claimed", "action", pending.ID, "error", err)
		queue.Set(key, d.next.Time.Add(brokenRuleDelay))
	}
}
