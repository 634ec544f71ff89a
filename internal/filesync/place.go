package filesync

import (
	"errors"
	"io/fs"
	"time"

	"github.com/berthworks/berth/internal/crashpoint"
)

// task is a step on its way, at the side that it changes.
type task struct {
	step
	staged staged
	err    error
}

// place carries out the tasks that have not failed, and puts their results on disk.
func (v *visit) place(work []task) {
	var done []step
	missing := map[string]bool{}
	for i := range work {
		t := &work[i]
		if isFile(t.from) && t.to == nil && missing[string(t.from.Digest)] {
			t.err = errChanged // it was moved, and has not arrived at its new place
		}
		if t.err == nil {
			if t.err = v.ctx.Err(); t.err == nil {
				t.err = v.carryOut(t)
			}
		}
		if t.err == nil {
			v.tree.set(t.path, t.to)
			done = append(done, t.step)
			crashpoint.Reach("sync-placed")
		} else if isFile(t.to) {
			missing[string(t.to.Digest)] = true
		}
		// A new folder needs a watch, and a surprise needs a look.
		if t.err == nil && isFolder(t.to) || isChange(t.err) || errors.Is(t.err, errTaken) {
			v.watcher.mark(t.path)
		}
	}
	if err := v.flush(done, false); err != nil {
		for i := range work {
			if work[i].err == nil {
				work[i].err = err
				v.watcher.mark(work[i].path)
			}
		}
	}
}

func (v *visit) carryOut(t *task) error {
	d, name, err := v.reach(t.path, t.from)
	if err != nil {
		return err
	}
	switch {
	case isFolder(t.from):
		return v.removeFolder(d, name, t.path)
	case isLink(t.from):
		if target, err := d.readlink(name); err != nil || target != t.from.Target {
			return errChanged
		}
		return d.unlink(name)
	case isFile(t.from):
		return v.displace(d, name, t)
	case isFolder(t.to):
		err = d.mkdir(name)
	case isLink(t.to):
		err = d.symlink(name, t.to.Target)
	default:
		err = v.putNew(d, name, t)
	}
	if errors.Is(err, fs.ErrExist) {
		return errTaken
	}
	return err
}

func (v *visit) putNew(d *dir, name string, t *task) error {
	if name == ignoreFile {
		if _, err := d.stat(name); err == nil {
			return fs.ErrExist
		}
	}
	if err := v.announce(name, t); err != nil {
		return err
	}
	began := time.Now()
	err := v.area.dir.move(t.staged.name, d, name)
	if err == nil {
		v.remember(d, name, t, began)
	}
	return err
}

// displace replaces or deletes a file. The old one is checked, moved aside in the same step that puts the new one
// there, and checked again, so that even a write between the check and the move is noticed and kept.
func (v *visit) displace(d *dir, name string, t *task) error {
	checked := time.Now()
	old, err := d.stat(name)
	if err != nil {
		return err
	}
	if !old.mode.IsRegular() {
		return errChanged
	}
	if digest, err := v.digest(v.ctx, d, name, t.path, old); err != nil {
		return err
	} else if !hasDigest(t.from, digest) {
		return errChanged
	}
	if err := v.announce(name, t); err != nil {
		return err
	}
	delete(v.known, t.path)
	untouched := func(aside string) bool {
		if now, err := v.area.dir.stat(aside); err != nil || !now.sameContent(old) {
			return false
		} else if !old.fresh(checked) {
			return true
		}
		digest, _, err := v.hash(v.ctx, v.area.dir, aside)
		return err == nil && hasDigest(t.from, digest)
	}
	if t.to == nil {
		return v.removeFile(d, name, untouched)
	}

	began := time.Now()
	err = d.swap(name, v.area.dir, t.staged.name)
	if errors.Is(err, errors.ErrUnsupported) {
		if now, err := d.stat(name); err != nil || now != old {
			return errChanged
		}
		err = v.area.dir.moveOver(t.staged.name, d, name)
	} else if err == nil && !untouched(t.staged.name) {
		return errors.Join(errChanged, d.swap(name, v.area.dir, t.staged.name))
	}
	if err == nil {
		v.remember(d, name, t, began)
	}
	return err
}

func (v *visit) removeFile(d *dir, name string, untouched func(aside string) bool) error {
	aside, err := v.stagingName()
	if err != nil || d.move(name, v.area.dir, aside) != nil {
		return d.unlink(name) // a full disk must not stop a deletion
	}
	if !untouched(aside) {
		return errors.Join(errChanged, v.area.dir.move(aside, d, name))
	}
	_ = v.area.dir.unlink(aside)
	return nil
}

// announce tells the device's rulebook of a .gitignore that the box is about to change.
func (v *visit) announce(name string, t *task) (err error) {
	if v.book == nil || name != ignoreFile {
		return nil
	}
	var text string
	if sizeOf(t.to) > maxIgnoreFile {
		return errLongIgnoreFile
	} else if t.to != nil {
		if text, _, err = readText(v.area.dir, t.staged.name, maxIgnoreFile); err != nil {
			return err
		}
	}
	above, _ := split(t.path)
	return v.book.expect(above, text)
}

// remember spares the next scan reading a file that has just been placed.
func (v *visit) remember(d *dir, name string, t *task, placed time.Time) {
	if t.staged.stat.fresh(placed) {
		return
	}
	if now, err := d.stat(name); err == nil && now.sameContent(t.staged.stat) {
		v.known[t.path] = knownFile{now, t.to.Digest}
	}
}

func (v *visit) removeFolder(d *dir, name, path string) error {
	if err := d.rmdir(name); !errors.Is(err, errNotEmpty) {
		return err
	}
	inside, err := d.enter(name)
	if err != nil {
		return err
	}
	defer inside.close()
	names, err := inside.list()
	if err != nil {
		return err
	}
	left := leftovers{} // stays empty where only a folder below is in the way
	for _, child := range names {
		if v.tree.at(join(path, child)) != nil {
			continue
		}
		if found, err := inside.stat(child); err != nil || !v.skips(join(path, child), found) {
			return errChanged
		}
		if len(left) < maxListed {
			left = append(left, child)
		}
	}
	return left
}
