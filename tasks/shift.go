package tasks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
)

const (
	// The most that one request may have.
	maxBatch, maxRenewed = 64, 4096
	// idleWait is short because a stop waits it out: a request that is dropped may still claim tasks, which then lie for a lease.
	idleWait = time.Second
	// answerTimeout ends a request that a server took with it when it stopped, of which NATS gives no sign.
	answerTimeout            = 10 * time.Second
	firstPause, longestPause = 20 * time.Millisecond, time.Second
)

var errClaimLost = errors.New("tasks: the task is no longer this worker's")

// A lane has one request under way at a time, so that none waits behind one of another kind, and results gather into batches.
type lane int

const (
	reporting lane = iota // delivers results, and asks for the tasks that take their places
	waiting               // waits for tasks
	renewing
	lanes
)

type exchange struct {
	lane    lane
	request protocol.PollRequest
	answer  protocol.Polled
	err     error
}

// shift is one call of Run. Only that goroutine touches its fields, but for the channels.
type shift struct {
	source   Source
	options  Options
	handlers map[string]handler
	names    []string

	claims  map[string]context.CancelCauseFunc // from their arrival until the server has their results
	results []protocol.TaskResult              // that are still to be sent
	due     []string                           // the claims that are still to be renewed in this round
	// free is the room that neither a handler nor a request under way has.
	free     int
	busy     [lanes]bool
	stopping bool

	pause  time.Duration    // after the latest failure, or zero if the server answers
	resume <-chan time.Time // nil unless it is pausing

	finished   chan protocol.TaskResult
	answered   chan exchange
	goroutines sync.WaitGroup
}

func newShift(w *Worker, handlers map[string]handler) *shift {
	return &shift{
		source: w.source, options: w.options, handlers: handlers, names: slices.Sorted(maps.Keys(handlers)),
		claims: map[string]context.CancelCauseFunc{}, free: w.options.Concurrency,
		finished: make(chan protocol.TaskResult, maxBatch), answered: make(chan exchange, lanes),
	}
}

func (s *shift) work(until context.Context) (err error) {
	ctx, abandon := context.WithCancelCause(context.WithoutCancel(until))
	defer s.goroutines.Wait()
	defer func() { abandon(err) }()
	renewal := time.NewTicker(s.options.Lease / 3)
	defer renewal.Stop()
	var graceOver <-chan time.Time
	for stop := until.Done(); ; {
		s.stopping = until.Err() != nil
		s.sendWhatIsDue(ctx)
		if s.stopping && len(s.claims) == 0 && s.free == s.options.Concurrency {
			return nil
		}
		select {
		case result := <-s.finished:
			for s.keep(result); len(s.finished) > 0; {
				s.keep(<-s.finished)
			}
		case e := <-s.answered:
			if err := s.receive(ctx, e); err != nil {
				return err
			}
		case <-renewal.C:
			s.due = slices.Collect(maps.Keys(s.claims))
		case <-s.resume:
			s.resume = nil
		case <-stop:
			stop, graceOver = nil, time.After(s.options.Grace)
		case <-graceOver:
			if len(s.claims) == 0 {
				return nil
			}
			return fmt.Errorf("tasks: the worker's grace of %v ran out, and %d of its tasks are left to others", s.options.Grace, len(s.claims))
		}
	}
}

func (s *shift) keep(result protocol.TaskResult) {
	if s.free++; s.claims[result.Claim] != nil {
		s.results = append(s.results, result)
	}
}

func (s *shift) sendWhatIsDue(ctx context.Context) {
	// Renewals do not pause: a server that is back gives each lease only one more period.
	if !s.busy[renewing] && len(s.due) > 0 {
		s.send(ctx, renewing, protocol.PollRequest{Renew: takeFirst(&s.due, maxRenewed)})
	}
	if s.resume != nil {
		return
	}
	if !s.busy[reporting] && len(s.results) > 0 {
		request := s.askForTasks()
		request.Results = takeFirst(&s.results, maxBatch)
		s.send(ctx, reporting, request)
	}
	if !s.busy[waiting] && s.free > 0 && !s.stopping && len(s.results) == 0 {
		request := s.askForTasks()
		request.WaitMs = idleWait.Milliseconds()
		s.send(ctx, waiting, request)
	}
}

func takeFirst[T any](from *[]T, most int) (first []T) {
	n := min(len(*from), most)
	first, *from = (*from)[:n:n], (*from)[n:]
	return first
}

func (s *shift) askForTasks() protocol.PollRequest {
	if s.stopping {
		return protocol.PollRequest{}
	}
	return protocol.PollRequest{Names: s.names, Max: min(s.free, maxBatch), LeaseMs: s.options.Lease.Milliseconds(), Worker: s.options.Name}
}

func (s *shift) send(ctx context.Context, on lane, request protocol.PollRequest) {
	s.busy[on], s.free = true, s.free-request.Max
	timeout := answerTimeout
	if on == renewing {
		timeout = min(timeout, s.options.Lease/3) // so that the next round is not missed
	}
	s.goroutines.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		answer, err := s.source.PollTasks(ctx, request)
		s.answered <- exchange{on, request, answer, err}
	})
}

func (s *shift) receive(ctx context.Context, e exchange) error {
	s.busy[e.lane], s.free = false, s.free+e.request.Max
	if isRefusal(e.err) {
		return e.err
	} else if e.err != nil {
		s.results = append(e.request.Results, s.results...)
		s.backOff(e.err)
		return nil
	}
	s.pause = 0
	for _, claim := range e.answer.Lost {
		if s.release(claim, errClaimLost) {
			s.options.Logger.Info("a claim no longer counts", "claim", claim)
		}
	}
	for _, result := range e.request.Results {
		s.release(result.Claim, nil)
	}
	for _, task := range e.answer.Tasks {
		s.begin(ctx, task)
	}
	return nil
}

// isRefusal reports whether asking again would get the same.
func isRefusal(err error) bool {
	switch protocol.CodeOf(err) {
	case protocol.CodeUnauthenticated, protocol.CodeForbidden, protocol.CodeInvalidRequest, protocol.CodeRequestTooLarge, protocol.CodeUnknownRoute:
		return true
	}
	return errors.Is(err, errConnectionClosed)
}

func (s *shift) backOff(err error) {
	if s.pause == 0 {
		s.options.Logger.Warn("the server does not answer; the worker goes on trying", "error", err)
	}
	if s.resume == nil {
		s.pause = min(max(2*s.pause, firstPause), longestPause, s.options.Lease/3)
		s.resume = time.After(s.pause)
	}
}

func (s *shift) release(claim string, cause error) bool {
	end, held := s.claims[claim]
	if held {
		end(cause)
		delete(s.claims, claim)
	}
	return held
}

func (s *shift) begin(ctx context.Context, task protocol.Task) {
	claimed, end := context.WithCancelCause(ctx)
	s.claims[task.Claim], s.free = end, s.free-1
	s.goroutines.Go(func() {
		s.handlers[task.Name].perform(claimed, task, s.options.Logger, func(result protocol.TaskResult) {
			select {
			case s.finished <- result:
			case <-ctx.Done():
			}
		})
	})
}
