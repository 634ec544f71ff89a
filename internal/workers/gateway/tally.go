package gateway

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/rules/egress"
	"github.com/berthworks/berth/internal/timespan"
)

const (
	// maxWaiting is how many different allowed verdicts may wait to be stored, and apart from them how many denied.
	maxWaiting = 256
	// recordEvery is how long repeats are gathered. Once a box has had recordBurst entries stored, it gets one for each
	// such period, which is what bounds its share of the log.
	recordEvery = time.Second
	recordBurst = 1024
)

// tally counts a box's verdicts until they are stored.
type tally struct {
	box    string
	ledger Ledger
	news   chan struct{}
	warned sync.Once

	// storing makes a caller of record wait for what another has taken.
	storing sync.Mutex
	mu      sync.Mutex
	waiting map[bool]map[events.EgressVerdict]events.EgressDecision // by whether they are allowed
}

func newTally(box string, ledger Ledger) *tally {
	return &tally{box: box, ledger: ledger, news: make(chan struct{}, 1)}
}

func (t *tally) note(verdict events.EgressVerdict) {
	now := time.Now().UTC().Truncate(time.Millisecond)
	t.add(events.EgressDecision{EgressVerdict: verdict, Count: 1, FirstAt: now, LastAt: now})
}

func (t *tally) add(decision events.EgressDecision) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.waiting == nil {
		t.waiting = map[bool]map[events.EgressVerdict]events.EgressDecision{true: {}, false: {}}
	}
	alike := t.waiting[decision.Allowed]
	if _, known := alike[decision.EgressVerdict]; !known && len(alike) >= maxWaiting {
		decision.EgressVerdict = egress.Unlisted(decision.EgressVerdict)
	}
	alike[decision.EgressVerdict] = egress.Sum(alike[decision.EgressVerdict], decision)
	select {
	case t.news <- struct{}{}:
	default:
	}
}

func (t *tally) take() []events.EgressDecision {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := slices.AppendSeq(slices.Collect(maps.Values(t.waiting[true])), maps.Values(t.waiting[false]))
	t.waiting = nil
	slices.SortFunc(all, func(a, b events.EgressDecision) int {
		return cmp.Or(a.FirstAt.Compare(b.FirstAt), cmp.Compare(a.Host, b.Host))
	})
	return all
}

// record keeps what cannot be stored for the next time. No caller can cut it short, or a count might be stored twice.
func (t *tally) record() (entries int, err error) {
	t.storing.Lock()
	defer t.storing.Unlock()
	for some := range slices.Chunk(t.take(), egress.MaxRecord) {
		if entries += len(some); err == nil {
			ctx, cancel := context.WithTimeout(context.Background(), callLimit)
			err = t.ledger.Record(ctx, t.box, some)
			cancel()
		}
		for i := 0; err != nil && i < len(some); i++ {
			t.add(some[i])
		}
	}
	return entries, err
}

func (t *tally) recordNowAndThen(ctx context.Context, logger *slog.Logger) {
	budget := rate.NewLimiter(rate.Every(recordEvery), recordBurst)
	for {
		select {
		case <-t.news:
		case <-ctx.Done():
			return
		}
		if !timespan.Pause(ctx, recordEvery) {
			return
		}
		entries, err := t.record()
		if err != nil {
			t.warned.Do(func() { logger.Warn("a box's network decisions cannot be stored for now", "box", t.box, "error", err) })
		}
		_ = budget.WaitN(ctx, entries) // which fails only as ctx ends
	}
}
