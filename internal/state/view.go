package state

import (
	"maps"
	"slices"
	"strings"
)

// View reads stored rows together with those of the pending commit. It is for one goroutine.
type View struct {
	base     Reader
	backlog  *Backlog
	memories *memories
	key      []byte
	err      error
}

// NewView returns a view of stored rows alone.
func NewView(base Reader) *View { return &View{base: base} }

// Snapshots is a Store or a Backlog.
type Snapshots interface {
	Snapshot(read func(Reader) error) error
}

// Read calls query with a view of one moment of the store.
func Read(store Snapshots, query func(*View) error) error {
	return store.Snapshot(func(reader Reader) error { return NewView(reader).answer(query) })
}

func (v *View) answer(query func(*View) error) error {
	err := query(v)
	if v.err != nil {
		return v.err
	}
	return err
}

// Err returns the first read that failed.
func (v *View) Err() error { return v.err }

func (v *View) fail(err error) {
	if v.err == nil {
		v.err = err
	}
}

func (v *View) get(t *table, key string) any {
	m := v.memories.of(t)
	if m == nil {
		return v.read(t, key)
	}
	if row, written := m.pending.rows[key]; written {
		return row
	}
	if row, written := m.sealed.rows[key]; written {
		return row
	}
	if row, known := v.memories.recall(m, key); known {
		return row
	}
	if v.learn(m); m.whole != nil {
		return m.whole[key]
	} else if m.keys.lacks(key) {
		return nil
	}
	row := v.read(t, key)
	if row != nil {
		v.memories.refresh(m, key, row)
	}
	return row
}

func (v *View) read(t *table, key string) any {
	row, unwritten := v.backlog.get(t, key)
	if unwritten {
		return row
	}
	v.key = append(append(v.key[:0], t.prefix...), key...)
	err := v.base.Get(v.key, func(value []byte) (err error) {
		row, err = t.decodeRow(key, value)
		return err
	})
	if err != nil {
		v.fail(err)
		return nil
	}
	return row
}

// learn reads, once, all the rows of a working set, or the keys of a large one or of a table that has few.
func (v *View) learn(m *memory) {
	switch {
	case m.whole != nil || m.keys != nil || m.crowded:
	case m.table.keep == keepAll:
		v.learnRows(m)
	default:
		v.learnKeys(m)
	}
}

func (v *View) learnRows(m *memory) {
	rows, committed := map[string]any{}, &View{base: v.base, backlog: v.backlog}
	committed.scan(m.table, "", "", func(key string, row any) bool {
		rows[key] = row
		return true
	})
	if committed.err != nil {
		v.fail(committed.err)
		return
	}
	m.whole = rows
}

func (v *View) learnKeys(m *memory) {
	t, unwritten := m.table, map[string]bool{}
	v.backlog.each(t, func(key string, row any) { unwritten[key] = row != nil })
	m.keys = keySet{}
	if err := v.base.Scan([]byte(t.prefix), successor(t.prefix), func(key, _ []byte) bool {
		m.keys.set(string(key[len(t.prefix):]), true)
		m.forgetManyKeys()
		return !m.crowded
	}); err != nil {
		m.keys = nil
		v.fail(err)
	}
	for key, exists := range unwritten {
		m.keys.set(key, exists)
	}
}

func (v *View) scan(t *table, prefix, from string, visit func(key string, row any) bool) {
	pending, all := v.inMemory(t, prefix, from)
	written := slices.Sorted(maps.Keys(pending))

	going := true
	visitWritten := func() {
		if row := pending[written[0]]; row != nil {
			going = visit(written[0], row)
		}
		written = written[1:]
	}
	visitStored := func(storedKey, value []byte) bool {
		key := string(storedKey[len(t.prefix):])
		for going && len(written) > 0 && written[0] <= key {
			visitWritten()
		}
		if _, replaced := pending[key]; !going || replaced {
			return going
		}
		row, err := t.decodeRow(key, value)
		if err != nil {
			v.fail(err)
		}
		going = err == nil && visit(key, row)
		return going
	}
	if !all {
		if err := v.base.Scan([]byte(t.prefix+prefix+from), successor(t.prefix+prefix), visitStored); err != nil {
			v.fail(err)
			return
		}
	}
	for going && len(written) > 0 {
		visitWritten()
	}
}

// inMemory returns the rows of a scan that the store may not have as they are now, or all if the store need not be asked.
func (v *View) inMemory(t *table, prefix, from string) (_ map[string]any, all bool) {
	rows, first := map[string]any{}, prefix+from
	consider := func(key string, row any) {
		if strings.HasPrefix(key, prefix) && key >= first {
			rows[key] = row
		}
	}
	m := v.memories.of(t)
	if m != nil && t.keep == keepAll {
		v.learn(m)
	}
	// The store would have to step over every row of a working set that was deleted and not yet compacted away.
	if all = m != nil && m.whole != nil; all {
		for key, row := range m.whole {
			consider(key, row)
		}
	} else {
		v.backlog.each(t, consider) // first, since a row that leaves it meanwhile is in the store by then
	}
	if m != nil {
		for _, written := range []changes[any]{m.sealed, m.pending} {
			for key, row := range written.rows {
				consider(key, row)
			}
		}
	}
	return rows, all
}

// successor returns the first key after all that start with prefix. A table's name ensures that there is one.
func successor(prefix string) []byte {
	key := []byte(prefix)
	for key[len(key)-1] == 0xff {
		key = key[:len(key)-1]
	}
	key[len(key)-1]++
	return key
}
