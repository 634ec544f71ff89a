package filesync

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
)

var errTooLarge = fmt.Errorf("it holds more than %d files and folders, or %d MiB of paths; ignore some", maxEntries, maxTextBytes>>20)

// folder is one side of a sync: the same on the device and in the box. It reads and changes only what its own latest
// scan has listed, under exactly that spelling.
type folder struct {
	exact   bool // its path may have no link in it
	path    string
	staging string // the name of this pairing's staging folder
	rules   *rules
	book    *rulebook // only on the device
	// keepsModes is false where files have no bit that makes them programs.
	keepsModes bool
	subscribe  func(*fsnotify.Watcher, string) error

	watcher   *watcher
	identity  string // empty while it is missing
	tree      *tree
	known     map[string]knownFile
	rulesSeen int
	polling   string
	buffer    []byte
}

// knownFile spares reading a file again.
type knownFile struct {
	stat   stat
	digest []byte
}

func newFolder(path, pairing string, r *rules) *folder {
	return &folder{
		path: filepath.Clean(path), staging: stagingPrefix + pairing, rules: r, keepsModes: keepsModes,
		subscribe: (*fsnotify.Watcher).Add, tree: newTree(), known: map[string]knownFile{}, buffer: make([]byte, 128<<10),
	}
}

// startWatching returns the function that ends it.
func (f *folder) startWatching() func() {
	f.watcher = newWatcher(f.path, f.subscribe)
	return f.watcher.close
}

// scan brings the tree up to date: where the watcher has seen changes, or everywhere.
func (f *folder) scan(ctx context.Context, all, create bool) error {
	began := time.Now()
	root, identity, err := f.open(create)
	replaced := identity != f.identity
	if replaced {
		f.identity, f.tree, f.known = identity, newTree(), map[string]knownFile{}
	}
	where := f.watcher.take(all || f.rulesSeen != f.rules.version, replaced)
	if root != nil {
		defer root.close()
		err = f.scanFrom(ctx, root, where)
	}
	if err != nil {
		f.rulesSeen = -1 // the marks are used up, so the next scan looks everywhere
	}
	if where.all {
		f.polling = f.watcher.lookedOver(time.Since(began))
	}
	return err
}

// open gives neither a folder nor an error for one that is missing.
func (f *folder) open(create bool) (*dir, string, error) {
	if create {
		if err := os.MkdirAll(f.path, 0o777); err != nil {
			return nil, "", err
		}
	}
	root, err := openRoot(f.path)
	if isChange(err) {
		return nil, "", nil
	} else if err != nil {
		return nil, "", err
	}
	identity, err := root.identity()
	if err == nil && f.exact {
		err = checkUnlinked(f.path)
	}
	if err != nil {
		root.close()
		return nil, "", err
	}
	return root, identity, nil
}

func checkUnlinked(path string) error {
	resolved, err := filepath.EvalSymlinks(path)
	if err == nil && resolved != path {
		return fmt.Errorf("%s now leads elsewhere by a link", path)
	}
	return err
}

func (f *folder) scanFrom(ctx context.Context, root *dir, where *marks) error {
	if !where.all && where.below == nil {
		return nil
	}
	if where.all {
		clearStaging(root, f.staging)
	}
	top, err := root.stat(".")
	if err != nil {
		return err
	}
	s := scanner{folder: f, ctx: ctx, device: top.device}
	before := f.tree.snapshot()
	now, err := s.list(root, "", before, where)
	if err == nil {
		differences("", before, now, func(path string, from, to *entry) {
			f.tree.count(path, from, -1)
			f.tree.count(path, to, 1)
			if !isFile(from) || !isFile(to) {
				walk(path, from, func(gone string, e *entry) {
					if isFile(e) {
						delete(f.known, gone)
					}
				})
			}
		})
		f.tree.root, f.rulesSeen = now, f.rules.version
		if f.tree.tooLarge() {
			err = errTooLarge
		}
	}
	if err != nil && ctx.Err() == nil {
		f.tree, f.known = newTree(), map[string]knownFile{}
	}
	return err
}

// skips reports whether something on disk is left out of the sync.
func (f *folder) skips(path string, found stat) bool {
	return !found.travels() || f.rules.ignores(path, found.mode.IsDir())
}

// same compares two entries as far as this side can tell them apart.
func (f *folder) same(a, b *entry) bool {
	if !f.keepsModes && isFile(a) && isFile(b) {
		return string(a.Digest) == string(b.Digest)
	}
	return a.Equal(b, false)
}
