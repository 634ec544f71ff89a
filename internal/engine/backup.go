package engine

import (
	"context"
	"errors"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/engine/chain"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/action"
	"github.com/berthworks/berth/internal/state"
)

// Cut is the log up to one commit.
type Cut struct {
	Status
	Hash string // of that commit
}

// CutOf returns the part of the log that the rows were made from.
func CutOf(v *state.View) Cut {
	at, _ := cursors.Get(v, "")
	return Cut{statusOf(v), at.Head.Hash}
}

// Copy passes the stored bytes of each commit of a cut to accept, and fails unless they are one chain that ends in its hash.
func (e *Engine) Copy(ctx context.Context, cut Cut, accept func(stored []byte) error) error {
	var head chain.Head
	return readLog(ctx, e.config.Log, 1, cut.Commit, func(record Record) error {
		_, next, err := head.Follow(record.Stored)
		if err == nil && record.Number == cut.Commit {
			err = checkHash(record, cut.Hash)
		}
		if err != nil {
			return err
		}
		head = next
		return accept(record.Stored)
	})
}

// Reincarnate checks and folds a log that was copied, and goes on with it as a new incarnation: it stores restored, fails
// all pending actions, and stores the events that follow returns for the rows as they were. No timer fires and no action
// is claimed, so config needs no Transport. It takes as many commits as it needs, and a log that it did not finish with
// is to be thrown away.
func Reincarnate(ctx context.Context, config Config, restored *events.LogRestored, follow func(*state.View) []rules.NewEvent) (_ Status, err error) {
	config = config.withDefaults()
	config.Transport = noWorkers{}
	s, err := openSequencer(ctx, config, &watchers{}, &tail{})
	if err != nil {
		return Status{}, err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	view := &s.fold.tx.View
	s.dispatcher.load(view, s.Transport)

	newEvents := []rules.NewEvent{{Subject: LogSubject, Payload: restored}}
	for _, pending := range rules.Actions.Scan(view, "", "") {
		newEvents = append(newEvents, action.Abandon(pending))
	}
	newEvents = append(newEvents, follow(view)...)
	epoch, incarnation, cause := s.fold.head.Epoch+1, ident.New(), uint64(0)
	for first := s.fold.head.Position + 1; len(newEvents) > 0; {
		d := s.open(s.fold.head, epoch, incarnation)
		for ; len(newEvents) > 0; newEvents, cause = newEvents[1:], first {
			err := s.unit(d, func() error { return d.emit(events.SystemActor, cause, newEvents[:1]) })
			if errors.Is(err, errCommitFull) {
				break
			} else if err != nil {
				return Status{}, err
			}
		}
		if err := s.commit(ctx, d, 0); err != nil {
			return Status{}, err
		}
	}
	return statusOf(&s.fold.tx.View), nil
}

type noWorkers struct{}

func (noWorkers) Reserve(rules.Action) (string, bool) { return "", false }
func (noWorkers) Release(rules.Action)                {}
func (noWorkers) Deliver(rules.Claim)                 {}
func (noWorkers) Revoke(rules.Action)                 {}
func (noWorkers) Lost(string) bool                    { return false }
