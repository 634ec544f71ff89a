package chain

import (
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/oklog/ulid/v2"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
)

// Mender makes a whole chain from what is left of a damaged one. Intact commits keep their bytes and numbers, a loss
// record takes the place of each of the others, and a last commit announces the losses as an event.
type Mender struct {
	// Anchor is the latest commit known to have been stored, which shows a lost tail.
	Anchor Head
	// Write stores the next commit of the new chain.
	Write func(number uint64, stored []byte) error

	head    Head
	waiting []survivor // a commit is judged by the two after it
	lost    []events.LostRange
}

type survivor struct {
	commit *events.Commit
	stored []byte
	link   string // what the next commit should name
}

// Add takes the next commit that could be read. Numbers must rise.
func (m *Mender) Add(number uint64, stored []byte) error {
	commit, err := Decode(number, stored)
	if err == nil {
		_, err = Payloads(commit)
	}
	if protocol.CodeOf(err) == protocol.CodeFormatTooNew {
		return err
	}
	hash := Hash(stored)
	if err != nil || (number == m.Anchor.Number && hash != m.Anchor.Hash) {
		return nil
	}
	if commit.Loss != nil && commit.Loss.StandsFor != "" {
		hash = commit.Loss.StandsFor
	}
	m.waiting = append(m.waiting, survivor{commit, stored, hash})
	if len(m.waiting) < 3 {
		return nil
	}
	return m.judgeOldest()
}

// contradicted reports whether the commit right after waiting[i] is there and names another hash for it.
func (m *Mender) contradicted(i int) bool {
	if i+1 >= len(m.waiting) {
		return false
	}
	this, next := m.waiting[i], m.waiting[i+1].commit
	return next.Number == this.commit.Number+1 && next.Previous != this.link
}

func (m *Mender) judgeOldest() error {
	// The word of a commit that was itself changed counts for nothing.
	changed := m.contradicted(0) && !m.contradicted(1)
	oldest := m.waiting[0]
	m.waiting = m.waiting[1:]
	if changed {
		return nil
	}
	commit := oldest.commit
	if commit.Number > m.head.Number+1 {
		if len(commit.Events) == 0 && commit.Loss == nil {
			// It cannot say which positions the hole before it held, so it joins the hole. It had only answers.
			return nil
		}
		through := m.head.Position
		if len(commit.Events) > 0 {
			through = commit.Events[0].Position - 1
		}
		if err := m.bridge(commit.Number-1, commit.Previous, through); err != nil {
			return err
		}
	}
	if _, _, err := m.head.Follow(oldest.stored); err != nil {
		return nil // it does not belong to this chain, and joins the next hole
	}
	return m.append(oldest.stored)
}

// bridge writes loss records up to commit last.
func (m *Mender) bridge(last uint64, standsFor string, throughPosition uint64) error {
	throughPosition = max(throughPosition, m.head.Position)
	m.lost = append(m.lost, events.LostRange{
		FirstCommit: m.head.Number + 1, LastCommit: last, FirstPosition: m.head.Position + 1, LastPosition: throughPosition,
	})
	for m.head.Number < last {
		record := m.next(m.head.Time)
		record.Loss = &events.Loss{ThroughPosition: throughPosition}
		if record.Number == last {
			record.Loss.StandsFor = standsFor
		}
		if err := m.appendNew(record); err != nil {
			return err
		}
	}
	return nil
}

// Finish closes the chain, which is known to have reached at least commit last and that position, and returns its head
// and its losses.
func (m *Mender) Finish(last, position uint64, now time.Time) (Head, []events.LostRange, error) {
	for len(m.waiting) > 0 {
		if err := m.judgeOldest(); err != nil {
			return m.head, nil, err
		}
	}
	if last = max(last, m.Anchor.Number); last > m.head.Number {
		if err := m.bridge(last, "", max(position, m.Anchor.Position)); err != nil {
			return m.head, nil, err
		}
	}
	if len(m.lost) == 0 {
		return m.head, nil, nil
	}
	err := m.announce(now)
	return m.head, m.lost, err
}

// maxAnnounced keeps the announcement inside an event's size. The loss records themselves are complete.
const maxAnnounced = 256

func (m *Mender) announce(now time.Time) error {
	if now = now.UTC().Truncate(time.Millisecond); now.Before(m.head.Time) {
		now = m.head.Time
	}
	payload := &events.LogRepaired{Lost: m.lost[:min(len(m.lost), maxAnnounced)]}
	data, err := json.Marshal(payload)
	if err != nil {
		return err
	}
	commit := m.next(now)
	commit.Events = []events.Event{{
		ID: ulid.MustNewDefault(now).String(), Position: m.head.Position + 1,
		Type: payload.EventType(), Version: EventVersion,
		Subject: fmt.Sprintf("repair/%d", commit.Number), Revision: 1,
		Time: now, Actor: events.SystemActor, Data: data,
	}}
	return m.appendNew(commit)
}

func (m *Mender) next(at time.Time) *events.Commit {
	return &events.Commit{
		Format: events.Format, Number: m.head.Number + 1, Incarnation: m.head.Incarnation, Epoch: m.head.Epoch,
		Previous: m.head.Previous(), Time: at,
	}
}

func (m *Mender) appendNew(commit *events.Commit) error {
	stored, err := json.Marshal(commit)
	if err != nil {
		return err
	}
	return m.append(stored)
}

func (m *Mender) append(stored []byte) error {
	_, head, err := m.head.Follow(stored)
	if err != nil {
		return err
	}
	m.head = head
	return m.Write(head.Number, stored)
}
