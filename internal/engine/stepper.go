package engine

import (
	"context"
	"io"
	"time"

	"github.com/berthworks/berth/internal/state"
)

// Stepper is the sequencer without its goroutine, for a simulation. It acts only during a call, and what it does follows
// from its Config, its entropy and the calls alone.
type Stepper struct{ s *sequencer }

// Result is how a request was answered. The answer to a repeated key is a json.RawMessage.
type Result struct {
	Answer any
	Err    error
}

// OpenStepper is Open for a Stepper.
func OpenStepper(ctx context.Context, config Config, entropy io.Reader) (*Stepper, error) {
	config.chance = givenChance{entropy}
	s, err := openSequencer(ctx, config.withDefaults(), &watchers{}, &tail{})
	if err != nil {
		return nil, err
	}
	return &Stepper{s}, nil
}

// Lead is Engine.Lead.
func (st *Stepper) Lead(ctx context.Context) error {
	_, err := st.s.serve(ctx, []*waiter{{control: (*sequencer).lead}})
	return err
}

// Step does what is due and answers the first of the requests, at least one if there is any, with at most one commit.
// A request without a command waits for fresh rows, as Engine.Read does.
func (st *Stepper) Step(ctx context.Context, requests []Request) []Result {
	batch := make([]*waiter, len(requests))
	for i, request := range requests {
		batch[i] = &waiter{request: request}
	}
	served, err := st.s.serve(ctx, batch)
	results := make([]Result, served)
	for i, w := range batch[:served] {
		if results[i] = (Result{w.answer, w.err}); err != nil {
			results[i] = Result{Err: err}
		}
	}
	return results
}

// ReadLocal is Engine.ReadLocal. Rows are stored only by it, unless there are enough for a write in the background.
func (st *Stepper) ReadLocal(ctx context.Context, query func(*state.View) error) error {
	return readLocal(st.s.rows, query, func(control *waiter) error {
		_, err := st.s.serve(ctx, []*waiter{control})
		return err
	})
}

// UntilNextDuty returns for how long the sequencer would sleep now.
func (st *Stepper) UntilNextDuty() time.Duration { return st.s.untilNextDuty() }

// Kill ends the Stepper as a crash would, with nothing synced.
func (st *Stepper) Kill() error { return st.s.anchor.Abandon() }
