package state

import (
	"encoding/binary"
	"fmt"
	"iter"
	"sync/atomic"

	"github.com/go-json-experiment/json"
)

// Table is a named set of rows of one type, ordered by key.
type Table[T any] struct{ *table }

type table struct {
	number int
	prefix string
	keep   keeping
	decode func(data []byte) (any, error)
}

var tableCount atomic.Int32

// keeping says which of a table's rows a Tx has in memory between commits.
type keeping int

const (
	keepNone keeping = iota
	keepRecent
	keepKeys // the recent rows, and which keys exist
	keepAll
)

// NewTable declares a table. Its name is part of every stored key.
func NewTable[T any](name string) Table[T] { return newTable[T](name, keepRecent) }

// NewIndex declares a table whose rows the sequencer seldom reads back, and so does not keep in memory.
func NewIndex[T any](name string) Table[T] { return newTable[T](name, keepNone) }

// NewWorkingSet declares a table whose rows last only while something is under way. The sequencer keeps all of them in
// memory, so a row that comes and goes between two writes never reaches the store.
func NewWorkingSet[T any](name string) Table[T] { return newTable[T](name, keepAll) }

// NewLargeWorkingSet is NewWorkingSet for a table that may have too many rows for memory. The sequencer keeps only the
// recent ones, and a digest of every key.
func NewLargeWorkingSet[T any](name string) Table[T] { return newTable[T](name, keepKeys) }

func newTable[T any](name string, keep keeping) Table[T] {
	return Table[T]{&table{number: int(tableCount.Add(1)), prefix: name + "/", keep: keep, decode: func(data []byte) (any, error) {
		row := new(T)
		return row, json.Unmarshal(data, row, rowEncoding)
	}}}
}

// Get returns the row with that key.
func (t Table[T]) Get(v *View, key string) (T, bool) {
	if row, ok := v.get(t.table, key).(*T); ok {
		return *row, true
	}
	var none T
	return none, false
}

// Scan yields, in key order, the rows whose keys start with prefix and are not before prefix+from.
func (t Table[T]) Scan(v *View, prefix, from string) iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		v.scan(t.table, prefix, from, func(key string, row any) bool { return yield(key, *row.(*T)) })
	}
}

// Put writes a row. It is kept as a pointer, or encoding it would take another copy.
func (t Table[T]) Put(tx *Tx, key string, row T) { tx.set(t.table, key, &row) }

// Delete removes a row, if there is one.
func (t Table[T]) Delete(tx *Tx, key string) { tx.set(t.table, key, nil) }

// DropBefore removes every row whose key sorts before key. Readers go on seeing them until they are written, so it is
// only for rows of an index that no reader would ask for.
func (t Table[T]) DropBefore(tx *Tx, key string) {
	tx.pending.drops = append(tx.pending.drops, [2]string{t.prefix, t.prefix + key})
}

// Changed yields the keys written since the last Keep or Undo, perhaps more than once each.
func (t Table[T]) Changed(tx *Tx) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, change := range tx.undo {
			if change.table == t.table && !yield(change.key) {
				return
			}
		}
	}
}

// NumberKey returns a key that sorts as the number does.
func NumberKey(n uint64) string {
	var key [8]byte
	binary.BigEndian.PutUint64(key[:], n)
	return string(key[:])
}

// KeyNumber reads the NumberKey that ends key.
func KeyNumber(key string) uint64 { return binary.BigEndian.Uint64([]byte(key[len(key)-8:])) }

func (t *table) cachesRecent() bool { return t.keep == keepRecent || t.keep == keepKeys }

func (t *table) decodeRow(key string, data []byte) (any, error) {
	row, err := t.decode(data)
	if err != nil {
		return nil, fmt.Errorf("%w: row %q: %w", ErrDamaged, t.prefix+key, err)
	}
	return row, nil
}
