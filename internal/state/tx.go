package state

import "slices"

// Tx holds the rows written since the last commit. It must be the store's only writer.
type Tx struct {
	View
	undo  []change
	drops [][2]string
	peak  peak // of pending
}

type change struct {
	rowKey
	before     any
	wasWritten bool
}

// NewTx starts writing to store.
func NewTx(store Store) *Tx { return NewBacklog(store).NewTx() }

// NewTx starts writing through the Backlog, in the place of any earlier Tx.
func (b *Backlog) NewTx() *Tx {
	kept := &cache{whole: map[*table]map[string]any{}, keys: map[*table]keySet{}}
	return &Tx{View: View{base: b.store, backlog: b, pending: map[*table]map[string]any{}, cache: kept}}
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

// Discard takes back all that has not been committed, and forgets a failed read.
func (tx *Tx) Discard() {
	clearTables(tx.pending, &tx.peak)
	tx.Keep()
	tx.drops, tx.err = nil, nil
}

// Commit hands the pending rows to the Backlog in one step, unless a read has failed since the last one. Size is that of
// the commits that they come from. It also fails if earlier rows could not be stored.
func (tx *Tx) Commit(size int) error {
	defer tx.Discard()
	for t := range tx.pending {
		// These are read from the store, so they must be before the Backlog has a row of theirs.
		tx.workingSet(t)
		tx.storedKeys(t)
	}
	if tx.err != nil {
		return tx.err
	}
	err := tx.backlog.add(size, func(open *layer) {
		for t, rows := range tx.pending {
			if len(rows) > 0 {
				open.add(t, rows, func(key string) bool { return tx.cache.lacks(t, key) })
			}
		}
		open.drops = append(open.drops, tx.drops...)
	})
	for t, rows := range tx.pending {
		if t.keep != keepNone {
			for key, row := range rows {
				tx.cache.put(t, key, row)
			}
		}
	}
	return err
}

// Flush is Commit, and waits until the store has all the rows.
func (tx *Tx) Flush() error {
	if err := tx.Commit(0); err != nil {
		return err
	}
	return tx.backlog.Flush()
}
