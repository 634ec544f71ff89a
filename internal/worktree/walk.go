package worktree

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/home"
)

// maxDepth is how deeply a box accepts names to nest.
const maxDepth = 200

// walker lists what is to be packed, parents first.
type walker struct {
	top     string
	home    Home
	pending []entry
	flush   func([]entry) error
}

func walk(top string, flush func([]entry) error) error {
	w := &walker{top: top, home: FindHome(), flush: flush}
	if w.home.Is(top) {
		return protocol.Errorf(protocol.CodeFileRefused, "copy another folder, or set BERTH_HOME to one", "%s holds berth's own data, which no box may see", top)
	}
	if err := w.folder(top, "", nil); err != nil {
		return err
	}
	return flush(w.pending)
}

func (w *walker) add(e entry) error {
	if strings.Count(e.name, "/") >= maxDepth {
		return protocol.Errorf(protocol.CodeLimitReached, "name that folder in .gitignore", "folders nest more than %d deep in %.200q", maxDepth, e.name)
	}
	if w.pending = append(w.pending, e); len(w.pending) < batchEntries {
		return nil
	}
	full := w.pending
	w.pending = make([]entry, 0, batchEntries)
	return w.flush(full)
}

// folder adds what dir holds, under a prefix that is empty or ends in a slash. At the top there are no rules yet.
func (w *walker) folder(dir, prefix string, rules *ignoreRules) error {
	children, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	holds := func(name string) bool {
		_, found := slices.BinarySearchFunc(children, name, func(child fs.DirEntry, name string) int { return strings.Compare(child.Name(), name) })
		return found
	}
	if holds(".git") {
		if rules, err = w.repository(dir, prefix, rules); err != nil {
			return err
		}
	}
	if rules == nil {
		if rules, err = rulesAbove(dir); err != nil {
			return err
		}
	}
	if holds(".gitignore") {
		if err := rules.loadWithoutRepository(); err != nil {
			return err
		}
	}
	for _, child := range children {
		e := entry{name: prefix + child.Name(), kind: child.Type(), path: dir + string(filepath.Separator) + child.Name()}
		switch {
		case child.Name() == ".git" || rules.ignores(e.name) || !travels(e.kind):
		case !e.kind.IsDir():
			err = w.add(e)
		case !w.home.Is(e.path):
			if err = w.add(e); err == nil {
				err = w.folder(e.path, e.name+"/", rules)
			}
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func travels(kind fs.FileMode) bool {
	return kind.IsRegular() || kind.IsDir() || kind == fs.ModeSymlink
}

// Home recognises the folder of berth's own data, by whichever path it is reached.
type Home struct {
	path string
	info fs.FileInfo
}

// FindHome returns the present user's. If there is none, it recognises nothing.
func FindHome() Home {
	dir, _ := home.Find("")
	info, _ := os.Stat(string(dir))
	return Home{string(dir), info}
}

// Is reports whether dir is that folder.
func (h Home) Is(dir string) bool {
	known := h.info
	if known == nil && strings.EqualFold(filepath.Base(dir), filepath.Base(h.path)) {
		known, _ = os.Stat(h.path) // a server that is just starting may have made it by now
	}
	if known == nil {
		return false
	}
	info, err := os.Lstat(dir)
	return err == nil && os.SameFile(info, known)
}
