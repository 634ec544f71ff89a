package filesync

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"strconv"
)

// stagingArea is a folder in the root, and so on its file system, that exists only while a batch is under way.
type stagingArea struct {
	dir *dir
	err error
	// prefix keeps the files apart from those of an earlier process that is still ending.
	prefix string
	count  int
}

// staged is a whole, verified file that waits for its place.
type staged struct {
	name string
	stat stat
}

// stagingName returns a new name in the staging area, which it makes at the first call.
func (v *visit) stagingName() (string, error) {
	a := &v.area
	if a.dir == nil && a.err == nil {
		a.prefix, a.err = rand.Text()[:8], v.makeStaging()
	}
	a.count++
	return a.prefix + strconv.Itoa(a.count), a.err
}

func (v *visit) makeStaging() (err error) {
	if v.root == nil {
		return errChanged
	}
	if err := v.root.mkdir(v.staging); errors.Is(err, fs.ErrExist) {
		clearStaging(v.root, v.staging)
		if err := v.root.mkdir(v.staging); err != nil {
			return err
		}
	} else if err != nil {
		return err
	}
	if v.area.dir, err = v.root.enter(v.staging); err != nil {
		return err
	}
	// This hides the folder from git and from berth's diff.
	hider, err := v.area.dir.create(ignoreFile, 0o666)
	if err != nil {
		return err
	}
	_, err = hider.Write([]byte("*\n"))
	if err = errors.Join(err, hider.Close()); err != nil {
		_ = v.area.dir.unlink(ignoreFile)
	}
	return err
}

// clearStaging does what it can. The next scan of everything tries again.
func clearStaging(root *dir, staging string) {
	area, err := root.enter(staging)
	if err != nil {
		return
	}
	names, _ := area.list()
	for _, name := range names {
		if name != ignoreFile {
			_ = area.unlink(name)
		}
	}
	_ = area.unlink(ignoreFile)
	area.close()
	_ = root.rmdir(staging)
}

// flushStaged must come before any file takes its place, or a power cut could leave that place empty.
func (v *visit) flushStaged(work []task) {
	var files []*task
	for i := range work {
		if work[i].err == nil && isFile(work[i].to) {
			files = append(files, &work[i])
		}
	}
	if flushesVolumes && len(files) > fewFiles {
		err := v.root.flushVolume()
		for _, t := range files {
			t.err = err
		}
	} else if len(files) > 0 {
		for _, t := range files {
			if t.err = v.ctx.Err(); t.err == nil {
				t.err = v.area.dir.flushFile(t.staged.name)
			}
		}
		v.root.finishFlush()
	}
}
