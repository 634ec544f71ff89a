package state

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Equal rows must be stored as equal bytes, for a replay is compared with the live store byte by byte.
// Looking for duplicate names takes time, and no row has any. A rule that cuts a text within a character must not
// make a log that no server can fold.
var rowEncoding = json.JoinOptions(json.Deterministic(true), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// layer is the changes of some commits, which go to the store in one step.
type layer struct {
	tables map[*table]changes[unwritten]
	drops  [][2]string
	size   int
}

type unwritten struct {
	row any // nil if it was deleted
	// fresh is set if the key is known to have had no row before this layer, so that deleting it need leave no trace.
	fresh bool
}

func newLayer() *layer { return &layer{tables: map[*table]changes[unwritten]{}} }

func (l *layer) orNew() *layer {
	if l == nil {
		return newLayer()
	}
	return l
}

// add takes a table's sealed rows.
func (l *layer) add(m *memory) {
	rows := l.tables[m.table].rows
	if rows == nil {
		rows = map[string]unwritten{}
		l.tables[m.table] = changes[unwritten]{rows: rows}
	}
	for key, row := range m.sealed.rows {
		fresh := false
		if m.table.keep >= keepKeys {
			earlier, changed := rows[key]
			fresh = earlier.fresh || !changed && m.lacks(key)
		}
		if fresh && row == nil {
			delete(rows, key)
		} else {
			rows[key] = unwritten{row, fresh}
		}
	}
}

func (l *layer) clear() {
	for t, c := range l.tables {
		c.empty()
		l.tables[t] = c
	}
	l.drops, l.size = nil, 0
}

// encoder turns layers into a store's keys and values. Its fields are only kept for their room.
type encoder struct {
	key   []byte
	value bytes.Buffer
}

type keyedRow struct {
	key string
	row any
}

func (e *encoder) write(w Writer, l *layer) error {
	// A store takes keys faster in order.
	var tables []*table
	most := 0
	for t, c := range l.tables {
		if len(c.rows) > 0 {
			tables, most = append(tables, t), max(most, len(c.rows))
		}
	}
	slices.SortFunc(tables, func(a, b *table) int { return strings.Compare(a.prefix, b.prefix) })
	sorted := make([]keyedRow, 0, most)
	for _, t := range tables {
		sorted = sorted[:0]
		for key, unwritten := range l.tables[t].rows {
			sorted = append(sorted, keyedRow{key, unwritten.row})
		}
		slices.SortFunc(sorted, func(a, b keyedRow) int { return strings.Compare(a.key, b.key) })
		for _, r := range sorted {
			if err := e.writeRow(w, t, r); err != nil {
				return err
			}
		}
	}
	// Last, so that a drop also covers what was written earlier in the layer.
	for _, drop := range l.drops {
		w.DeleteRange([]byte(drop[0]), []byte(drop[1]))
	}
	return nil
}

func (e *encoder) writeRow(w Writer, t *table, r keyedRow) error {
	e.key = append(append(e.key[:0], t.prefix...), r.key...)
	if r.row == nil {
		w.Delete(e.key)
		return nil
	}
	e.value.Reset()
	if err := json.MarshalWrite(&e.value, r.row, rowEncoding); err != nil {
		return fmt.Errorf("encoding row %q: %w", e.key, err)
	}
	w.Set(e.key, e.value.Bytes())
	return nil
}
