package workers

import (
	"context"
	"crypto/tls"
	"slices"
	"sync/atomic"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules/egress"
	"github.com/berthworks/berth/internal/workers/gateway"
	"github.com/berthworks/berth/internal/workers/inject"
)

// boxLedger is the gateway.Ledger of one run of a box. It asks whoever leads, and bridges the time between two leaders.
type boxLedger struct {
	leaders *leaders
	run     run
	// followed is set only while Follow runs, since rules that nobody has kept up to date may lack an old denial.
	followed atomic.Pointer[egress.Policy]
	bound    atomic.Pointer[[]events.Binding]
}

func (l *boxLedger) Policy(ctx context.Context, box string) (egress.Policy, error) {
	return ask(ctx, l.leaders, func(ctx context.Context, from leader) (egress.Policy, error) { return from.Policy(ctx, box) }, l.lastPolicy)
}

// lastPolicy leaves out the allowances that a leader would have ended by now.
func (l *boxLedger) lastPolicy() (egress.Policy, bool) {
	last := l.followed.Load()
	if last == nil {
		return nil, false
	}
	return slices.DeleteFunc(slices.Clone(*last), func(rule egress.Rule) bool {
		return rule.Allow && !rule.ExpiresAt.IsZero() && time.Now().After(rule.ExpiresAt)
	}), true
}

// Follow goes on with the next leader. When it returns, the gateway cuts the box's connections.
func (l *boxLedger) Follow(ctx context.Context, box string, changed func(egress.Policy)) error {
	defer l.followed.Store(nil)
	limited, cancel := context.WithCancel(ctx)
	defer cancel()
	unheard := time.AfterFunc(l.leaders.limit, cancel)
	defer unheard.Stop()
	for {
		now, err, heard := l.leaders.current(), errNoLeader, false
		if now.leader != nil {
			during, end := context.WithCancel(limited)
			stop := context.AfterFunc(now.ctx, end)
			err = now.Follow(during, box, func(policy egress.Policy) {
				heard = true
				unheard.Stop()
				l.followed.Store(&policy)
				changed(policy)
			})
			stop()
			end()
		}
		if isFinal(err) && heard || !l.leaders.inFleet.Load() || limited.Err() != nil {
			return err
		}
		if heard {
			unheard.Reset(l.leaders.limit)
		} else if last, known := l.lastPolicy(); known {
			changed(last)
		}
		if now.rest(limited); isFinal(err) {
			return err
		}
	}
}

func (l *boxLedger) Record(ctx context.Context, box string, decisions []events.EgressDecision) error {
	if now := l.leaders.current(); now.leader != nil {
		return now.Record(ctx, box, decisions)
	}
	return errNoLeader
}

// intercept returns nil unless one of the box's secrets is bound to that host and port. No value is kept between requests.
func (l *boxLedger) intercept(ctx context.Context, host string, port uint16) gateway.Carrier {
	if !l.run.HasSecrets {
		return nil
	}
	box, bound := l.run.Ref.Box, l.bindings(ctx)
	binding := events.Binding{Host: host, Port: int(port)}
	if binding.Plaintext = !slices.Contains(bound, binding); !slices.Contains(bound, binding) {
		return nil
	}
	return inject.Host{
		Name: host, Port: binding.Port, Plaintext: binding.Plaintext,
		Certificate: func(ctx context.Context) (*tls.Certificate, error) {
			return ask(ctx, l.leaders, func(ctx context.Context, from leader) (*tls.Certificate, error) {
				return from.certificate(ctx, box, host)
			}, nil)
		},
		Secrets: func(ctx context.Context) ([]inject.Secret, error) {
			return ask(ctx, l.leaders, func(ctx context.Context, from leader) ([]inject.Secret, error) {
				return from.secrets(ctx, box, binding)
			}, nil)
		},
	}.Serve
}

// bindings returns none if they cannot be had, and the host then only gets a placeholder.
func (l *boxLedger) bindings(ctx context.Context) []events.Binding {
	bound, err := ask(ctx, l.leaders, func(ctx context.Context, from leader) ([]events.Binding, error) {
		return from.bindings(ctx, l.run.Ref.Box)
	}, func() ([]events.Binding, bool) {
		if last := l.bound.Load(); last != nil {
			return *last, true
		}
		return nil, false
	})
	if err == nil {
		l.bound.Store(&bound)
	}
	return bound
}
