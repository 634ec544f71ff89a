package workers

import (
	"context"
	"crypto/tls"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/e2b"
	"github.com/berthworks/berth/internal/workers/gateway"
	"github.com/berthworks/berth/internal/workers/inject"
)

const (
	// leaderlessLimit is how long the boxes of a fleet keep their network with no leader, and so may miss a denial.
	leaderlessLimit = 30 * time.Second
	// askAgainAfter is the wait before a leader who has failed to answer is asked again.
	askAgainAfter = 250 * time.Millisecond
)

var errNoLeader = errors.New("this node has no leader")

// leader is whom a node's gateways ask: a Boxes in this process, or one at the other end of a link.
type leader interface {
	gateway.Ledger
	// bindings returns the hosts that a box's secrets are bound to.
	bindings(ctx context.Context, box string) ([]events.Binding, error)
	secrets(ctx context.Context, box string, binding events.Binding) ([]inject.Secret, error)
	certificate(ctx context.Context, box, host string) (*tls.Certificate, error)
	e2bKey(ctx context.Context, box string) (e2b.Key, error)
}

// leaders is the succession of a node's leaders.
type leaders struct {
	// inFleet says that another leader may follow. A single node's boxes are cut off as soon as its ledger fails.
	inFleet atomic.Bool
	limit   time.Duration

	mu  sync.Mutex
	now *reign
}

// reign is the time of one leader, or with none the time between two.
type reign struct {
	leader
	began time.Time
	ctx   context.Context
	end   context.CancelFunc
}

func newLeaders() *leaders {
	s := &leaders{limit: leaderlessLimit}
	s.begin(nil)
	return s
}

// begin is called with the lock held.
func (s *leaders) begin(l leader) *reign {
	if s.now != nil {
		s.now.end()
	}
	s.now = &reign{leader: l, began: time.Now()}
	s.now.ctx, s.now.end = context.WithCancel(context.Background())
	return s.now
}

func (s *leaders) seat(l leader) (unseat func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	mine := s.begin(l)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.now == mine {
			s.begin(nil)
		}
	}
}

func (s *leaders) current() *reign {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.now
}

// rest returns when it is worth asking again.
func (r *reign) rest(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-r.ctx.Done():
	case <-time.After(askAgainAfter):
	}
}

// isFinal reports whether the next leader would say the same.
func isFinal(err error) bool {
	code := protocol.CodeOf(err)
	return err == nil || code == protocol.CodeForbidden || code == protocol.CodeSecretNotFound
}

// ask waits out a change of leader, unless meanwhile has an answer.
func ask[T any](ctx context.Context, s *leaders, question func(context.Context, leader) (T, error), meanwhile func() (T, bool)) (answer T, err error) {
	for asked := time.Now(); ; {
		now := s.current()
		if err = errNoLeader; now.leader != nil {
			answer, err = question(ctx, now.leader)
		} else if now.began.Before(asked) {
			asked = now.began
		}
		if isFinal(err) || !s.inFleet.Load() || ctx.Err() != nil || time.Since(asked) >= s.limit {
			return answer, err
		}
		if meanwhile != nil {
			if last, known := meanwhile(); known {
				return last, nil
			}
		}
		now.rest(ctx)
	}
}
