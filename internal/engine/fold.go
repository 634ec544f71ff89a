package engine

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/crashpoint"
	"github.com/berthworks/berth/internal/engine/chain"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/action"
	"github.com/berthworks/berth/internal/state"
)

// cursor says how far the rows have come. It is stored in the same step as they are.
type cursor struct {
	Version int        `json:"version"`
	Head    chain.Head `json:"head"`
}

// commitRow finds a commit by position or time, and vouches for its bytes when it is read out of order.
type commitRow struct {
	Hash     string    `json:"hash"`
	Position uint64    `json:"position"` // the last so far
	Time     time.Time `json:"time"`
}

// subjectRow bounds the search for a subject's events.
type subjectRow struct {
	Revision    uint64 `json:"revision"`
	Box         string `json:"box,omitempty"` // the one that all its events concern
	FirstCommit uint64 `json:"first"`
	LastCommit  uint64 `json:"last"`
}

var (
	cursors  = state.NewTable[cursor]("cursor")
	commits  = state.NewIndex[commitRow]("commit")
	losses   = state.NewIndex[events.LostRange]("loss")
	subjects = state.NewTable[subjectRow]("subject")
)

// BoxScope names all the events that concern a box, for Await. An event's other scope is its subject.
func BoxScope(box string) string { return "box/" + box }

func forEachScope(event *events.Event, visit func(scope string)) {
	visit(event.Subject)
	if event.Box != "" {
		if scope := BoxScope(event.Box); scope != event.Subject {
			visit(scope)
		}
	}
}

// fold turns commits into rows. The sequencer, a restart and a rebuild all go through the same one.
type fold struct {
	tx        *state.Tx
	sets      rules.Sets
	head      chain.Head // of the rows that have been committed
	mentioner mentioner
	// spare has the buffers of the last commit that was sealed, for the next.
	spare struct{ events, answers []byte }
}

func (f *fold) event(commit uint64, fact rules.Fact) {
	subject := subjectRow{Revision: fact.Revision, Box: fact.Box, FirstCommit: commit, LastCommit: commit}
	if fact.Revision > 1 {
		if earlier, ok := subjects.Get(&f.tx.View, fact.Subject); ok {
			subject.FirstCommit = earlier.FirstCommit
		}
	}
	if crashpoint.Planted("stray-row") {
		subject.FirstCommit = 1
	}
	subjects.Put(f.tx, fact.Subject, subject)
	rules.EvolveInstallation(f.tx, fact)
	action.Evolve(f.tx, fact)
	for _, set := range f.sets {
		set.Evolve(f.tx, fact)
	}
}

// closeCommit follows the commit's events and answers.
func (f *fold) closeCommit(before, head chain.Head) {
	forgetOldAnswers(f.tx, before.Time, head.Time)
	commits.Put(f.tx, state.NumberKey(head.Number), commitRow{Hash: head.Hash, Position: head.Position, Time: head.Time})
	cursors.Put(f.tx, "", cursor{Version: rules.Version, Head: head})
}

func (f *fold) discard() {
	f.tx.Discard()
	f.mentioner = mentioner{}
}

func (f *fold) chunk(chunk []checkedCommit) error {
	head, size := f.head, 0
	for _, commit := range chunk {
		size += commit.size
		if commit.Loss != nil {
			losses.Put(f.tx, state.NumberKey(commit.Number), events.LostRange{
				FirstCommit: commit.Number, LastCommit: commit.Number, FirstPosition: head.Position + 1, LastPosition: commit.head.Position,
			})
		}
		for i := range commit.Events {
			f.event(commit.Number, rules.Fact{Event: &commit.Events[i], Payload: commit.payloads[i], Incarnation: commit.Incarnation})
			f.mentioner.note(f.tx, commit.Number, &commit.Events[i])
			f.tx.Keep()
		}
		for _, answer := range commit.Answers {
			rememberAnswer(f.tx, commit.Time, answer)
		}
		f.closeCommit(head, commit.head)
		head = commit.head
	}
	if err := f.tx.Commit(size); err != nil {
		f.discard()
		return err
	}
	f.head = head
	return nil
}

// catchUp folds the log's commits through last.
func (f *fold) catchUp(ctx context.Context, log Log, last uint64, progress func(done, total uint64)) error {
	group, ctx := errgroup.WithContext(ctx)
	chunks, from := make(chan []checkedCommit, 1), f.head
	group.Go(func() error {
		defer close(chunks)
		return readChain(ctx, log, from, last, chunks)
	})
	group.Go(func() error {
		for chunk := range chunks {
			if err := f.chunk(chunk); err != nil {
				return err
			}
			if progress != nil {
				progress(f.head.Number-from.Number, last-from.Number)
			}
		}
		return nil
	})
	return cmp.Or(group.Wait(), f.tx.Flush())
}
