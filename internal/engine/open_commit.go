package engine

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine/chain"
	"github.com/berthworks/berth/internal/rules"
)

const (
	// maxReactionDepth bounds a chain of rules that react to each other.
	maxReactionDepth = 16
	// commitOverhead is room for all of a commit but its events and answers.
	commitOverhead = 512
)

// Looking for duplicate names takes time, and Go's own values have none.
var encoding = json.JoinOptions(json.Deterministic(true), jsontext.AllowDuplicateNames(true))

// errCommitFull means that a unit must wait for the next commit.
var errCommitFull = errors.New("the commit is full")

// openCommit is the commit that is being decided. It grows in units, each the events and the answer of one command, timer or
// claim, which go in whole or not at all. Its events are folded as they are added, so each unit sees those before it.
type openCommit struct {
	fold   *fold
	chance chance
	// next is the head that the commit will make, but for its hash.
	next            chain.Head
	facts           []rules.Fact
	events, answers []byte // JSON values, each after a comma
	kept            struct{ facts, events, answers int }
	through         string // of the latest request, for the events of its actor
	lowDisk         error  // what commands that are not essential get
}

func (s *sequencer) open(head chain.Head, epoch uint64, incarnation string) *openCommit {
	f := &s.fold
	return &openCommit{fold: f, chance: s.chance, events: f.spare.events[:0], answers: f.spare.answers[:0], next: chain.Head{
		Number: head.Number + 1, Position: head.Position, Time: s.now(head.Time), Epoch: epoch, Incarnation: incarnation,
	}}
}

func (d *openCommit) size() int { return len(d.events) + len(d.answers) }

// emit adds events, and then all that the rules make of them.
func (d *openCommit) emit(actor string, cause uint64, newEvents []rules.NewEvent) error {
	reacted := len(d.facts)
	if err := d.addAll(actor, cause, newEvents); err != nil {
		return err
	}
	for depth := 0; reacted < len(d.facts); depth++ {
		if depth == maxReactionDepth {
			return fmt.Errorf("rules still react after %d rounds, last to %s", depth, d.facts[reacted].Type)
		}
		for end := len(d.facts); reacted < end; reacted++ {
			fact := d.facts[reacted]
			for _, set := range d.fold.sets {
				if err := d.addAll(events.SystemActor, fact.Position, set.React(&d.fold.tx.View, fact)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (d *openCommit) addAll(actor string, cause uint64, newEvents []rules.NewEvent) error {
	for _, decided := range newEvents {
		if decided.Cause == 0 {
			decided.Cause = cause
		}
		if err := d.add(actor, decided); err != nil {
			return err
		}
	}
	return nil
}

func (d *openCommit) add(actor string, decided rules.NewEvent) error {
	data, err := json.Marshal(decided.Payload, encoding)
	if err != nil {
		return fmt.Errorf("encoding %s: %w", decided.Payload.EventType(), err)
	}
	subject, known := subjects.Get(&d.fold.tx.View, decided.Subject)
	if known && subject.Box != decided.Box {
		return fmt.Errorf("%s concerns box %q, and cannot concern %q too", decided.Subject, subject.Box, decided.Box)
	}
	event := &events.Event{
		ID: d.chance.eventID(d.next.Time), Position: d.next.Position + 1,
		Type: decided.Payload.EventType(), Version: chain.EventVersion,
		Subject: decided.Subject, Revision: subject.Revision + 1, Box: decided.Box,
		Time: d.next.Time, Actor: actor, Cause: decided.Cause, Data: data,
	}
	if actor != events.SystemActor {
		event.Through = d.through
	}
	if published, ok := decided.Payload.(*events.Published); ok {
		event.Origin = published.Origin
	}
	stored, err := appendEvent(append(d.events, ','), event)
	if err != nil {
		return fmt.Errorf("encoding %s: %w", event.Type, err)
	}
	if size := len(stored) - len(d.events) - 1; size > events.MaxEventSize {
		return tooLarge("its %s event would take %d bytes, and an event may take %d", event.Type, size, events.MaxEventSize)
	}
	fact := rules.Fact{Event: event, Payload: decided.Payload, Incarnation: d.next.Incarnation}
	d.next.Position++
	d.facts = append(d.facts, fact)
	d.events = stored
	d.fold.event(d.next.Number, fact)
	return nil
}

func tooLarge(format string, args ...any) error {
	return protocol.Errorf(protocol.CodeRequestTooLarge, "send less in one request", "the request is too large: "+format, args...)
}

// remember stores the answer to a keyed request.
func (d *openCommit) remember(request Request, value any) error {
	encoded, err := json.Marshal(value, encoding)
	if err != nil {
		return fmt.Errorf("encoding an answer: %w", err)
	}
	answer := events.Answer{Actor: request.Actor, Key: request.Key, Digest: request.Digests[0], Value: encoded}
	stored, err := json.Marshal(&answer, encoding)
	if err != nil {
		return fmt.Errorf("encoding an answer: %w", err)
	}
	d.answers = append(append(d.answers, ','), stored...)
	rememberAnswer(d.fold.tx, d.next.Time, answer)
	return nil
}

// fits checks the unit under way against the size of a commit.
func (d *openCommit) fits() error {
	const room = events.MaxCommitSize - commitOverhead
	unit := d.size() - d.kept.events - d.kept.answers
	switch {
	case unit > room:
		return tooLarge("its events would take %d bytes, and a commit may take %d", unit, events.MaxCommitSize)
	case d.size() > room:
		return errCommitFull
	}
	return nil
}

func (d *openCommit) keep() {
	d.kept.facts, d.kept.events, d.kept.answers = len(d.facts), len(d.events), len(d.answers)
	d.fold.tx.Keep()
}

func (d *openCommit) undo() {
	d.next.Position -= uint64(len(d.facts) - d.kept.facts)
	d.facts, d.events, d.answers = d.facts[:d.kept.facts], d.events[:d.kept.events], d.answers[:d.kept.answers]
	d.fold.tx.Undo()
}

// seal returns the commit's stored bytes. The events were encoded one by one, so they are only spliced in.
func (d *openCommit) seal() ([]byte, error) {
	header, err := json.Marshal(&events.Commit{
		Format: events.Format, Number: d.next.Number, Incarnation: d.next.Incarnation, Epoch: d.next.Epoch,
		Previous: d.fold.head.Previous(), Time: d.next.Time,
	})
	if err != nil {
		return nil, err
	}
	stored := append(make([]byte, 0, commitOverhead+d.size()), header[:len(header)-1]...)
	stored = appendList(stored, "events", d.events)
	stored = appendList(stored, "answers", d.answers)
	stored = append(stored, '}')
	d.next.Hash = chain.Hash(stored)
	d.fold.spare.events, d.fold.spare.answers = d.events, d.answers
	return stored, nil
}

func appendList(object []byte, name string, values []byte) []byte {
	if len(values) == 0 {
		return object
	}
	object = append(object, `,"`+name+`":[`...)
	return append(append(object, values[1:]...), ']')
}
