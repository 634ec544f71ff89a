package simulation

import (
	"bytes"
	"slices"

	"github.com/berthworks/berth/internal/state"
)

// memory is a state.Store for one goroutine at a time, which costs nothing to open.
type memory struct {
	values map[string][]byte
	keys   []string // in order
}

func newMemory() *memory { return &memory{values: map[string][]byte{}} }

func (m *memory) span(lower, upper []byte) (from, to int) {
	from, _ = slices.BinarySearch(m.keys, string(lower))
	if to = len(m.keys); upper != nil {
		to, _ = slices.BinarySearch(m.keys, string(upper))
	}
	return from, max(from, to)
}

func (m *memory) Get(key []byte, use func([]byte) error) error {
	if value, ok := m.values[string(key)]; ok {
		return use(value)
	}
	return nil
}

func (m *memory) Scan(lower, upper []byte, visit func(key, value []byte) bool) error {
	from, to := m.span(lower, upper)
	for _, key := range m.keys[from:to] {
		if !visit([]byte(key), m.values[key]) {
			break
		}
	}
	return nil
}

func (m *memory) Write(fill func(state.Writer) error) error { return fill(m) }

func (m *memory) Snapshot(read func(state.Reader) error) error { return read(m) }

func (m *memory) Reset() error {
	*m = *newMemory()
	return nil
}

func (m *memory) Set(key, value []byte) {
	name := string(key)
	if _, exists := m.values[name]; !exists {
		at, _ := slices.BinarySearch(m.keys, name)
		m.keys = slices.Insert(m.keys, at, name)
	}
	m.values[name] = bytes.Clone(value)
}

func (m *memory) Delete(key []byte) { m.DeleteRange(key, append(slices.Clip(key), 0)) }

func (m *memory) DeleteRange(lower, upper []byte) {
	from, to := m.span(lower, upper)
	for _, key := range m.keys[from:to] {
		delete(m.values, key)
	}
	m.keys = slices.Delete(m.keys, from, to)
}
