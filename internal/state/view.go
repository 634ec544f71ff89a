package state

import (
	"maps"
	"slices"
	"strings"
)

// View reads stored rows together with those of the pending commit. It is for one goroutine.
type View struct {
	base    Reader
	backlog *Backlog
	pending map[*table]map[string]any // a nil row is a deleted one
	cache   *cache
	key     []byte
	err     error
}

// NewView returns a view of stored rows alone.
func NewView(base Reader) *View { return &View{base: base} }

// Snapshots is a Store or a Backlog.
type Snapshots interface {
	Snapshot(read func(Reader) error) error
}

// Read calls query with a view of one moment of the store.
func Read(store Snapshots, query func(*View) error) error {
	return store.Snapshot(func(reader Reader) error {
		view := NewView(reader)
		err := query(view)
		if view.err != nil {
			return view.err
		}
		return err
	})
}

// Err returns the first read that failed.
func (v *View) Err() error { return v.err }

func (v *View) fail(err error) {
	if v.err == nil {
		v.err = err
	}
}

func (v *View) get(t *table, key string) any {
	if row, written := v.pending[t][key]; written {
		return row
	}
	if rows := v.workingSet(t); rows != nil {
		return rows[key]
	}
	if row, known := v.cache.get(t, key); known {
		return row
	}
	if v.storedKeys(t).lacks(key) {
		return nil
	}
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
	if row != nil {
		v.cache.put(t, key, row)
	}
	return row
}

// workingSet returns all of a table's stored rows if this view keeps them, and otherwise nil.
func (v *View) workingSet(t *table) map[string]any {
	if v.cache == nil || t.keep != keepAll {
		return nil
	}
	if v.cache.whole[t] == nil {
		rows, stored := map[string]any{}, NewView(v.base)
		stored.scan(t, "", "", func(key string, row any) bool {
			rows[key] = row
			return true
		})
		if stored.err != nil {
			v.fail(stored.err)
			return nil
		}
		v.cache.whole[t] = rows
	}
	return v.cache.whole[t]
}

// storedKeys returns the keys of a table's stored rows if this view keeps them, and otherwise nil.
func (v *View) storedKeys(t *table) keySet {
	if v.cache == nil || t.keep != keepKeys {
		return nil
	}
	if v.cache.keys[t] == nil {
		keys := keySet{}
		if err := v.base.Scan([]byte(t.prefix), successor(t.prefix), func(key, _ []byte) bool {
			keys.set(string(key[len(t.prefix):]), true)
			return true
		}); err != nil {
			v.fail(err)
			return nil
		}
		v.cache.keys[t] = keys
	}
	return v.cache.keys[t]
}

func (v *View) scan(t *table, prefix, from string, visit func(key string, row any) bool) {
	if rows := v.workingSet(t); rows != nil {
		// The store would have to step over every row that was deleted and not yet compacted away.
		scanInMemory(rows, v.pending[t], prefix, from, visit)
		return
	}
	// The Backlog is asked first: a row that leaves it meanwhile is in the store by then.
	pending, first := map[string]any{}, prefix+from
	consider := func(key string, row any) {
		if strings.HasPrefix(key, prefix) && key >= first {
			pending[key] = row
		}
	}
	v.backlog.each(t, consider)
	for key, row := range v.pending[t] {
		consider(key, row)
	}
	written := slices.Sorted(maps.Keys(pending))

	going := true
	visitWritten := func() {
		if row := pending[written[0]]; row != nil {
			going = visit(written[0], row)
		}
		written = written[1:]
	}
	err := v.base.Scan([]byte(t.prefix+prefix+from), successor(t.prefix+prefix), func(storedKey, value []byte) bool {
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
	})
	if err != nil {
		v.fail(err)
		return
	}
	for going && len(written) > 0 {
		visitWritten()
	}
}

func scanInMemory(stored, pending map[string]any, prefix, from string, visit func(key string, row any) bool) {
	rows := maps.Clone(stored)
	maps.Copy(rows, pending)
	for _, key := range slices.Sorted(maps.Keys(rows)) {
		if row := rows[key]; row != nil && strings.HasPrefix(key, prefix) && key >= prefix+from && !visit(key, row) {
			return
		}
	}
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
