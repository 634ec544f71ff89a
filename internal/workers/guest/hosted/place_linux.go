package hosted

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// UserID is the user and the group of a box's ordinary user.
const UserID = 1000

// makeTmp is for an image that has no /tmp. On its way to a mount below that, Docker has made one for root alone.
func (c Container) makeTmp() {
	const tmp = "/tmp"
	isNew := os.Mkdir(tmp, 0o755) == nil
	if info, err := os.Lstat(tmp); err == nil && info.Mode() == fs.ModeDir|0o755 &&
		(isNew || slices.ContainsFunc(c.Places, func(p Place) bool { return strings.HasPrefix(p.At, tmp+"/") })) {
		_ = os.Chmod(tmp, fs.ModeSticky|0o777) // the box must wake regardless
	}
}

// Make returns what it had to make, parents first. It replaces nothing.
func (p Place) Make() (made []Place, err error) {
	info, err := os.Stat(p.At)
	if p.LinkTo != "" {
		info, err = os.Lstat(p.At)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case p.LinkTo != "":
		if target, _ := os.Readlink(p.At); target != p.LinkTo {
			return nil, unix.EEXIST
		}
		return nil, nil
	case info.IsDir() == p.File:
		return nil, unix.EEXIST
	default:
		return nil, nil
	}
	if made, err = (Place{At: path.Dir(p.At)}).Make(); err != nil {
		return nil, err
	}
	switch {
	case p.LinkTo != "":
		err = os.Symlink(p.LinkTo, p.At)
	case p.File:
		err = unix.Mknod(p.At, unix.S_IFREG|0o644, 0)
	default:
		err = os.Mkdir(p.At, 0o755)
	}
	if err == nil && p.ForUser {
		err = os.Lchown(p.At, UserID, UserID)
	}
	return append(made, p), err
}
