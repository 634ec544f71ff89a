package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
)

// interrupts handles Ctrl-C and its kin for run and exec. The first goes to the command in the box, so that berth can
// still tell how it ended and tidy up. A second gives up waiting, and leaves the rest to the leases.
type interrupts struct {
	first context.Context // ends with a caught as its cause
	whole context.Context
	stop  func()
}

// caught is a signal's number. Those that are watched for have the same one on every system.
type caught int

func (caught) Error() string { return "interrupted" }

func catchInterrupts() chan os.Signal {
	signals := make(chan os.Signal, 2)
	for _, watched := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if watched != syscall.SIGHUP || !signal.Ignored(watched) { // as under nohup
			signal.Notify(signals, watched)
		}
	}
	return signals
}

func watchInterrupts(ctx context.Context) (context.Context, *interrupts) {
	signals := catchInterrupts()
	// A closed pipe must come as an error, and not end berth before it has ended the command.
	signal.Ignore(syscall.SIGPIPE)

	first, markFirst := context.WithCancelCause(context.Background())
	whole, giveUp := context.WithCancelCause(ctx)
	go func() {
		for _, mark := range []context.CancelCauseFunc{markFirst, giveUp} {
			select {
			case received := <-signals:
				mark(caught(received.(syscall.Signal)))
			case <-whole.Done():
				return
			}
		}
	}()
	return whole, &interrupts{first, whole, func() {
		signal.Stop(signals)
		giveUp(nil)
	}}
}

// pending returns the first interrupt, if it has come.
func (i *interrupts) pending() error { return context.Cause(i.first) }

// forward passes the first interrupt to send, whenever it comes or came, until stop is called.
func (i *interrupts) forward(send func(signal int)) (stop func() bool) {
	return context.AfterFunc(i.first, func() {
		number, _ := errors.AsType[caught](i.pending())
		send(int(number))
	})
}

// exit gives the outcome of run or exec its status.
func (i *interrupts) exit(err error) error {
	if errors.Is(err, context.Canceled) {
		err = context.Cause(i.whole)
	}
	if number, interrupted := errors.AsType[caught](err); interrupted {
		return &exit{status: statusSignalBase + int(number)}
	}
	return withStatus(statusBerthFailed, err)
}

// untilInterrupted lets work that has something to tidy up, such as a half-written file, end by itself on Ctrl-C and its kin.
func untilInterrupted(ctx context.Context) (_ context.Context, stop func()) {
	signals := catchInterrupts()
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case received := <-signals:
			cancel(caught(received.(syscall.Signal)))
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		cancel(nil)
	}
}

// unlessInterrupted returns err, or in its place the status of the signal that has ended a context of untilInterrupted.
func unlessInterrupted(ctx context.Context, err error) error {
	if number, interrupted := errors.AsType[caught](context.Cause(ctx)); interrupted && err != nil {
		return &exit{status: statusSignalBase + int(number)}
	}
	return err
}
