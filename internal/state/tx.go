package state

import "slices"

// Tx holds the rows written since the last flush. It must be the store's only writer.
type Tx struct {
	View
	store Store
	undo  []change
	drops [][2]string
	// largest is the most rows that the maps in pending have held.
	largest int
}

type change struct {
	rowKey
	before     any
	wasWritten bool
}

// NewTx starts writing to store.
func NewTx(store Store) *Tx {
	kept := &cache{whole: map[*table]map[string]any{}, keys: map[*table]keySet{}}
	return &Tx{store: store, View: View{base: store, pending: map[*table]map[string]any{}, cache: kept}}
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
