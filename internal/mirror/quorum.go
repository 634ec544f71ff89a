package mirror

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
)

const (
	// maxBacklog bounds the calls to one server that nobody waits for. What does not fit is left to levelling.
	maxBacklog = 64
	// retriesPerWait is how often a call that waits for a majority tries those who have failed or have just linked.
	retriesPerWait = 50
)

func unavailable(format string, args ...any) error {
	return protocol.Errorf(protocol.CodeUnavailable, "see which servers are away with `berth node ls`, and try again once they are back", format, args...)
}

func errTermEnded() error {
	return protocol.Errorf(protocol.CodeUnavailable, "try again", "this server no longer leads")
}

type outcome[Answer any] struct {
	peer   *peer
	answer Answer
	err    error
}

// attempt is a call to one peer that can outlast its caller.
type attempt struct {
	peer   *peer
	cancel context.CancelFunc

	mu           sync.Mutex
	done, queued bool
}

// begin runs do in the background. A peer that fails it has fallen behind.
func (m *Leader) begin(p *peer, do func(context.Context) error) *attempt {
	ctx, cancel := context.WithCancel(p.attached)
	a := &attempt{peer: p, cancel: cancel}
	m.spawn(func() {
		defer cancel()
		if do(ctx) != nil {
			p.fallBehind()
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.done = true; a.queued {
			p.backlog.Add(-1)
		}
	})
	return a
}

// leave lets the attempt go on alone, if the peer's backlog has room for it.
func (a *attempt) leave() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.done {
		return
	}
	if a.queued = true; a.peer.backlog.Add(1) > maxBacklog {
		a.cancel()
	}
}

// tell makes a call that nobody waits for.
func (m *Leader) tell(p *peer, do func(context.Context) error) {
	if p.backlog.Load() < maxBacklog {
		m.begin(p, do).leave()
	} else {
		p.fallBehind()
	}
}

// majority calls every peer, and returns as soon as the quorum has answered. It tries again until wait has passed, and
// after that waits only for calls that are getting on.
func majority[Answer any](ctx context.Context, m *Leader, wait time.Duration, do func(context.Context, *peer) (Answer, error)) ([]Answer, error) {
	var (
		deadline = time.Now().Add(wait)
		answers  []Answer
		answered = map[string]bool{} // by node, which a new link must not make count twice
		running  = map[*peer]*attempt{}
		results  = make(chan outcome[Answer])
		left     = make(chan struct{})
		why      string
	)
	defer func() {
		close(left)
		for _, a := range running {
			a.leave()
		}
	}()
	callTheRest := func() {
		for _, p := range m.attached() {
			if answered[p.node] || running[p] != nil {
				continue
			} else if p.backlog.Load() >= maxBacklog {
				p.fallBehind()
				continue
			}
			running[p] = m.begin(p, func(ctx context.Context) error {
				answer, err := do(ctx, p)
				select {
				case results <- outcome[Answer]{p, answer, err}:
				case <-left:
				}
				return err
			})
		}
	}
	callTheRest()
	retry := time.NewTicker(m.config.wait / retriesPerWait)
	defer retry.Stop()
	for {
		needed, others := m.config.Quorum()
		if len(answers) >= needed {
			return answers, nil
		} else if len(answers)+len(running) < needed && !time.Now().Before(deadline) {
			return nil, unavailable("%d of %d servers can keep berth's files, and it takes %d%s", len(answers)+1, others+1, needed+1, why)
		}
		select {
		case result := <-results:
			delete(running, result.peer)
			switch {
			case isSettled(result.err):
				return nil, result.err
			case result.err != nil:
				why = fmt.Sprintf(" (%v)", result.err)
			case !answered[result.peer.node]:
				answers, answered[result.peer.node] = append(answers, result.answer), true
			}
		case <-retry.C:
			if time.Now().Before(deadline) {
				callTheRest()
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-m.term.Done():
			return nil, errTermEnded()
		}
	}
}

// isSettled reports whether a transfer has failed because of its file, so that another try would too.
func isSettled(err error) bool {
	return errors.Is(err, errAbsent) || errors.Is(err, errDamaged) || errors.Is(err, errDeleted)
}

// each calls those peers at once, and yields the outcomes as they come. Leaving the loop ends the calls that are left.
func each[Answer any](ctx context.Context, peers []*peer, do func(context.Context, *peer) (Answer, error)) func(func(outcome[Answer]) bool) {
	return func(yield func(outcome[Answer]) bool) {
		var calls sync.WaitGroup
		defer calls.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		results := make(chan outcome[Answer], len(peers))
		for _, p := range peers {
			calls.Go(func() {
				answer, err := do(ctx, p)
				results <- outcome[Answer]{p, answer, err}
			})
		}
		for range peers {
			if !yield(<-results) {
				return
			}
		}
	}
}
