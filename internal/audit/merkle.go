package audit

import (
	"errors"
	"math/bits"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

// frontier is all that is needed to go on building a tree: the roots of its largest whole subtrees, from left to right.
type frontier struct {
	size  int64
	roots []tlog.Hash
}

func (f frontier) clone() frontier { return frontier{f.size, slices.Clone(f.roots)} }

// add appends a leaf, and the hashes that it completes to stored, in the order of tlog.StoredHashIndex.
func (f *frontier) add(hash tlog.Hash, stored []byte) []byte {
	stored = append(stored, hash[:]...)
	f.size++
	for range bits.TrailingZeros64(uint64(f.size)) {
		last := len(f.roots) - 1
		hash, f.roots = tlog.NodeHash(f.roots[last], hash), f.roots[:last]
		stored = append(stored, hash[:]...)
	}
	f.roots = append(f.roots, hash)
	return stored
}

// tail returns the hash of the subtree that holds the last leaves, which must start where one of the roots does.
func (f frontier) tail(leaves int64) tlog.Hash {
	roots := f.roots[len(f.roots)-bits.OnesCount64(uint64(leaves)):]
	hash := roots[len(roots)-1]
	for _, left := range slices.Backward(roots[:len(roots)-1]) {
		hash = tlog.NodeHash(left, hash)
	}
	return hash
}

func (f frontier) root() tlog.Hash { return f.tail(f.size) }

// span is the leaves of a subtree, from lo up to but not including hi.
type span struct{ lo, hi int64 }

// whole is false only along the right edge of a tree.
func (s span) whole() bool { return bits.OnesCount64(uint64(s.hi-s.lo)) == 1 }

// storedIndex is for a whole subtree.
func (s span) storedIndex() int64 {
	level := bits.TrailingZeros64(uint64(s.hi - s.lo))
	return tlog.StoredHashIndex(level, s.lo>>level)
}

type subtree struct {
	span
	hash tlog.Hash
}

var errNotProved = errors.New("the proof does not lead to the root")

// walk checks leaves from left to right. It remembers the right-hand siblings in each proof, so the next proof has to reach
// only the nearest of those. A proof then has one hash on average when no leaf is left out.
type walk struct {
	proved   []subtree // that lie ahead, the nearest last
	siblings []span
}

func newWalk(tree tlog.Tree) *walk {
	return &walk{proved: []subtree{{span{0, tree.N}, tree.Hash}}}
}

// needs returns the subtrees whose hashes prove a leaf, from the leaf upward. It is false for one that is not ahead.
func (w *walk) needs(leaf int64) ([]span, bool) {
	for len(w.proved) > 0 && w.proved[len(w.proved)-1].hi <= leaf {
		w.proved = w.proved[:len(w.proved)-1]
	}
	if len(w.proved) == 0 || leaf < w.proved[len(w.proved)-1].lo {
		return nil, false
	}
	w.siblings = w.siblings[:0]
	for at := w.proved[len(w.proved)-1].span; at.hi-at.lo > 1; {
		if middle := at.lo + 1<<(bits.Len64(uint64(at.hi-at.lo-1))-1); leaf < middle {
			w.siblings, at.hi = append(w.siblings, span{middle, at.hi}), middle
		} else {
			w.siblings, at.lo = append(w.siblings, span{at.lo, middle}), middle
		}
	}
	slices.Reverse(w.siblings)
	return w.siblings, true
}

// check moves past a leaf if the proof holds.
func (w *walk) check(leaf int64, hash tlog.Hash, proof []tlog.Hash) error {
	siblings, ahead := w.needs(leaf)
	if !ahead {
		return errNotProved
	}
	within := w.proved[len(w.proved)-1]
	if tlog.CheckRecord(proof, within.hi-within.lo, within.hash, leaf-within.lo, hash) != nil {
		return errNotProved
	}
	w.proved = w.proved[:len(w.proved)-1]
	for i, sibling := range slices.Backward(siblings) {
		if sibling.lo > leaf {
			w.proved = append(w.proved, subtree{sibling, proof[i]})
		}
	}
	return nil
}
