// Package tasks does the task steps of workflows with Go functions.
//
//	worker := tasks.New(source, tasks.Options{}) // a *client.Client, a *berth.Server, or tasks.NATS(conn)
//	tasks.Handle(worker, "charge", func(ctx context.Context, order Order) (Receipt, error) {
//		return bank.Charge(ctx, order, tasks.Current(ctx).Key)
//	})
//	err := worker.Run(ctx)
//
// A task is done at least once, and one result counts. If its worker dies another gets it, with the same key: hand that key
// to whatever must not happen twice.
package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
)

// Source is a way to a server. A worker gets the tasks of the runs that the source's actor owns.
type Source interface {
	PollTasks(ctx context.Context, r protocol.PollRequest) (protocol.Polled, error)
}

// Options sets up a Worker. The zero value is ready for use.
type Options struct {
	// Concurrency is how many handlers run at once. The default is 16.
	Concurrency int
	// Lease is how long the tasks of a worker that has died wait for another, from a second to a day. It does not bound a
	// handler, since the worker renews it. The default is 30 seconds.
	Lease time.Duration
	// Grace is how long handlers get to finish once Run's context has ended. The default is 30 seconds.
	Grace time.Duration
	// Name stands in the log beside each task that the worker takes.
	Name string
	// Logger hears of panics, lost claims and a server that is away. The default discards.
	Logger *slog.Logger
}

// Worker takes the tasks for which it has handlers.
type Worker struct {
	source  Source
	options Options

	mu       sync.Mutex
	handlers map[string]handler
}

// New returns a worker without handlers.
func New(source Source, options Options) *Worker {
	options.Concurrency = cmp.Or(options.Concurrency, 16)
	options.Lease, options.Grace = cmp.Or(options.Lease, 30*time.Second), cmp.Or(options.Grace, 30*time.Second)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	return &Worker{source: source, options: options, handlers: map[string]handler{}}
}

// Run does tasks, with the handlers that the worker has by then, and rides out a server that is busy or away.
//
// When ctx ends it asks for no more, lets its handlers finish, delivers their results and returns nil. If the grace runs out
// first, or the server refuses the worker, it ends the handlers' contexts, leaves their tasks to other workers and returns an
// error. It never returns before its handlers have.
func (w *Worker) Run(ctx context.Context) error {
	w.mu.Lock()
	handlers := maps.Clone(w.handlers)
	w.mu.Unlock()
	switch o := w.options; {
	case len(handlers) == 0:
		return errors.New("tasks: the worker has no handler; call Handle before Run")
	case o.Concurrency < 0 || o.Grace < 0:
		return errors.New("tasks: Concurrency and Grace cannot be negative")
	case o.Lease < time.Second || o.Lease > 24*time.Hour:
		return fmt.Errorf("tasks: Lease is %v, and must be from a second to a day", o.Lease)
	}
	return newShift(w, handlers).work(ctx)
}
