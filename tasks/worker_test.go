package tasks_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/tasks"
)

func fannedOut(name string, items int) events.Step {
	step := task(name, nil)
	step.Matrix, step.Parallel = map[string]any{"i": make([]int, items)}, items
	return step
}

func TestAWorkerFillsItsCapAndNeverPassesIt(t *testing.T) {
	eachWay(t, func(t *testing.T, r *rig) {
		const limit = 70 // more than one request can bring
		var running, done, ridden atomic.Int64
		full := make(chan none)
		markFull := sync.OnceFunc(func() { close(full) })
		w := tasks.New(sourceFunc(func(ctx context.Context, request protocol.PollRequest) (protocol.Polled, error) {
			answer, err := r.source.PollTasks(ctx, request)
			if len(request.Results) > 0 {
				ridden.Add(int64(len(answer.Tasks)))
			}
			if now := running.Add(int64(len(answer.Tasks))); now > limit {
				t.Errorf("the worker has %d tasks", now)
			} else if now == limit {
				markFull()
			}
			return answer, err
		}), tasks.Options{Concurrency: limit})
		tasks.Handle(w, "item", func(ctx context.Context, _ none) (none, error) {
			select {
			case <-full:
			case <-ctx.Done():
			}
			running.Add(-1)
			done.Add(1)
			return none{}, nil
		})
		id := r.start(fannedOut("item", 200))
		r.employ(w)
		r.await(id, events.RunSucceeded)
		want.Equal(t, done.Load(), 200)
		want.Equal(t, ridden.Load() > 0, true)
	})
}

func TestAResultBringsTheStepThatItHasMadeReady(t *testing.T) {
	eachWay(t, func(t *testing.T, r *rig) {
		r.start(task("first", nil), task("second", "${{ steps.first.outputs }}"))
		request := protocol.PollRequest{Names: []string{"first", "second"}, Max: 2}
		first, err := r.source.PollTasks(r.ctx, request)
		want.NoError(t, err)
		request.Results = []protocol.TaskResult{{Claim: first.Tasks[0].Claim, Output: []byte("7")}, {Claim: "unknown"}}
		second, err := r.source.PollTasks(r.ctx, request)
		want.NoError(t, err)
		want.Equal(t, []any{string(second.Tasks[0].Input), second.Lost}, []any{"7", []string{"unknown"}})
	})
}

func TestRenewalsKeepATaskPastItsLease(t *testing.T) {
	eachWay(t, func(t *testing.T, r *rig) {
		h := newHolding(r.source, tasks.Options{Lease: 2 * time.Second})
		r.employ(h.Worker)
		id := r.start(task("hold", nil))
		arrival(r, h.began)
		// The server's own clock says when the lease would have run out.
		r.await(r.start(events.Step{ID: "outlast", SleepMs: 2500}), events.RunSucceeded)
		close(h.release)
		r.await(id, events.RunSucceeded)
		want.Equal(t, len(h.began), 0)
	})
}

func TestAHandlersContextEndsWithItsClaim(t *testing.T) {
	eachWay(t, func(t *testing.T, r *rig) {
		h := newHolding(r.source, tasks.Options{Lease: time.Second, Concurrency: 1})
		stop := r.employ(h.Worker)
		id := r.start(task("hold", nil))
		arrival(r, h.began)
		_, err := r.CancelRun(r.ctx, protocol.CancelRunRequest{Run: id})
		want.NoError(t, err)
		want.Contains(t, arrival(r, h.ended).Error(), "no longer this worker's")
		r.await(id, events.RunCancelled)

		close(h.release)
		r.await(r.start(task("hold", nil)), events.RunSucceeded) // in the room that it has left
		want.NoError(t, stop())
	})
}

func TestAResultIsKeptThroughARestartOfTheServer(t *testing.T) {
	eachWay(t, func(t *testing.T, r *rig) {
		failed := make(chan none)
		markFailed := sync.OnceFunc(func() { close(failed) })
		h := newHolding(sourceFunc(func(ctx context.Context, request protocol.PollRequest) (protocol.Polled, error) {
			ctx, cancel := context.WithTimeout(ctx, 2*time.Second) // or the client would ride the restart out by itself
			defer cancel()
			answer, err := r.source.PollTasks(ctx, request)
			if err != nil && len(request.Results) > 0 {
				markFailed()
			}
			return answer, err
		}), tasks.Options{Concurrency: 1})
		id := r.start(task("hold", nil))
		stop := r.employ(h.Worker)
		arrival(r, h.began)
		r.stopServer()
		close(h.release)
		arrival(r, failed)
		r.startServer()
		want.Equal(t, string(r.await(id, events.RunSucceeded).Steps[0].Outputs), `"released"`)
		want.Equal(t, len(h.began), 0)
		want.NoError(t, stop())
	})
}

func TestAResultWhoseAnswerWasLostCountsOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, "embedded")
	var sent atomic.Int64
	h := newHolding(sourceFunc(func(ctx context.Context, request protocol.PollRequest) (protocol.Polled, error) {
		answer, err := r.source.PollTasks(ctx, request)
		if len(request.Results) > 0 && sent.Add(1) == 1 {
			return protocol.Polled{}, errors.New("the answer was lost")
		}
		return answer, err
	}), tasks.Options{})
	close(h.release)
	stop := r.employ(h.Worker)
	run := r.await(r.start(task("hold", nil)), events.RunSucceeded)
	want.NoError(t, stop())
	want.Equal(t, sent.Load(), 2)
	want.Equal(t, r.await(run.ID, events.RunSucceeded).Position, run.Position)
}

func TestAStopFinishesWhatIsBegunAndTakesNoMore(t *testing.T) {
	eachWay(t, func(t *testing.T, r *rig) {
		h := newHolding(r.source, tasks.Options{Concurrency: 1})
		id := r.start(fannedOut("hold", 2))
		ctx, cancel := context.WithCancel(r.ctx)
		ended := make(chan error)
		go func() { ended <- h.Run(ctx) }()
		arrival(r, h.began)
		cancel()
		close(h.release)
		want.NoError(t, arrival(r, ended))
		run, err := r.WorkflowRun(r.ctx, protocol.RunQuery{Run: id})
		want.NoError(t, err)
		items := run.Steps[0].Items
		want.Equal(t, []string{string(items[0].Outputs), items[1].WaitsFor}, []string{`"released"`, "a worker for hold"})
	})
}

func TestATaskThatOutlastsTheGraceIsLeftToAnotherWorker(t *testing.T) {
	t.Parallel()
	r := newRig(t, "embedded")
	h := newHolding(r.source, tasks.Options{Lease: time.Second, Grace: time.Millisecond})
	stop := r.employ(h.Worker)
	id := r.start(task("hold", nil))
	arrival(r, h.began)
	want.Contains(t, stop().Error(), "1 of its tasks are left to others")
	want.Equal(t, len(h.ended), 1)

	close(h.release)
	r.employ(h.Worker)
	step := r.await(id, events.RunSucceeded).Steps[0]
	want.Equal(t, []any{string(step.Outputs), step.Attempts}, []any{`"released"`, 1})
}

func TestAWorkerThatCannotWorkSaysWhy(t *testing.T) {
	t.Parallel()
	r := newRig(t, "http")
	run := func(source tasks.Source, options tasks.Options) error { return newHolding(source, options).Run(r.ctx) }
	want.Contains(t, tasks.New(r.source, tasks.Options{}).Run(r.ctx).Error(), "no handler")
	want.Contains(t, run(r.source, tasks.Options{Concurrency: -1}).Error(), "negative")
	want.Contains(t, run(r.source, tasks.Options{Lease: time.Nanosecond}).Error(), "from a second to a day")
	want.Equal(t, want.Code(t, run(r.source, tasks.Options{Name: "a\nb"}), protocol.CodeInvalidRequest).Field, "worker")
	want.Code(t, run(r.connect(client.Options{URL: r.server.Load().URL(), Token: "wrong"}), tasks.Options{}), protocol.CodeUnauthenticated)

	auditor := r.dial(r.newToken("eve", events.RoleAuditor))
	want.Code(t, run(tasks.NATS(auditor), tasks.Options{}), protocol.CodeForbidden)
	auditor.Close()
	want.Equal(t, errors.Is(run(tasks.NATS(auditor), tasks.Options{}), nats.ErrConnectionClosed), true)
}
