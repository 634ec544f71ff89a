package filesync

import (
	"context"
	"errors"
	"strings"
)

// fewFiles is how many are flushed one by one. Past that, the whole file system at once is faster.
const fewFiles = 16

// visit is a stretch of work in a folder between two scans. If the root is no longer the one that was scanned, all
// of that work fails with errChanged.
type visit struct {
	*folder
	ctx  context.Context
	root *dir
	// The folder that was entered last is kept open, since steps come in the order of their paths.
	last     *dir
	lastPath string
	area     stagingArea
}

func (f *folder) visit(ctx context.Context) *visit {
	root, identity, _ := f.open(false)
	if root != nil && identity != f.identity {
		root.close()
		root = nil
	}
	if root == nil {
		f.watcher.mark("")
	}
	return &visit{folder: f, ctx: ctx, root: root}
}

func (v *visit) close() {
	if v.root == nil {
		return
	}
	v.leave()
	if v.area.dir != nil {
		v.area.dir.close()
		clearStaging(v.root, v.staging)
	}
	v.root.close()
}

func (v *visit) leave() {
	if v.last != nil {
		v.last.close()
		v.last = nil
	}
}

// enter opens a synced folder, which stays valid until the next call.
func (v *visit) enter(path string) (*dir, error) {
	switch {
	case v.root == nil || !isFolder(v.tree.at(path)):
		return nil, errChanged
	case path == "":
		return v.root, nil
	case v.last != nil && v.lastPath == path:
		return v.last, nil
	}
	v.leave()
	at := v.root
	for name := range strings.SplitSeq(path, "/") {
		below, err := at.enter(name)
		if v.leave(); err != nil {
			return nil, err
		}
		at, v.last = below, below
	}
	v.lastPath = path
	return at, nil
}

// reach opens the folder of a path at which the latest scan found what is expected.
func (v *visit) reach(path string, expected *entry) (d *dir, name string, err error) {
	if !v.same(v.tree.at(path), expected) {
		return nil, "", errChanged
	}
	above, name := split(path)
	d, err = v.enter(above)
	return d, name, err
}

func (v *visit) openFile(path string, expected *entry) (*file, error) {
	d, name, err := v.reach(path, expected)
	if err != nil {
		return nil, err
	}
	opened, _, err := d.open(name)
	return opened, err
}

// flush returns once the names that the steps make are on disk, and with content, their files too. The ancestor may
// name nothing else: what a power cut took from one side would pass for a change, and be done to the other.
func (v *visit) flush(steps []step, content bool) error {
	var files []string
	folders := map[string]bool{}
	for _, s := range steps {
		if above, _ := split(s.path); s.to != nil {
			folders[above] = true
		}
		if content && isFile(s.to) {
			files = append(files, s.path)
		}
	}
	switch {
	case len(folders) == 0:
		return nil
	case v.root == nil:
		return errChanged
	case flushesVolumes && len(files)+len(folders) > fewFiles:
		return v.root.flushVolume()
	}
	defer v.root.finishFlush()
	for _, path := range files {
		above, name := split(path)
		d, err := v.enter(above)
		if err == nil {
			err = errors.Join(d.flushFile(name), v.ctx.Err())
		}
		if err != nil && !isChange(err) {
			return err
		}
	}
	for path := range folders {
		d, err := v.enter(path)
		if err == nil {
			err = d.flushNames()
		}
		if err != nil && !isChange(err) {
			return err
		}
	}
	return nil
}

func (v *visit) flushAll() error { return v.flush(stepsFor(nil, "", nil, v.tree.root), true) }
