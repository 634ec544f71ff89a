package rules

import (
	"slices"
	"time"

	"github.com/berthworks/berth/internal/state"
)

// EventRef points at an event.
type EventRef struct {
	Position uint64    `json:"position"`
	Time     time.Time `json:"time"`
}

// Ref points at the fact's event.
func (f Fact) Ref() EventRef { return EventRef{Position: f.Position, Time: f.Time} }

// NewestFirst is a key under which higher positions or revisions come first.
func NewestFirst(number uint64) string { return state.NumberKey(^number) }

// LatestFirst is a key under which later times come first.
func LatestFirst(t time.Time) string { return NewestFirst(uint64(max(t.UnixMilli(), 0))) }

// With returns a list with one more. It leaves the first as it is, since a row's lists are shared with earlier views.
func With[T any](all []T, one T) []T { return append(slices.Clip(all), one) }

// Without is the opposite of With.
func Without[T comparable](all []T, one T) []T {
	return slices.DeleteFunc(slices.Clone(all), func(other T) bool { return other == one })
}

// Enter adds to the list under a key.
func Enter[T any](tx *state.Tx, table state.Table[[]T], key string, one T) {
	all, _ := table.Get(&tx.View, key)
	table.Put(tx, key, With(all, one))
}

// Strike takes from the list under a key, and deletes a row that is left empty.
func Strike[T comparable](tx *state.Tx, table state.Table[[]T], key string, one T) {
	all, known := table.Get(&tx.View, key)
	if all = Without(all, one); len(all) > 0 {
		table.Put(tx, key, all)
	} else if known {
		table.Delete(tx, key)
	}
}
