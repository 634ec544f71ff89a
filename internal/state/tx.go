package state

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Tx holds the rows written since the last flush. It must be the store's only writer.
type Tx struct {
	View
	store Store
	undo  []change
	drops [][2]string
	keys  []string
	buf   bytes.Buffer
	// largest is the most rows that the maps in pending have held.
	largest int
}

type change struct {
	rowKey
	before     any
	wasWritten bool
}

// Equal rows must be stored as equal bytes, for a replay is compared with the live store byte by byte.
// Looking for duplicate names takes time, and no row has any.
var rowEncoding = json.JoinOptions(json.Deterministic(true), jsontext.AllowDuplicateNames(true))

// NewTx starts writing to store.
func NewTx(store Store) *Tx {
	return &Tx{store: store, View: View{base: store, pending: map[*table]map[string]any{}, cache: &cache{whole: map[*table]map[string]any{}}}}
}

func (tx *Tx) set(t *table, key string, row any) {
	rows := tx.pending[t]
	if rows == nil {
		rows = map[string]any{}
		tx.pending[t] = rows
	}
	before, wasWritten := rows[key]
	tx.undo = append(tx.undo, change{rowKey{t, key}, before, wasWritten})
	rows[key] = row
}

// Keep puts the writes so far beyond the reach of Undo.
func (tx *Tx) Keep() {
	clear(tx.undo)
	tx.undo = tx.undo[:0]
}

// Undo takes back the writes since the last Keep.
func (tx *Tx) Undo() {
	for _, c := range slices.Backward(tx.undo) {
		if c.wasWritten {
			tx.pending[c.table][c.key] = c.before
		} else {
			delete(tx.pending[c.table], c.key)
		}
	}
	tx.Keep()
}

// Discard takes back all that has not been flushed, and forgets a failed read.
func (tx *Tx) Discard() {
	size := 0
	for _, rows := range tx.pending {
		size += len(rows)
		clear(rows)
	}
	// Maps never shrink, and those that a burst has grown would slow every small flush after it.
	if tx.largest = max(tx.largest, size); tx.largest > 256+8*size {
		clear(tx.pending)
		tx.largest = 0
	}
	tx.Keep()
	tx.drops, tx.err = nil, nil
}

// Flush stores the pending rows in one step, unless a read has failed since the last one.
func (tx *Tx) Flush() error {
	defer tx.Discard()
	if tx.err != nil {
		return tx.err
	}
	if err := tx.store.Write(tx.writePending); err != nil {
		return err
	}
	for t, rows := range tx.pending {
		if t.keep != keepNone {
			for key, row := range rows {
				tx.cache.put(t, key, row)
			}
		}
	}
	return nil
}

func (tx *Tx) writePending(w Writer) error {
	for t, rows := range tx.pending {
		stored := tx.workingSet(t)
		// A store takes keys faster in order.
		tx.keys = slices.AppendSeq(tx.keys[:0], maps.Keys(rows))
		slices.Sort(tx.keys)
		for _, key := range tx.keys {
			row := rows[key]
			tx.key = append(append(tx.key[:0], t.prefix...), key...)
			if row == nil {
				if stored == nil || stored[key] != nil {
					w.Delete(tx.key)
				}
				continue
			}
			tx.buf.Reset()
			if err := json.MarshalWrite(&tx.buf, row, rowEncoding); err != nil {
				return fmt.Errorf("encoding row %q: %w", tx.key, err)
			}
			w.Set(tx.key, tx.buf.Bytes())
		}
	}
	// Last, so that a drop also covers what was written earlier in a flush of many commits.
	for _, drop := range tx.drops {
		w.DeleteRange([]byte(drop[0]), []byte(drop[1]))
	}
	return tx.err
}
