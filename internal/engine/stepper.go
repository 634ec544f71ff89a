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

// Step does what is due and answers the first of the requests, at least one if there is any. So many of the last as late
// says, which must not be all, come during the append, and so get a head start and a commit of their own.
// A request without a command waits for fresh rows, as Engine.Read does.
func (st *Stepper) Step(ctx context.Context, requests []Request, late int) (results []Result) {
	s := st.s
	for _, request := range requests {
		s.line = append(s.line, &waiter{request: request})
	}
	for batch := s.line[:len(requests)-late]; ; batch = s.line {
		served, _ := s.serve(ctx, batch) // whose error is in the answers
		for _, w := range s.line[:served] {
			results = append(results, Result{w.answer, w.err})
		}
		if s.line = s.line[served:]; s.ahead.commit == nil {
			s.line = nil
			return results
		}
	}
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
