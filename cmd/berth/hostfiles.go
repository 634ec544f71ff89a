package main

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/reserve"
)

// reading calls read with a file, or for "-" with standard input.
func reading[T any](path string, read func(io.Reader) (T, error)) (value T, err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return value, unusableFile("read", path, err)
		}
		defer file.Close()
	}
	value, err = read(file)
	if failure, ok := errors.AsType[*fs.PathError](err); ok && failure.Path == file.Name() {
		err = unusableFile("read", path, err)
	}
	return value, err
}

// unusableFile gives a code to an error that has none.
func unusableFile(verb, path string, err error) error {
	if err == nil || protocol.CodeOf(err) != "" {
		return err
	}
	code, remedy := protocol.CodeFileRefused, "name a file that you may "+verb
	if errors.Is(err, fs.ErrNotExist) {
		code, remedy = protocol.CodeFileNotFound, "check the path"
	} else if reserve.IsNoSpace(err) {
		code, remedy = protocol.CodeDiskFull, "free some space, or write to another disk"
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return protocol.Errorf(code, remedy, "cannot %s %s: %v", verb, path, err)
}

// replaceFile writes straight through a link or to a device, and otherwise leaves the old file until the new one is whole.
func replaceFile(path string, content io.Reader) (size int64, err error) {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return 0, err
		}
		size, err = io.Copy(file, content)
		return size, errors.Join(err, file.Close())
	}
	staged, err := os.CreateTemp(filepath.Dir(path), ".berth-export-")
	if err != nil {
		return 0, err
	}
	size, err = io.Copy(staged, content)
	if err = errors.Join(err, staged.Sync(), staged.Close()); err == nil {
		err = os.Rename(staged.Name(), path)
	}
	if err != nil {
		_ = os.Remove(staged.Name())
	}
	return size, err
}

// writeWhole gives a private file its name only once all of it is on disk.
func writeWhole(path string, replace bool, fill func(io.Writer) error) error {
	check := func() error {
		switch info, err := os.Lstat(path); {
		case err != nil:
			return nil
		case !info.Mode().IsRegular():
			return protocol.Errorf(protocol.CodeFileRefused, "name a plain file, or use - and redirect the output", "%s is a folder, a link or a device", path)
		case !replace:
			return protocol.Errorf(protocol.CodeFileRefused, "choose another name, or replace it with --force", "%s exists", path)
		}
		return nil
	}
	if err := check(); err != nil {
		return err
	}
	staged, err := os.CreateTemp(filepath.Dir(path), ".berth-backup-")
	if err != nil {
		return err
	}
	defer os.Remove(staged.Name())
	if err = fill(staged); err == nil {
		err = staged.Sync()
	}
	if err := errors.Join(err, staged.Close()); err != nil {
		return err
	}
	// A link cannot replace what has come to have the name meanwhile, but not every file system makes one.
	if replace || os.Link(staged.Name(), path) != nil {
		if err = check(); err == nil {
			err = os.Rename(staged.Name(), path)
		}
	}
	if err != nil {
		return err
	}
	return hostfs.SyncDir(filepath.Dir(path))
}

// hostFailure gives a code to what went wrong with this machine's files.
func hostFailure(err error) error {
	switch {
	case err == nil || protocol.CodeOf(err) != "":
		return err
	case errors.Is(err, fs.ErrNotExist):
		return protocol.Errorf(protocol.CodeFileNotFound, "check the path; one in a box is written BOX:PATH", "%v", err)
	case reserve.IsNoSpace(err):
		return protocol.Errorf(protocol.CodeDiskFull, "free some space there, or copy to another disk", "%v", err)
	}
	return protocol.Errorf(protocol.CodeFileRefused, "check the path on this machine, and its permissions", "%v", err)
}
