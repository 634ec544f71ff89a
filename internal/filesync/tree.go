package filesync

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/mutagen-io/mutagen/pkg/synchronization/core"
)

// entry is a file, link, folder or problem, and nil is the lack of one. Once it is shared it never changes, so equal
// pointers mean equal trees.
type entry = core.Entry

const (
	kindFolder  = core.EntryKind_Directory
	kindFile    = core.EntryKind_File
	kindLink    = core.EntryKind_SymbolicLink
	kindProblem = core.EntryKind_Problematic

	// A file's digest is its SHA-256 and then its size, so that a receiver knows how much to expect.
	digestSize = sha256.Size + 8
)

func isFolder(e *entry) bool { return e != nil && e.Kind == kindFolder }
func isFile(e *entry) bool   { return e != nil && e.Kind == kindFile }
func isLink(e *entry) bool   { return e != nil && e.Kind == kindLink }

func problemEntry(cause string) *entry { return &entry{Kind: kindProblem, Problem: clip(cause)} }

func sizeOf(e *entry) int64 {
	if !isFile(e) {
		return 0
	}
	return int64(binary.BigEndian.Uint64(e.Digest[sha256.Size:]))
}

func join(folder, name string) string {
	if folder == "" {
		return name
	}
	return folder + "/" + name
}

func split(path string) (folder, name string) {
	at := strings.LastIndexByte(path, '/')
	return path[:max(at, 0)], path[at+1:]
}

func lookup(root *entry, path string) *entry {
	if path != "" {
		for name := range strings.SplitSeq(path, "/") {
			root = root.GetContents()[name]
		}
	}
	return root
}

// walk visits e and all below it, parents first and in the order of names.
func walk(path string, e *entry, visit func(path string, e *entry)) {
	if e == nil {
		return
	}
	visit(path, e)
	if len(e.Contents) > 0 {
		for _, name := range slices.Sorted(maps.Keys(e.Contents)) {
			walk(join(path, name), e.Contents[name], visit)
		}
	}
}

// differences visits the topmost paths at which two trees differ.
func differences(path string, from, to *entry, visit func(path string, from, to *entry)) {
	switch {
	case from == to:
	case isFolder(from) && isFolder(to):
		for name, child := range from.Contents {
			if other := to.Contents[name]; other != child {
				differences(join(path, name), child, other, visit)
			}
		}
		for name, child := range to.Contents {
			if from.Contents[name] == nil {
				visit(join(path, name), nil, child)
			}
		}
	case !from.Equal(to, false):
		visit(path, from, to)
	}
}

// edit puts an entry, without its contents, in the place of all that is at a path.
type edit struct {
	path string
	to   *entry
}

// edits visits what turns one tree into the other.
func edits(path string, from, to *entry, visit func(path string, to *entry)) {
	differences(path, from, to, func(path string, _, to *entry) {
		if to == nil {
			visit(path, nil)
		}
		walk(path, to, visit)
	})
}

// tree is a root folder that is edited by copying the folders on the way.
type tree struct {
	root          *entry
	unshared      map[*entry]bool
	entries, text int
}

func newTree() *tree { return &tree{root: &entry{Kind: kindFolder}} }

func (t *tree) at(path string) *entry { return lookup(t.root, path) }

// snapshot returns a root that later edits leave alone.
func (t *tree) snapshot() *entry {
	t.unshared = nil
	return t.root
}

// set does nothing where the path's parent is no folder.
func (t *tree) set(path string, e *entry) {
	above, name := split(path)
	if !isFolder(t.at(above)) {
		return
	}
	t.root = t.unshare(t.root)
	parent := t.root
	if above != "" {
		for step := range strings.SplitSeq(above, "/") {
			child := t.unshare(parent.Contents[step])
			parent.Contents[step], parent = child, child
		}
	}
	if isFolder(e) {
		e = &entry{Kind: kindFolder}
	}
	t.count(path, parent.Contents[name], -1)
	t.count(path, e, 1)
	if e == nil {
		delete(parent.Contents, name)
	} else {
		parent.Contents[strings.Clone(name)] = e
	}
}

func (t *tree) unshare(folder *entry) *entry {
	if t.unshared[folder] {
		return folder
	}
	if t.unshared == nil {
		t.unshared = map[*entry]bool{}
	}
	own := &entry{Kind: kindFolder, Contents: maps.Clone(folder.Contents)}
	if own.Contents == nil {
		own.Contents = map[string]*entry{}
	}
	t.unshared[own] = true
	return own
}

func (t *tree) count(path string, e *entry, sign int) {
	if e == nil {
		return
	}
	t.entries += sign
	t.text += sign * (len(path) + len(e.Target) + len(e.Problem))
	delete(t.unshared, e)
	for name, child := range e.Contents {
		t.count(join(path, name), child, sign)
	}
}

func (t *tree) tooLarge() bool { return t.entries > maxEntries || t.text > maxTextBytes }
