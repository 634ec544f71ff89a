package engine

import (
	"iter"
	"math/bits"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/state"
)

// mentions says which commits have an event that concerns a box, or a subject that is no box's. A row has a bit for each
// commit of one span.
var mentions = state.NewIndex[uint64]("mention")

const spanCommits = 64

// mentioned is a box, or else a subject.
type mentioned struct{ subject, box string }

func mentionedBy(subject, box string) mentioned {
	if box != "" {
		subject = ""
	}
	return mentioned{subject, box}
}

func (m mentioned) prefix() string {
	if m.box != "" {
		return BoxScope(m.box) + "\x00"
	}
	return m.subject + "\x00"
}

// commitsFrom yields the numbers in order.
func (m mentioned) commitsFrom(v *state.View, first uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for key, set := range mentions.Scan(v, m.prefix(), state.NumberKey(first/spanCommits)) {
			for ; set != 0; set &= set - 1 {
				number := state.KeyNumber(key)*spanCommits + uint64(bits.TrailingZeros64(set))
				if number >= first && !yield(number) {
					return
				}
			}
		}
	}
}

// mentioner writes the rows. It remembers those of the latest span, or each first mention in one would cost a read.
type mentioner struct {
	span uint64
	rows map[mentioned]*mentionRow
	// whole is set if it has seen all of that span.
	whole bool
}

type mentionRow struct {
	key string
	set uint64
}

// note is for an event that can no longer be undone by itself.
func (m *mentioner) note(tx *state.Tx, commit uint64, event *events.Event) {
	if span := commit / spanCommits; m.rows == nil || span != m.span {
		*m = mentioner{span: span, rows: make(map[mentioned]*mentionRow, len(m.rows)), whole: m.rows != nil}
	}
	about, bit := mentionedBy(event.Subject, event.Box), uint64(1)<<(commit%spanCommits)
	row := m.rows[about]
	if row == nil {
		row = &mentionRow{key: about.prefix() + state.NumberKey(m.span)}
		if m.rows[about] = row; !m.whole {
			row.set, _ = mentions.Get(&tx.View, row.key)
		}
	}
	if row.set&bit == 0 {
		row.set |= bit
		mentions.Put(tx, row.key, row.set)
	}
}
