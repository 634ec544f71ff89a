package state

// cacheGeneration bounds the decoded rows that a Tx keeps between flushes, at twice this many.
const cacheGeneration = 1 << 14

// cache keeps recently used rows. When the young generation is full the old one is dropped whole, which costs less than
// keeping an order of use. A nil cache keeps nothing.
type cache struct {
	young, old map[rowKey]any
	whole      map[*table]map[string]any // the working sets that have been read
}

type rowKey struct {
	table *table
	key   string
}

func (c *cache) get(t *table, key string) (any, bool) {
	if c == nil || t.keep != keepRecent {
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
	if c == nil || t.keep != keepRecent {
		return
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
