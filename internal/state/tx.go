package state

import "slices"

// Tx holds the rows written since the last commit. It must be the store's only writer.
type Tx struct {
	View
	changed []*memory // those that have had pending rows since then
	undo    []change
	drops   [][2]string
}

type change struct {
	*memory
	key        string
	before     any
	wasWritten bool
}

// NewTx starts writing to store.
func NewTx(store Store) *Tx { return NewBacklog(store).NewTx() }

// NewTx starts writing through the Backlog, in the place of any earlier Tx.
func (b *Backlog) NewTx() *Tx {
	return &Tx{View: View{base: b.store, backlog: b, memories: &memories{}}}
}

func (tx *Tx) set(t *table, key string, row any) {
	m := tx.memories.of(t)
	if len(m.pending) == 0 && !slices.Contains(tx.changed, m) {
		tx.changed = append(tx.changed, m)
	}
	before, wasWritten := m.pending[key]
	tx.undo = append(tx.undo, change{m, key, before, wasWritten})
	m.pending[key] = row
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
			c.pending[c.key] = c.before
		} else {
			delete(c.pending, c.key)
		}
	}
	tx.Keep()
}

// Discard takes back all that has not been committed, and forgets a failed read.
func (tx *Tx) Discard() {
	for _, m := range tx.changed {
		m.pending = emptied(m.pending, &m.mostPending)
	}
	tx.Keep()
	tx.changed, tx.drops, tx.err = tx.changed[:0], nil, nil
}

// emptied keeps a map for use again, unless a burst has grown it. Maps never shrink, and it would slow every small commit.
func emptied[Row any](rows map[string]Row, most *int) map[string]Row {
	if *most = max(*most, len(rows)); *most > 128+8*len(rows) {
		*most = 0
		return map[string]Row{}
	}
	clear(rows)
	return rows
}

// Commit hands the pending rows to the Backlog in one step, unless a read has failed since the last one. Size is that of
// the commits that they come from. It also fails if earlier rows could not be stored.
func (tx *Tx) Commit(size int) error {
	defer tx.Discard()
	for _, m := range tx.changed {
		if m.table.keep >= keepKeys {
			tx.learn(m)
		}
	}
	if tx.err != nil {
		return tx.err
	}
	err := tx.backlog.add(size, func(open *layer) {
		for _, m := range tx.changed {
			open.add(m)
		}
		open.drops = append(open.drops, tx.drops...)
	})
	for _, m := range tx.changed {
		if m.table.keep != keepNone || m.keys != nil {
			for key, row := range m.pending {
				tx.memories.commit(m, key, row)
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
