package state

import "hash/maphash"

// cacheGeneration bounds the decoded rows that a Tx keeps between commits, at twice this many.
const cacheGeneration = 1 << 12

// cache keeps recently used rows. When the young generation is full the old one is dropped whole, which costs less than
// keeping an order of use. A nil cache keeps nothing.
type cache struct {
	young, old map[rowKey]any
	whole      map[*table]map[string]any // the working sets that have been read
	keys       map[*table]keySet         // likewise the large ones
}

type rowKey struct {
	table *table
	key   string
}

func (c *cache) get(t *table, key string) (any, bool) {
	if c == nil || !t.cachesRecent() {
		return nil, false
	}
	if row, ok := c.young[rowKey{t, key}]; ok {
		return row, true
	}
	row, ok := c.old[rowKey{t, key}]
	if ok {
		c.put(t, key, row)
	}
	return row, ok
}

func (c *cache) put(t *table, key string, row any) {
	if c != nil && c.whole[t] != nil {
		if row == nil {
			delete(c.whole[t], key)
		} else {
			c.whole[t][key] = row
		}
	}
	if c == nil || !t.cachesRecent() {
		return
	}
	if keys := c.keys[t]; keys != nil {
		keys.set(key, row != nil)
	}
	if row == nil {
		delete(c.young, rowKey{t, key})
		delete(c.old, rowKey{t, key})
		return
	}
	if c.young == nil || len(c.young) >= cacheGeneration {
		c.old, c.young = c.young, map[rowKey]any{}
	}
	c.young[rowKey{t, key}] = row
}

// lacks reports whether a table is known to have no row with that key.
func (c *cache) lacks(t *table, key string) bool {
	if rows := c.whole[t]; rows != nil {
		return rows[key] == nil
	}
	return c.keys[t].lacks(key)
}

// keySet holds 96 bits for each key, which are too many to collide and give the collector nothing to follow.
type keySet map[[3]uint32]struct{}

var keySeeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func digest(key string) [3]uint32 {
	first, second := maphash.String(keySeeds[0], key), maphash.String(keySeeds[1], key)
	return [3]uint32{uint32(first), uint32(first >> 32), uint32(second)}
}

func (s keySet) set(key string, exists bool) {
	if exists {
		s[digest(key)] = struct{}{}
	} else {
		delete(s, digest(key))
	}
}

// lacks is false for a nil set, which knows nothing.
func (s keySet) lacks(key string) bool {
	if s == nil {
		return false
	}
	_, exists := s[digest(key)]
	return !exists
}
