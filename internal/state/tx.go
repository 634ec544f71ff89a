package state

import "slices"

// Tx holds the rows written since the last commit. It must be the store's only writer.
type Tx struct {
	View
	pending, sealed step
	undo            []change
}

// step is what one commit changes.
type step struct {
	tables []*memory
	drops  [][2]string
	exists bool
}

func (s *step) reset() { *s = step{tables: s.tables[:0]} }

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
	if len(m.pending.rows) == 0 && !slices.Contains(tx.pending.tables, m) {
		if tx.pending.tables = append(tx.pending.tables, m); m.pending.rows == nil {
			m.pending.rows = map[string]any{}
		}
	}
	before, wasWritten := m.pending.rows[key]
	tx.undo = append(tx.undo, change{m, key, before, wasWritten})
	m.pending.rows[key] = row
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
			c.pending.rows[c.key] = c.before
		} else {
			delete(c.pending.rows, c.key)
		}
	}
	tx.Keep()
}

// Discard takes back all that has not been committed, and forgets a failed read.
func (tx *Tx) Discard() {
	for _, m := range slices.Concat(tx.pending.tables, tx.sealed.tables) {
		m.pending.empty()
		m.sealed.empty()
	}
	tx.Keep()
	tx.pending.reset()
	tx.sealed.reset()
	tx.err = nil
}

// Seal sets the pending rows apart for the next Commit, so that later ones can be written before that. It fails if a read
// has. There is one set of sealed rows at a time.
func (tx *Tx) Seal() error {
	for _, m := range tx.pending.tables {
		if m.pending, m.sealed = m.sealed, m.pending; m.table.keep >= keepKeys {
			tx.learn(m)
		}
	}
	tx.Keep()
	tx.pending, tx.sealed = tx.sealed, tx.pending
	tx.sealed.exists = true
	return tx.err
}

// Commit hands the sealed rows to the Backlog in one step, or without a Seal the pending ones. Size is that of the commits
// that they come from. It fails, and discards all, if a read has failed or earlier rows could not be stored.
func (tx *Tx) Commit(size int) error {
	err := tx.err
	if !tx.sealed.exists {
		err = tx.Seal()
	}
	if err == nil {
		err = tx.handOver(size)
	}
	if err != nil {
		tx.Discard()
	}
	return err
}

func (tx *Tx) handOver(size int) error {
	err := tx.backlog.add(size, func(open *layer) {
		for _, m := range tx.sealed.tables {
			open.add(m)
		}
		open.drops = append(open.drops, tx.sealed.drops...)
	})
	for _, m := range tx.sealed.tables {
		if m.table.keep != keepNone || m.keys != nil {
			for key, row := range m.sealed.rows {
				tx.memories.commit(m, key, row)
			}
		}
		m.sealed.empty()
	}
	tx.sealed.reset()
	return err
}

// Flush is Commit, and waits until the store has all the rows.
func (tx *Tx) Flush() error {
	if err := tx.Commit(0); err != nil {
		return err
	}
	return tx.backlog.Flush()
}
