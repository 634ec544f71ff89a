package service

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/expr"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/workflow"
	"github.com/berthworks/berth/internal/state"
)

const (
	maxPolled, maxRenewed = 64, 4096
	maxWorkerName         = 128
	longestPoll           = 30 * time.Second
	shortestLease         = time.Second
	longestLease          = 24 * time.Hour
)

func checkPoll(r protocol.PollRequest) error {
	const fewer = "send several requests"
	switch {
	case len(r.Results) > maxPolled:
		return protocol.Invalid("results", fewer, "may have %d items", maxPolled)
	case len(r.Renew) > maxRenewed:
		return protocol.Invalid("renew", fewer, "may have %d items", maxRenewed)
	case len(r.Names) > maxPolled || r.Max > 0 && len(r.Names) == 0:
		return protocol.Invalid("names", "name the tasks that the worker can do", "must have 1 to %d items", maxPolled)
	case r.Max < 0 || r.Max > maxPolled:
		return protocol.Invalid("max", fewer, "must be from 0 to %d", maxPolled)
	case r.WaitMs < 0 || r.WaitMs > longestPoll.Milliseconds():
		return protocol.Invalid("waitMs", "ask again after that", "must be from 0 to 30 seconds")
	case r.LeaseMs != 0 && (r.LeaseMs < shortestLease.Milliseconds() || r.LeaseMs > longestLease.Milliseconds()):
		return protocol.Invalid("leaseMs", "renew it while the task goes on", "must be from 1 second to 1 day")
	case len(r.Worker) > maxWorkerName || strings.ContainsFunc(r.Worker, unicode.IsControl):
		return protocol.Invalid("worker", "use the name of its host", "may have %d bytes, and no control character", maxWorkerName)
	}
	return nil
}

// PollTasks implements protocol.OpTaskPoll.
func (s *Service) PollTasks(ctx context.Context, caller Caller, r protocol.PollRequest) (protocol.Polled, error) {
	if err := checkPoll(r); err != nil {
		return protocol.Polled{}, err
	}
	for i, result := range r.Results {
		var err error
		// Refusing the request would cost the other results, and the task would only be done again.
		if r.Results[i].Output, err = expr.Normal(result.Output); err != nil {
			r.Results[i] = protocol.TaskResult{Claim: result.Claim, Error: "the task's output cannot be stored: " + err.Error(), Final: true}
		}
	}
	answer, err := s.poll(ctx, caller, r)
	if err == nil && len(answer.Tasks) == 0 && len(answer.Lost) == 0 && r.Max > 0 && r.WaitMs > 0 {
		r.Results, r.Renew = nil, nil
		answer.Tasks, err = s.awaitTasks(ctx, caller, r)
	}
	return answer, err
}

// poll halves results that do not fit in one commit with all that follows from them.
func (s *Service) poll(ctx context.Context, caller Caller, r protocol.PollRequest) (protocol.Polled, error) {
	answer, err := engine.Do[protocol.Polled](ctx, s.Engine, engine.Request{Actor: caller.Actor, Command: workflow.Poll(r)})
	if protocol.CodeOf(err) != protocol.CodeRequestTooLarge || len(r.Results) < 2 {
		return answer, err
	}
	half := len(r.Results) / 2
	first, err := s.poll(ctx, caller, protocol.PollRequest{Results: r.Results[:half]})
	if r.Results = r.Results[half:]; err == nil {
		answer, err = s.poll(ctx, caller, r)
	}
	answer.Lost = slices.Concat(first.Lost, answer.Lost)
	return answer, err
}

func (s *Service) awaitTasks(ctx context.Context, caller Caller, r protocol.PollRequest) ([]protocol.Task, error) {
	done, err := caller.Follow()
	if err != nil {
		return nil, err
	}
	defer done()
	waiting, cancel := context.WithTimeout(ctx, rules.Millis(r.WaitMs))
	defer cancel()
	for {
		err := s.Engine.AwaitGlance(waiting, engine.EveryEvent, engine.AnyType, func(v *state.View) (bool, error) {
			return workflow.HasTasks(v, caller.Actor, r.Names), nil
		})
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			return []protocol.Task{}, nil
		} else if err != nil {
			return nil, err
		}
		if answer, err := s.poll(ctx, caller, r); err != nil || len(answer.Tasks) > 0 {
			return answer.Tasks, err
		}
	}
}
