package tasks_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/tasks"
)

func TestOutputsFeedLaterStepsAndAttemptsShareAKey(t *testing.T) {
	eachWay(t, func(t *testing.T, r *rig) {
		type number struct{ N int }
		seen := make(chan protocol.Task, 3)
		w := tasks.New(r.source, tasks.Options{})
		tasks.Handle(w, "double", func(ctx context.Context, in number) (number, error) {
			seen <- tasks.Current(ctx)
			return number{2 * in.N}, tasks.Final(nil)
		})
		tasks.Handle(w, "flaky", func(ctx context.Context, n int) (int, error) {
			if seen <- tasks.Current(ctx); tasks.Current(ctx).Attempt == 1 {
				return 0, errors.New("not yet")
			}
			return n + 1, nil
		})
		stop := r.employ(w)
		flaky := task("flaky", "${{ steps.double.outputs.N }}")
		flaky.Retry = &events.Retry{Attempts: 2, BackoffMs: 1}
		run := r.await(r.start(task("double", number{20}), flaky), events.RunSucceeded)
		want.Equal(t, string(run.Steps[1].Outputs), "41")
		double, first, second := <-seen, <-seen, <-seen
		want.Equal(t, []any{first.Run, first.Key == second.Key, first.Key == double.Key, second.Attempt}, []any{run.ID, true, false, 2})
		want.NoError(t, stop())
	})
}

func TestEachWayToFailBecomesTheStepsError(t *testing.T) {
	returning := func(out any, err error) func() (any, error) { return func() (any, error) { return out, err } }
	cases := []struct {
		input    any
		do       func() (any, error)
		attempts int
		message  string
	}{
		{0, returning(nil, errors.New("plain")), 2, "plain"},
		{0, returning(nil, errors.New("")), 2, "without a message"},
		{0, returning(nil, errors.New("bad \xff"+strings.Repeat("x", 5<<20))), 2, "bad \ufffdxxx"},
		{0, returning(nil, fmt.Errorf("card: %w", tasks.Final(errors.New("stolen")))), 1, "card: stolen"},
		{0, func() (any, error) { panic("oops") }, 2, "panicked: oops"},
		{0, func() (any, error) { runtime.Goexit(); return nil, nil }, 2, "ended its goroutine"},
		{"no number", returning(nil, nil), 1, "input does not fit"},
		{0, returning(func() {}, nil), 1, "unsupported type"},
		{0, returning(strings.Repeat("x", 5<<20), nil), 1, "more than 32 KiB"},
		{0, returning(json.RawMessage(`{"a":1,"a":2}`), nil), 1, "repeats a key"},
		{0, returning(json.RawMessage(strings.Repeat("[", 500)+strings.Repeat("]", 500)), nil), 1, "nests more than"},
	}
	eachWay(t, func(t *testing.T, r *rig) {
		w := tasks.New(r.source, tasks.Options{})
		var steps []events.Step
		for i, c := range cases {
			step := task(fmt.Sprint("case", i), c.input)
			step.Needs, step.Optional, step.Retry = []string{}, true, &events.Retry{Attempts: 2, BackoffMs: 1}
			steps = append(steps, step)
			tasks.Handle(w, step.ID, func(context.Context, int) (any, error) { return c.do() })
		}
		stop := r.employ(w)
		run := r.await(r.start(steps...), events.RunSucceeded)
		for i, c := range cases {
			step := run.Steps[i]
			want.Equal(t, []any{step.ID, step.State, step.Attempts}, []any{step.ID, events.RunFailed, c.attempts})
			want.Contains(t, step.Error.Message, c.message)
		}
		want.NoError(t, stop())
	})
}

func TestANameHasOneHandler(t *testing.T) {
	w := newHolding(nil, tasks.Options{})
	defer func() { want.Contains(t, fmt.Sprint(recover()), `"hold" has a handler already`) }()
	tasks.Handle(w.Worker, "hold", func(context.Context, none) (none, error) { return none{}, nil })
}
