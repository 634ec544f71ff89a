package filesync

import (
	"errors"
	"io/fs"
	"time"
)

// A dir is an open folder. Its methods take one name and never follow a link, so nothing is reached but by walking
// down from the root through real folders. They give errChanged where a name is of another kind than they need.

// stat is what a look at a name gives. While it stays the same, so does a file's content, unless it is fresh.
type stat struct {
	mode              fs.FileMode
	size              int64
	modified, changed int64
	device, inode     uint64
	owner, group      int
}

// fresh reports whether a file could still be written to without getting a later time.
func (s stat) fresh(now time.Time) bool {
	tick := 20 * time.Millisecond
	if s.modified%int64(10*time.Millisecond) == 0 {
		tick = 3 * time.Second // a file system with coarse times
	}
	return now.Sub(time.Unix(0, s.modified)).Abs() < tick
}

// sameContent overlooks what a rename changes.
func (s stat) sameContent(other stat) bool {
	return s.inode == other.inode && s.size == other.size && s.modified == other.modified && s.mode.Type() == other.mode.Type()
}

func (s stat) travels() bool {
	return s.mode.IsRegular() || s.mode.IsDir() || s.mode.Type() == fs.ModeSymlink
}

var errNotEmpty = errors.New("the folder is not empty")
