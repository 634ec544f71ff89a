package engine

import (
	"context"
	"errors"
	"slices"
	"sort"

	"github.com/berthworks/berth/internal/engine/chain"
	"github.com/berthworks/berth/internal/state"
)

// backwardStride is how many commits are fetched at once, since the log can be read only forward.
const backwardStride = 16

// Recent is History from the other end, with the same bounds: the latest events before a position, or of all if that is 0,
// newest first. The page's Through is the position to give for the next.
func (e *Engine) Recent(ctx context.Context, filter Filter, before uint64) (Page, error) {
	var wanted []wantedCommit
	err := e.Read(ctx, func(v *state.View) error {
		at, _ := cursors.Get(v, "")
		if before == 0 || before > at.Head.Position {
			before = at.Head.Position + 1
		}
		wanted = findCommitsBackward(v, filter, before, at.Head.Number)
		return nil
	})
	if err != nil {
		return Page{}, err
	}
	page, size := Page{Through: before, More: true}, 0
	err = e.readCommitsBackward(ctx, wanted, func(record Record) error {
		if err := page.addBackward(record, filter); err != nil {
			return err
		}
		if size += len(record.Stored); size >= pageBytes {
			return errPageFull
		}
		return nil
	})
	if errors.Is(err, errPageFull) {
		return page, nil
	}
	page.More = len(wanted) == pageCommits
	return page, err
}

func (e *Engine) readCommitsBackward(ctx context.Context, newestFirst []wantedCommit, accept func(Record) error) error {
	for stride := range slices.Chunk(newestFirst, backwardStride) {
		var records []Record
		slices.Reverse(stride)
		err := e.readCommits(ctx, stride, 0, func(record Record, _ commitRow) error {
			records = append(records, record)
			return nil
		})
		for i := len(records) - 1; i >= 0 && err == nil; i-- {
			err = accept(records[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *Page) addBackward(record Record, filter Filter) error {
	commit, err := chain.Decode(record.Number, record.Stored)
	if err != nil {
		return err
	}
	for i := range slices.Backward(commit.Events) {
		if event := &commit.Events[i]; event.Position < p.Through && !p.offer(event, filter) {
			return errPageFull
		}
	}
	return nil
}

// findCommitsBackward returns the last commits that may hold the filter's events before a position, newest first.
func findCommitsBackward(v *state.View, filter Filter, before, head uint64) (wanted []wantedCommit) {
	row := func(number uint64) commitRow {
		row, _ := commits.Get(v, state.NumberKey(number))
		return row
	}
	search := func(reached func(commitRow) bool) uint64 {
		return 1 + uint64(sort.Search(int(head), func(i int) bool { return reached(row(uint64(i) + 1)) }))
	}
	first := search(func(c commitRow) bool { return c.Position > filter.After && !c.Time.Before(filter.Since) })
	last := min(head, search(func(c commitRow) bool { return c.Position >= before-1 }))
	if !filter.Until.IsZero() {
		last = min(last, search(func(c commitRow) bool { return c.Time.After(filter.Until) })-1)
	}
	if filter.Subject == "" && filter.Box == "" {
		for key, row := range commits.Scan(v, "", state.NumberKey(max(first+pageCommits, last+1)-pageCommits)) {
			if state.KeyNumber(key) > last {
				break
			}
			wanted = append(wanted, wantedCommit{state.KeyNumber(key), row})
		}
		slices.Reverse(wanted)
		return wanted
	}
	within := subjectRow{Box: filter.Box, LastCommit: head}
	if filter.Subject != "" {
		within, _ = subjects.Get(v, filter.Subject)
	}
	for _, number := range lastMentions(v, mentionedBy(filter.Subject, within.Box), max(first, within.FirstCommit), min(last, within.LastCommit)) {
		wanted = append(wanted, wantedCommit{number, row(number)})
	}
	return wanted
}

// lastMentions returns a page of the commits from last down to first that an index has. Rows can be scanned only forward,
// so it goes back in windows, which double, and halve where one holds more than a page.
func lastMentions(v *state.View, about mentioned, first, last uint64) (numbers []uint64) {
	for width := uint64(pageCommits); last >= first && len(numbers) < pageCommits; {
		from := last + 1 - min(width, last+1-first)
		var window []uint64
		for number := range about.commitsFrom(v, from) {
			if number > last || len(window) > pageCommits {
				break
			}
			window = append(window, number)
		}
		if len(window) > pageCommits {
			width /= 2
			continue
		}
		slices.Reverse(window)
		numbers, last, width = append(numbers, window...), from-1, width*2
	}
	return numbers[:min(len(numbers), pageCommits)]
}
