package simulation

import (
	"slices"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/action"
	"github.com/berthworks/berth/internal/rules/workflow"
)

// pool is a server's engine.Transport, and its workers.
type pool struct {
	*server
	busy     bool
	reserved int
	attempts []*attempt
	beat     time.Time // when the leases were last renewed
}

// attempt is a claim that a worker is busy with.
type attempt struct {
	rules.Claim
	pool    *pool
	revoked bool
	started bool // its command, in the guest
	waits   bool // for an answer from the engine
	ended   bool
	// outcome, once set, is reported at the worker's next step.
	outcome *rules.Outcome
}

// Reserve implements engine.Transport.
func (p *pool) Reserve(rules.Action) (string, bool) {
	if p.busy {
		p.world.struck(busyWorkers)
		return "", false
	}
	p.reserved++
	return p.name, true
}

// Release implements engine.Transport.
func (p *pool) Release(rules.Action) { p.reserved-- }

// Deliver implements engine.Transport.
func (p *pool) Deliver(claim rules.Claim) {
	if p.reserved--; p.dead {
		return
	}
	if _, stored := p.world.models.actions.claims[claim.Action.Claim]; !stored {
		p.world.fail(ErrLostAnswer, "a worker was given the claim %d", claim.Action.Claim)
	}
	p.attempts = append(p.attempts, &attempt{Claim: claim, pool: p})
}

// Revoke implements engine.Transport.
func (p *pool) Revoke(claimed rules.Action) {
	for _, a := range p.attempts {
		a.revoked = a.revoked || a.Action.Claim == claimed.Claim
	}
}

// Lost implements engine.Transport.
func (p *pool) Lost(worker string) bool { return worker != p.name }

func (p *pool) send(actor string, command rules.Command) *call {
	c := p.world.send(actor, command)
	c.from = p.server
	return c
}

// work lets some attempts take a step, in any order.
func (p *pool) work() {
	w := p.world
	p.busy = w.comesUp(busyWorkers)
	p.attempts = slices.DeleteFunc(p.attempts, func(a *attempt) bool { return a.ended })
	for _, i := range w.Perm(len(p.attempts)) {
		a := p.attempts[i]
		if a.waits || w.odds != nil && (w.oneIn(3) || a.revoked && !w.oneIn(3)) { // one that was told to stop may linger
			continue
		}
		if a.outcome == nil && a.Action.Set == workflow.Name {
			a.outcome = a.workOnStep()
		} else if a.outcome == nil {
			a.outcome = w.provider.attempt(w, a)
		}
		if a.outcome != nil && (w.odds == nil || !w.oneIn(4)) {
			a.report()
		}
	}
	if len(p.attempts) > 0 && w.wall.Sub(p.beat).Abs() >= action.Lease/3 {
		var held action.Heartbeat
		for _, a := range p.attempts {
			held.Actions = append(held.Actions, a.Action)
		}
		p.beat = w.wall
		p.send(events.SystemActor, held)
	}
}

func (a *attempt) report() {
	w, claim := a.pool.world, a.Action.Claim
	a.waits = true
	revoked := a.revoked
	c := a.pool.send(events.SystemActor, action.Report{
		Sets: w.sets, Action: a.Action, Outcome: *a.outcome, Backoff: pick(w, 0, 100*time.Millisecond, 3*time.Second),
	})
	c.check = func(answer any) {
		switch ending := w.models.actions.claims[claim]; {
		case answer != true:
		case revoked || ending != claimReported && ending != claimOpen:
			w.fail(ErrStaleResult, "the report on claim %d of %s action %d counted", claim, a.Action.Kind, a.Action.ID)
		case ending == claimOpen:
			w.fail(ErrLostAnswer, "the report on claim %d counted", claim)
		default:
			w.models.actions.claims[claim] = claimAnswered
		}
		w.provider.reported(claim)
	}
	c.then = func(any, error) { a.ended = true }
}
