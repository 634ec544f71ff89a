package state

import (
	"bytes"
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
	defer batch.release()
	var helper sync.WaitGroup
	helper.Go(func() { batch.encode(&batch.values[0]) })
	firstErr = first()
	batch.encode(&batch.values[1])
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
	rows   []encodedRow
	next   atomic.Int64
	values [2]bytes.Buffer // one for each goroutine that encodes
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func (b *batch) release() {
	if cap(b.rows) > 4096+8*len(b.rows) {
		return // a replay or a burst has grown it
	}
	clear(b.rows)
	b.rows = b.rows[:0]
	b.next.Store(0)
	b.values[0].Reset()
	b.values[1].Reset()
	batches.Put(b)
}

type encodedRow struct {
	rowKey
	row   any
	value []byte
	err   error
}

func (tx *Tx) batch() *batch {
	b := batches.Get().(*batch)
	for t, rows := range tx.pending {
		stored, keys, start := tx.workingSet(t), tx.storedKeys(t), len(b.rows)
		for key, row := range rows {
			if neverStored := row == nil && (stored != nil && stored[key] == nil || keys.lacks(key)); !neverStored {
				b.rows = append(b.rows, encodedRow{rowKey: rowKey{t, key}, row: row})
			}
		}
		// A store takes keys faster in order.
		slices.SortFunc(b.rows[start:], func(a, b encodedRow) int { return strings.Compare(a.key, b.key) })
	}
	return b
}

// encode may be called from several goroutines, which share the work.
func (b *batch) encode(values *bytes.Buffer) {
	for i := b.next.Add(1) - 1; i < int64(len(b.rows)); i = b.next.Add(1) - 1 {
		if r := &b.rows[i]; r.row != nil {
			start := values.Len()
			r.err = json.MarshalWrite(values, r.row, rowEncoding)
			r.value = values.Bytes()[start:]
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
