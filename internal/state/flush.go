package state

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Equal rows must be stored as equal bytes, for a replay is compared with the live store byte by byte.
// Looking for duplicate names takes time, and no row has any.
var rowEncoding = json.JoinOptions(json.Deterministic(true), jsontext.AllowDuplicateNames(true))

// Flush stores the pending rows in one step, unless a read has failed since the last one.
func (tx *Tx) Flush() error {
	_, err := tx.FlushAfter(func() error { return nil })
	return err
}

// FlushAfter is Flush, but only if first succeeds. The rows are encoded while first waits, so it must leave the Tx alone.
func (tx *Tx) FlushAfter(first func() error) (firstErr, err error) {
	defer tx.Discard()
	batch := tx.batch()
	var helper sync.WaitGroup
	helper.Go(batch.encode)
	firstErr = first()
	batch.encode()
	helper.Wait()
	if err := cmp.Or(firstErr, tx.err); err != nil {
		return firstErr, err
	}
	if err := tx.store.Write(func(w Writer) error { return tx.write(w, batch.rows) }); err != nil {
		return nil, err
	}
	for _, r := range batch.rows {
		tx.cache.put(r.table, r.key, r.row)
	}
	return nil, nil
}

type batch struct {
	rows []encodedRow
	next atomic.Int64
}

type encodedRow struct {
	rowKey
	row   any
	value []byte
	err   error
}

func (tx *Tx) batch() *batch {
	size := 0
	for _, rows := range tx.pending {
		size += len(rows)
	}
	b := &batch{rows: make([]encodedRow, 0, size)}
	for t, rows := range tx.pending {
		stored, start := tx.workingSet(t), len(b.rows)
		for key, row := range rows {
			if row != nil || stored == nil || stored[key] != nil {
				b.rows = append(b.rows, encodedRow{rowKey: rowKey{t, key}, row: row})
			}
		}
		// A store takes keys faster in order.
		slices.SortFunc(b.rows[start:], func(a, b encodedRow) int { return strings.Compare(a.key, b.key) })
	}
	return b
}

// encode may be called from several goroutines, which share the work.
func (b *batch) encode() {
	for i := b.next.Add(1) - 1; i < int64(len(b.rows)); i = b.next.Add(1) - 1 {
		if r := &b.rows[i]; r.row != nil {
			r.value, r.err = json.Marshal(r.row, rowEncoding)
		}
	}
}

func (tx *Tx) write(w Writer, rows []encodedRow) error {
	for _, r := range rows {
		tx.key = append(append(tx.key[:0], r.table.prefix...), r.key...)
		switch {
		case r.err != nil:
			return fmt.Errorf("encoding row %q: %w", tx.key, r.err)
		case r.row == nil:
			w.Delete(tx.key)
		default:
			w.Set(tx.key, r.value)
		}
	}
	// Last, so that a drop also covers what was written earlier in a flush of many commits.
	for _, drop := range tx.drops {
		w.DeleteRange([]byte(drop[0]), []byte(drop[1]))
	}
	return nil
}
