package engine

import (
	"bytes"
	"context"
	"fmt"
	"sort"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/engine/chain"
	"github.com/berthworks/berth/internal/state"
)

// bridgedCommits keeps the reading of a busy box's events sequential. JetStream lets go of a block at once only when a reader
// has come to its very end, and would otherwise pile them up for the garbage collector.
const bridgedCommits = 64

// Extent returns the last position that the rows hold, and the holes that repairs have left before it.
func Extent(v *state.View) (position uint64, lost []events.LostRange) {
	return statusOf(v).Position, lostRanges(v)
}

// Fingerprint returns a text that changes if any event up to a position does, or is empty if the log is shorter.
func (e *Engine) Fingerprint(ctx context.Context, position uint64) (fingerprint string, err error) {
	err = e.ReadLocal(ctx, func(v *state.View) error {
		row := func(i int) commitRow {
			row, _ := commits.Get(v, state.NumberKey(uint64(i)+1))
			return row
		}
		holder := row(sort.Search(int(statusOf(v).Commit), func(i int) bool { return row(i).Position >= position }))
		if fingerprint = holder.Hash; fingerprint != "" {
			// A repair leaves the hashes of the commits after a hole as they were.
			fingerprint += fmt.Sprint(lostRanges(v))
		}
		return nil
	})
	return fingerprint, err
}

// Stored passes the stored bytes of the events that filter's After, Box, Since and Until choose to visit, in order, up to
// a position that the rows have reached. The bytes are valid only during the call, and it holds nothing that others need.
func (e *Engine) Stored(ctx context.Context, filter Filter, through uint64, visit func(position uint64, stored []byte) error) error {
	filter = Filter{After: filter.After, Box: filter.Box, Since: filter.Since, Until: filter.Until}
	var splitter splitter
	for more := true; more && filter.After < through; {
		var wanted []wantedCommit
		err := e.ReadLocal(ctx, func(v *state.View) error {
			wanted, _ = findCommits(v, filter)
			return nil
		})
		if err != nil {
			return err
		}
		more = len(wanted) == pageCommits
		if last := sort.Search(len(wanted), func(i int) bool { return wanted[i].Position >= through }); last < len(wanted) {
			wanted = wanted[:last+1]
		}
		err = e.readCommits(ctx, wanted, bridgedCommits, func(record Record, row commitRow) error {
			stored, err := splitter.split(record)
			for i := 0; i < len(stored) && err == nil; i++ {
				position := row.Position - uint64(len(stored)-1-i)
				if position > filter.After && position <= through && splitter.concerns(stored[i], filter.Box) {
					err = visit(position, stored[i])
				}
			}
			return err
		})
		if err != nil || len(wanted) == 0 {
			return err
		}
		filter.After = wanted[len(wanted)-1].Position
	}
	return nil
}

// splitter finds its way in commits without decoding or copying them. Their hashes vouch for what it does not check.
type splitter struct {
	decoder jsontext.Decoder
	buffer  bytes.Buffer
	events  [][]byte
}

// seek leaves the decoder before the value of an object's field, and reports whether it has that field.
func (s *splitter) seek(object []byte, quotedName string) (found bool, err error) {
	d := &s.decoder
	s.buffer = *bytes.NewBuffer(object)
	d.Reset(&s.buffer, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for _, err = d.ReadToken(); err == nil && d.PeekKind() == '"'; err = d.SkipValue() {
		if name, err := d.ReadValue(); err != nil || string(name) == quotedName {
			return err == nil, err
		}
	}
	return false, err
}

func (s *splitter) split(record Record) ([][]byte, error) {
	d := &s.decoder
	s.events = s.events[:0]
	found, err := s.seek(record.Stored, `"events"`)
	if found {
		for _, err = d.ReadToken(); err == nil && d.PeekKind() == '{'; {
			var event jsontext.Value
			event, err = d.ReadValue()
			end := int(d.InputOffset())
			s.events = append(s.events, record.Stored[end-len(event):end])
		}
	}
	if err != nil {
		return nil, chain.Damaged(record.Number, "it is not a commit (%v)", err)
	}
	return s.events, nil
}

// concerns looks closer only at an event that mentions the box somewhere, as a publisher's data may.
func (s *splitter) concerns(stored []byte, box string) bool {
	if box == "" {
		return true
	} else if !bytes.Contains(stored, []byte(box)) {
		return false
	}
	found, _ := s.seek(stored, `"box"`) // split has read all of it
	if !found {
		return false
	}
	value, err := s.decoder.ReadToken()
	return err == nil && value.String() == box
}
