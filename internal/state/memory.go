package state

import "hash/maphash"

const (
	// generation bounds the recent rows that a Tx keeps, at twice this many.
	generation = 1 << 12
	// fewKeys is how many a table may have for a Tx to know them all unasked, and so to miss a row without a read.
	fewKeys = 1 << 11
)

// memory is what a Tx keeps of one table. All but pending and sealed is as of the last commit.
type memory struct {
	table           *table
	pending, sealed changes[any] // in which a nil row is a deleted one
	// When the young generation of recent rows is full the old one is dropped whole, which costs less than an order of use.
	young, old map[string]any
	whole      map[string]any // of a working set that has been read
	keys       keySet
	crowded    bool // it has had more than fewKeys
}

// changes are rows by their keys.
type changes[Row any] struct {
	rows map[string]Row
	most int
}

// empty keeps the map for use again, unless a burst has grown it. Maps never shrink, and it would slow every small commit.
func (c *changes[Row]) empty() {
	if c.most = max(c.most, len(c.rows)); c.most > 128+8*len(c.rows) {
		*c = changes[Row]{rows: map[string]Row{}}
	} else {
		clear(c.rows)
	}
}

// memories has one for each table that a Tx has used, by the table's number.
type memories struct {
	tables []*memory
	young  int
}

// of returns nil for a view that is no Tx's.
func (all *memories) of(t *table) *memory {
	if all == nil {
		return nil
	}
	for len(all.tables) <= t.number {
		all.tables = append(all.tables, nil)
	}
	if all.tables[t.number] == nil {
		all.tables[t.number] = &memory{table: t, young: map[string]any{}}
	}
	return all.tables[t.number]
}

func (all *memories) recall(m *memory, key string) (any, bool) {
	if row, ok := m.young[key]; ok {
		return row, true
	}
	row, ok := m.old[key]
	if ok {
		all.refresh(m, key, row)
	}
	return row, ok
}

// refresh makes a row one of the most recent, if its table keeps any, and reports whether it was so before.
func (all *memories) refresh(m *memory, key string, row any) (was bool) {
	if !m.table.cachesRecent() {
		return false
	}
	before := len(m.young)
	if m.young[key] = row; len(m.young) == before {
		return true
	}
	if all.young++; all.young >= generation {
		for _, aging := range all.tables {
			if aging != nil {
				aging.old, aging.young = aging.young, make(map[string]any, len(aging.young))
			}
		}
		all.young = 0
	}
	return false
}

// commit notes that a row has been committed.
func (all *memories) commit(m *memory, key string, row any) {
	switch {
	case row == nil:
		delete(m.whole, key)
		delete(m.young, key)
		delete(m.old, key)
		m.keys.set(key, false)
	case m.whole != nil:
		m.whole[key] = row
	case !all.refresh(m, key, row):
		m.keys.set(key, true)
		m.forgetManyKeys()
	}
}

func (m *memory) forgetManyKeys() {
	if len(m.keys) > fewKeys && m.table.keep != keepKeys {
		m.keys, m.crowded = nil, true
	}
}

// lacks reports whether the table is known to have no committed row with that key.
func (m *memory) lacks(key string) bool {
	if m.whole != nil {
		return m.whole[key] == nil
	}
	return m.keys.lacks(key)
}

// keySet holds 96 bits for each key, which are too many to collide and give the collector nothing to follow. A nil one
// knows nothing.
type keySet map[[3]uint32]struct{}

var keySeeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func digest(key string) [3]uint32 {
	first, second := maphash.String(keySeeds[0], key), maphash.String(keySeeds[1], key)
	return [3]uint32{uint32(first), uint32(first >> 32), uint32(second)}
}

func (s keySet) set(key string, exists bool) {
	switch {
	case s == nil:
	case exists:
		s[digest(key)] = struct{}{}
	default:
		delete(s, digest(key))
	}
}

func (s keySet) lacks(key string) bool {
	if s == nil {
		return false
	}
	_, exists := s[digest(key)]
	return !exists
}
