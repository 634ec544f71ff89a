package filesync

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berthworks/berth/internal/hostfs"
)

const (
	ancestorFormat = 1
	// journalSlack is how far the file may outgrow twice its tree before it is written anew.
	journalSlack = 4 << 20
	// bytesPerEntry is about what an edit takes beside its text.
	bytesPerEntry = digestSize + 4
)

// How a record begins.
const (
	recordFormat = iota
	recordEdits
	recordIntent
)

// ancestor is the tree on which both sides last agreed, and so what tells a deletion on one from a new file on the
// other. Its file is a journal. Where the journal lags, files come back or conflict, and none is lost.
type ancestor struct {
	*tree
	path string
	size int // of the file; 0 if it has to be written anew
	// intents are the steps that were under way, and whose outcome is unknown.
	intents [sides][]edit
	err     error // why the file is not up to date
}

func openAncestor(path string) (*ancestor, error) {
	a := &ancestor{tree: newTree(), path: path}
	stored, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for rest := stored; len(rest) > 0; {
		d, after, whole := cutRecord(rest)
		if !whole {
			return a, nil // a crash cut it off
		}
		switch rest = after; d.number() {
		case recordFormat:
			if d.number() > ancestorFormat {
				return nil, fmt.Errorf("%s was written by a newer berth", path)
			}
		case recordEdits:
			a.apply(readEdits(d))
		case recordIntent:
			a.intents[d.number()%sides] = readEdits(d)
		}
	}
	a.size = len(stored)
	return a, nil
}

func readEdits(d *decoder) (list []edit) {
	for d.more() {
		if e := (edit{d.path(), d.entry()}); d.err == nil {
			list = append(list, e)
		}
	}
	return list
}

func (m message) edits(list []edit) message {
	for _, e := range list {
		m = m.text(e.path).entry(e.to)
	}
	return m
}

func (a *ancestor) apply(list []edit) {
	a.intents = [sides][]edit{}
	for _, e := range list {
		a.set(e.path, e.to)
	}
}

// intend notes a batch before it is placed. If its outcome is then lost, an edit that follows is not taken for a conflict.
func (a *ancestor) intend(at side, batch []step) {
	var list []edit
	for _, s := range batch {
		if !isFolder(s.from) {
			list = append(list, edit{s.path, s.to})
		}
	}
	if len(list) > 0 {
		if a.size == 0 {
			a.rewrite()
		}
		a.intents[at] = list
		a.append(message(nil).number(recordIntent).number(uint64(at)).edits(list), false)
	}
}

func (a *ancestor) hasIntents() bool { return len(a.intents[onDevice])+len(a.intents[inBox]) > 0 }

// agree records what both sides have on disk, and ends all intents.
func (a *ancestor) agree(list []edit) {
	if len(list) == 0 && !a.hasIntents() && a.err == nil {
		return
	}
	a.apply(list)
	if a.size == 0 || a.size > 2*(a.text+a.entries*bytesPerEntry)+journalSlack {
		a.rewrite()
	} else {
		a.append(message(nil).number(recordEdits).edits(list), true)
	}
}

func (a *ancestor) append(m message, flush bool) {
	if a.size == 0 {
		return
	}
	journal, err := os.OpenFile(a.path, os.O_WRONLY|os.O_APPEND, 0)
	if err == nil {
		if _, err = journal.Write(record(m)); err == nil && flush {
			err = journal.Sync()
		}
		err = errors.Join(err, journal.Close())
	}
	a.wrote(a.size+recordHead+len(m), err)
}

func (a *ancestor) rewrite() {
	m := message(nil).number(recordEdits)
	edits("", newTree().root, a.root, func(path string, e *entry) { m = m.text(path).entry(e) })
	stored := append(record(message(nil).number(recordFormat).number(ancestorFormat)), record(m)...)
	a.wrote(len(stored), hostfs.WriteFile(a.path, stored, 0o600))
}

// wrote removes a file that could not be kept up. Hours later it might delete a file that was brought back meanwhile,
// whereas without one a restart only merges.
func (a *ancestor) wrote(size int, err error) {
	if a.size, a.err = size, err; err != nil {
		a.size = 0
		_ = a.remove()
	}
}

func (a *ancestor) remove() error {
	if err := os.Remove(a.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return hostfs.SyncDir(filepath.Dir(a.path))
}

func (a *ancestor) forget() error {
	err := a.remove()
	if err == nil {
		*a = ancestor{tree: newTree(), path: a.path}
	}
	return err
}
