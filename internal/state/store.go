// Package state gives rules typed rows to read and write, with no I/O of their own to handle.
//
//	var boxes = state.NewTable[Box]("box")
//
//	box, ok := boxes.Get(view, id) // in a decider or a query
//	boxes.Put(tx, id, box)         // in Evolve, and nowhere else
//
// Rows are shared between readers, so a slice or map in one is copied before it is changed. A failed read looks like a
// missing row and is kept in View.Err, which whoever made the view checks before trusting the outcome.
package state

import "errors"

// ErrDamaged marks rows that cannot be read back. They are derived, so the cure is to rebuild them.
var ErrDamaged = errors.New("the projections are damaged")

// Reader is ordered key-value storage. The slices that it passes are valid only during the call.
type Reader interface {
	// Get calls use with the key's value, if it has one.
	Get(key []byte, use func(value []byte) error) error
	// Scan visits the keys from lower up to but not including upper, until visit returns false.
	Scan(lower, upper []byte, visit func(key, value []byte) bool) error
}

// Writer collects changes. It copies what it is given.
type Writer interface {
	Set(key, value []byte)
	Delete(key []byte)
	DeleteRange(lower, upper []byte)
}

// Store is all that the engine needs of the place where projections live.
type Store interface {
	// Reader sees the latest writes. It is not used during Reset.
	Reader
	// Write applies what fill collects as one step. A crash may undo the latest steps, but never part of one.
	Write(fill func(Writer) error) error
	// Snapshot calls read with a Reader that later writes do not change. Any goroutine may call it.
	Snapshot(read func(Reader) error) error
	// Reset throws all rows away.
	Reset() error
}
