package engine

import (
	"cmp"
	"context"
	"errors"
	"sort"
	"strings"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/engine/chain"
	"github.com/berthworks/berth/internal/state"
)

// One page of history reads at most this much of the log, however few events match.
const (
	pageCommits = 1024
	pageBytes   = 4 << 20
)

// Filter chooses events. Its zero fields choose all.
type Filter struct {
	After   uint64 // a position
	Box     string
	Subject string
	// Type is a whole type such as "box.attached", or the part before a dot, with or without ".*".
	Type         string
	Actor        string
	Since, Until time.Time // both included
	Limit        int
}

// Matches reports whether the filter chooses an event, wherever that stands in the log.
func (f Filter) Matches(event *events.Event) bool {
	family := strings.TrimSuffix(f.Type, ".*")
	return (f.Box == "" || event.Box == f.Box) &&
		(f.Subject == "" || event.Subject == f.Subject) &&
		(f.Type == "" || event.Type == f.Type || strings.HasPrefix(event.Type, family+".")) &&
		(f.Actor == "" || event.Actor == f.Actor) &&
		!event.Time.Before(f.Since) && (f.Until.IsZero() || !event.Time.After(f.Until))
}

// Page is a stretch of history.
type Page struct {
	Events []events.Event
	// Through is the last position that was looked at, and so the next page's Filter.After.
	Through uint64
	More    bool
}

type wantedCommit struct {
	number uint64
	commitRow
}

var (
	errPageFull = errors.New("the page is full")
	errRefused  = errors.New("the commit was not accepted")
)

// History returns the next events that the filter chooses, read from the log and checked against their hashes.
func (e *Engine) History(ctx context.Context, filter Filter) (Page, error) {
	var wanted []wantedCommit
	var end uint64
	err := e.Read(ctx, func(v *state.View) error {
		wanted, end = findCommits(v, filter)
		return nil
	})
	if err != nil {
		return Page{}, err
	}
	page, size := Page{Through: filter.After, More: true}, 0
	err = e.readCommits(ctx, wanted, 0, func(record Record, _ commitRow) error {
		if err := page.add(record, filter); err != nil {
			return err
		}
		if size += len(record.Stored); size >= pageBytes {
			return errPageFull
		}
		return nil
	})
	switch {
	case errors.Is(err, errPageFull):
	case err != nil:
		return Page{}, err
	case len(wanted) < pageCommits:
		page.Through, page.More = max(page.Through, end), false
	}
	return page, nil
}

// readCommits passes each wanted commit to accept, once it has been checked against its hash. It reads on through up
// to bridged commits that are not wanted.
func (e *Engine) readCommits(ctx context.Context, wanted []wantedCommit, bridged uint64, accept func(Record, commitRow) error) error {
	for len(wanted) > 0 {
		run := 1
		for run < len(wanted) && wanted[run].number <= wanted[run-1].number+1+bridged {
			run++
		}
		// What accept has taken must not come to it again, as it would if readLog took its error for the commit's.
		var refusal error
		err := readLog(ctx, e.config.Log, wanted[0].number, wanted[run-1].number, func(record Record) error {
			if record.Number != wanted[0].number {
				return nil
			} else if err := checkHash(record, wanted[0].Hash); err != nil {
				return err
			}
			if refusal = accept(record, wanted[0].commitRow); refusal != nil {
				return errRefused
			}
			wanted = wanted[1:]
			return nil
		})
		if err != nil {
			return cmp.Or(refusal, err)
		}
	}
	return nil
}

func (p *Page) add(record Record, filter Filter) error {
	commit, err := chain.Decode(record.Number, record.Stored)
	if err != nil {
		return err
	}
	for i := range commit.Events {
		if !p.offer(&commit.Events[i], filter) {
			return errPageFull
		}
	}
	return nil
}

// offer returns false if the page has no room for an event that it wants.
func (p *Page) offer(event *events.Event, filter Filter) bool {
	if event.Position <= filter.After {
		return true
	}
	if filter.Matches(event) {
		if filter.Limit > 0 && len(p.Events) == filter.Limit {
			return false
		}
		p.Events = append(p.Events, *event)
	}
	p.Through = event.Position
	return true
}

// findCommits returns the next commits that may hold the filter's events, and the last position of the log.
func findCommits(v *state.View, filter Filter) (wanted []wantedCommit, end uint64) {
	at, _ := cursors.Get(v, "")
	row := func(number uint64) commitRow {
		row, _ := commits.Get(v, state.NumberKey(number))
		return row
	}
	first := 1 + uint64(sort.Search(int(at.Head.Number), func(i int) bool {
		candidate := row(uint64(i) + 1)
		return candidate.Position > filter.After && !candidate.Time.Before(filter.Since)
	}))
	want := func(number uint64, row commitRow) bool {
		if !filter.Until.IsZero() && row.Time.After(filter.Until) {
			return false
		}
		wanted = append(wanted, wantedCommit{number, row})
		return len(wanted) < pageCommits
	}
	if filter.Subject != "" || filter.Box != "" {
		within := subjectRow{Box: filter.Box, LastCommit: at.Head.Number}
		if filter.Subject != "" {
			within, _ = subjects.Get(v, filter.Subject)
		}
		for number := range mentionedBy(filter.Subject, within.Box).commitsFrom(v, max(first, within.FirstCommit)) {
			if number > within.LastCommit || !want(number, row(number)) {
				break
			}
		}
		return wanted, at.Head.Position
	}
	for key, row := range commits.Scan(v, "", state.NumberKey(first)) {
		if !want(state.KeyNumber(key), row) {
			break
		}
	}
	return wanted, at.Head.Position
}
