package chore

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const (
	overlayPrefix = "user.overlay."
	// runFolder has what berth gives one run of a box, such as its certificates.
	runFolder = "run/berth"
)

// CopyInto copies all that one folder holds into another, and follows a link to neither.
func CopyInto(ctx context.Context, from, to string) error { return overlay(ctx, from, to, false) }

// flatten fills the folder to with what an overlay of two shows. It shares the files of the lower, which never change.
func flatten(ctx context.Context, lower, upper, to string) error {
	if err := overlay(ctx, lower, to, true); err != nil {
		return err
	}
	return overlay(ctx, upper, to, false)
}

func overlay(ctx context.Context, from, to string, share bool) error {
	return withCopier(ctx, from, to, func(c *copier, source, target *os.File) error {
		c.share, c.plain = share, true
		return c.merge(source, target, "", 0)
	})
}

// merge changes no file in place, since those in the target may be shared.
func (c *copier) merge(source, target *os.File, prefix string, depth int) error {
	if depth > maxDepth {
		return ErrTooDeep
	}
	from, to := int(source.Fd()), int(target.Fd())
	return eachEntry(c.ctx, source, func(name string, stat *unix.Stat_t) error {
		path := prefix + name
		if path == runFolder {
			return nil
		} else if isFolder(stat) {
			return c.mergeFolder(from, to, name, path, stat, depth)
		}
		if err := remove(c.ctx, to, name, "", nil, 0); err != nil || stat.Mode&unix.S_IFMT == unix.S_IFCHR { // a whiteout
			return err
		}
		return c.entry(from, to, name, path, stat, depth)
	})
}

func (c *copier) mergeFolder(from, to int, name, path string, stat *unix.Stat_t, depth int) error {
	source, err := openFolder(from, name)
	if err != nil {
		return err
	}
	defer source.Close()
	n, err := unix.Fgetxattr(int(source.Fd()), overlayPrefix+"opaque", c.value)
	if isOpaque := err == nil && string(c.value[:n]) == "y"; isOpaque || !isFolderAt(to, name) {
		if err := errors.Join(remove(c.ctx, to, name, "", nil, 0), unix.Mkdirat(to, name, 0o700)); err != nil {
			return err
		}
	}
	target, err := openFolder(to, name)
	if err != nil {
		return err
	}
	defer target.Close()
	if err := c.merge(source, target, path+"/", depth+1); err != nil {
		return err
	}
	return errors.Join(c.attributes(int(source.Fd()), int(target.Fd()), stat), copyTimes(to, name, stat))
}
