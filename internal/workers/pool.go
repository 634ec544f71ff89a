// Package workers does what events ask for: it is all of berth that touches boxes.
//
//	pool := workers.NewPool(node, boxes, logger) // the engine's Transport
//	pool.Start(engine)
//
// A worker is told all that it needs with its claim, and never reads the projections. Any action may be attempted twice.
// The package is there for the root package to wire; providers implement package provider.
package workers

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/action"
)

// closeWait is how long a provider that hangs can hold up the end of a server.
const closeWait = 5 * time.Second

// Reporter is where workers send their results: the engine, or a link to it.
type Reporter interface {
	Report(ctx context.Context, claimed rules.Action, outcome rules.Outcome) (counted bool, err error)
	Heartbeat(ctx context.Context, claimed []rules.Action) error
}

// Performer attempts actions.
type Performer interface {
	// Reaches reports whether the actions of a node can be attempted now.
	Reaches(node string) bool
	// Slots returns how many attempts of a kind may run at once on a node, or 0 for any number.
	Slots(kind string) int
	// Perform makes one attempt. Its context ends if the attempt is superseded or the server stops.
	Perform(ctx context.Context, claim rules.Claim) rules.Outcome
	// Settled is called once an attempt's outcome is durable and has counted.
	Settled(ctx context.Context, claim rules.Claim, outcome rules.Outcome)
}

// Pool runs the actions of all nodes in this process, a goroutine each.
type Pool struct {
	// name is new with each pool, which is how the attempts of an earlier one are known to be lost.
	name      string
	performer Performer
	logger    *slog.Logger

	ctx      context.Context
	stop     context.CancelFunc
	reporter Reporter
	group    sync.WaitGroup

	mu      sync.Mutex
	taken   map[line]int       // slots
	running map[uint64]attempt // by the position of their claim
}

type line struct{ node, kind string }

func lineOf(a rules.Action) line { return line{a.Node, a.Kind} }

type attempt struct {
	action rules.Action
	cancel context.CancelFunc
}

// NewPool returns a pool that takes no action until Start.
func NewPool(node string, performer Performer, logger *slog.Logger) *Pool {
	p := &Pool{
		name: node + "/" + ident.New(), performer: performer, logger: logger,
		taken: map[line]int{}, running: map[uint64]attempt{},
	}
	p.ctx, p.stop = context.WithCancel(context.Background())
	return p
}

// Start lets the pool take actions.
func (p *Pool) Start(reporter Reporter) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reporter = reporter
	p.group.Go(p.keepLeases)
}

// Close interrupts all attempts without reporting them, and waits. The next server takes them up again.
func (p *Pool) Close() error {
	p.mu.Lock()
	p.stop()
	p.mu.Unlock()
	ended := make(chan struct{})
	go func() {
		p.group.Wait()
		close(ended)
	}()
	select {
	case <-ended:
	case <-time.After(closeWait):
		p.logger.Warn("a provider does not heed the stop, and is left behind")
	}
	return nil
}

// Reserve implements engine.Transport. An action that names no node can be done wherever the leader is.
func (p *Pool) Reserve(pending rules.Action) (string, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	slots := p.performer.Slots(pending.Kind)
	if pending.Node != "" && !p.performer.Reaches(pending.Node) || p.reporter == nil || p.ctx.Err() != nil || slots > 0 && p.taken[lineOf(pending)] >= slots {
		return "", false
	}
	p.taken[lineOf(pending)]++
	return p.name, true
}

// Release implements engine.Transport.
func (p *Pool) Release(claimed rules.Action) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.taken[lineOf(claimed)]--
}

// Deliver implements engine.Transport.
func (p *Pool) Deliver(claim rules.Claim) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancel(p.ctx)
	p.running[claim.Action.Claim] = attempt{claim.Action, cancel}
	p.group.Go(func() {
		defer cancel()
		p.attempt(ctx, claim)
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.running, claim.Action.Claim)
	})
}

// Revoke implements engine.Transport.
func (p *Pool) Revoke(claimed rules.Action) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if running, ok := p.running[claimed.Claim]; ok {
		running.cancel()
	}
}

// Lost implements engine.Transport. Only the leader has a pool.
func (p *Pool) Lost(worker string) bool { return worker != p.name }

func (p *Pool) attempt(ctx context.Context, claim rules.Claim) {
	crashpoint.Reach("worker." + claim.Action.Kind + ".claimed")
	outcome := p.performer.Perform(ctx, claim)
	crashpoint.Reach("worker." + claim.Action.Kind + ".performed")
	// Before the report, so that its commit can already give the slot to the next action.
	p.Release(claim.Action)

	// Even a superseded attempt reports, since the rules may have to undo what it did.
	policy := backoff.NewExponentialBackOff(backoff.WithInitialInterval(100*time.Millisecond),
		backoff.WithMaxInterval(action.Lease/6), backoff.WithMaxElapsedTime(0))
	counted, _ := backoff.RetryNotifyWithData(func() (bool, error) {
		return p.reporter.Report(p.ctx, claim.Action, outcome)
	}, backoff.WithContext(policy, p.ctx), func(err error, _ time.Duration) {
		p.logger.Warn("a result could not be stored yet", "action", claim.Action.ID, "error", err)
	})
	if counted {
		p.performer.Settled(p.ctx, claim, outcome)
	}
}

func (p *Pool) keepLeases() {
	ticker := time.NewTicker(action.Lease / 3)
	defer ticker.Stop()
	for {
		select {
		case <-p.ctx.Done():
			return
		case <-ticker.C:
		}
		if held := p.held(); len(held) > 0 {
			if err := p.reporter.Heartbeat(p.ctx, held); err != nil && p.ctx.Err() == nil {
				p.logger.Warn("the leases of running actions could not be renewed", "error", err)
			}
		}
	}
}

func (p *Pool) held() []rules.Action {
	p.mu.Lock()
	defer p.mu.Unlock()
	held := make([]rules.Action, 0, len(p.running))
	for _, running := range p.running {
		held = append(held, running.action)
	}
	return held
}
