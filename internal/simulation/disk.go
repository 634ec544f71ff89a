package simulation

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/berthworks/berth/internal/state"
)

// row has a nil value if it does not exist.
type row struct{ key, value []byte }

// disk is a state.Store that can lose its latest writes, or be damaged.
type disk struct {
	world *world
	rows  state.Store
	// unsynced has, for each write that a crash may undo, the rows as they were before it.
	unsynced [][]row
	damageIn int // uses until it is damaged, or 0
	damaged  bool
	wasReset bool // in this step
}

func (d *disk) use() error {
	if d.damageIn--; d.damageIn == 0 {
		d.damaged = true
		d.world.struck(damagedRows)
	}
	if d.damaged {
		return fmt.Errorf("%w: a block fails its checksum", state.ErrDamaged)
	}
	return nil
}

// Get implements state.Reader.
func (d *disk) Get(key []byte, use func([]byte) error) error {
	if err := d.use(); err != nil {
		return err
	}
	return d.rows.Get(key, use)
}

// Scan implements state.Reader.
func (d *disk) Scan(lower, upper []byte, visit func(key, value []byte) bool) error {
	if err := d.use(); err != nil {
		return err
	}
	return d.rows.Scan(lower, upper, visit)
}

// Write implements state.Store.
func (d *disk) Write(fill func(state.Writer) error) error {
	if err := d.use(); err != nil {
		return err
	}
	return d.rows.Write(func(to state.Writer) error {
		u := undoable{from: d.rows, to: to}
		err := fill(&u)
		d.unsynced = append(d.unsynced, u.before)
		return err
	})
}

// Snapshot implements state.Store.
func (d *disk) Snapshot(read func(state.Reader) error) error { return d.rows.Snapshot(read) }

// Reset implements state.Store.
func (d *disk) Reset() error {
	d.unsynced, d.damaged, d.wasReset = nil, false, true
	return d.rows.Reset()
}

// lose undoes the latest writes, and syncs the rest.
func (d *disk) lose(writes int) error {
	lost := d.unsynced[len(d.unsynced)-writes:]
	d.unsynced = nil
	return d.rows.Write(func(w state.Writer) error {
		for _, before := range slices.Backward(lost) {
			for _, r := range slices.Backward(before) {
				if r.value == nil {
					w.Delete(r.key)
				} else {
					w.Set(r.key, r.value)
				}
			}
		}
		return nil
	})
}

// undoable notes what it overwrites. A failed read shows as rows that differ after the restart.
type undoable struct {
	from   state.Reader
	to     state.Writer
	before []row
}

func (u *undoable) note(key []byte) {
	was := row{key: bytes.Clone(key)}
	_ = u.from.Get(key, func(value []byte) error {
		was.value = bytes.Clone(value)
		return nil
	})
	u.before = append(u.before, was)
}

func (u *undoable) Set(key, value []byte) {
	u.note(key)
	u.to.Set(key, value)
}

func (u *undoable) Delete(key []byte) {
	u.note(key)
	u.to.Delete(key)
}

func (u *undoable) DeleteRange(lower, upper []byte) {
	u.before = append(u.before, copyRows(u.from, lower, upper)...)
	u.to.DeleteRange(lower, upper)
}

func copyRows(from state.Reader, lower, upper []byte) (rows []row) {
	_ = from.Scan(lower, upper, func(key, value []byte) bool {
		rows = append(rows, row{bytes.Clone(key), bytes.Clone(value)})
		return true
	})
	return rows
}

// wantRows fails the run unless a store holds exactly the live rows.
func (w *world) wantRows(live []row, store state.Reader, which string) {
	err := store.Scan(nil, nil, func(key, value []byte) bool {
		if len(live) == 0 || !bytes.Equal(live[0].key, key) || !bytes.Equal(live[0].value, value) {
			w.fail(ErrRowsDiffer, "the %s rows have %q = %s where the live ones have %q", which, key, value, live[:min(len(live), 1)])
			return false
		}
		live = live[1:]
		return true
	})
	if err != nil || len(live) > 0 {
		w.fail(ErrRowsDiffer, "the %s rows lack %q (%v)", which, live[:min(len(live), 1)], err)
	}
}
