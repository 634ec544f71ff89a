package filesync

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/windows"
)

const (
	keepsModes     = false
	flushesVolumes = false
)

var errNoLinks = errors.New("links are not synced on Windows")

// dir goes by path. That is safe here because the box can make no link.
type dir struct{ path string }

type file struct{ *os.File }

func openRoot(path string) (*dir, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return nil, errors.Join(errChanged, err)
	}
	return &dir{path}, nil
}

func (d *dir) at(name string) string { return filepath.Join(d.path, name) }

func (d *dir) enter(name string) (*dir, error) {
	found, err := d.stat(name)
	if err != nil {
		return nil, err
	} else if !found.mode.IsDir() {
		return nil, errChanged
	}
	return &dir{d.at(name)}, nil
}

func (*dir) close() {}

func (d *dir) list() ([]string, error) {
	folder, err := os.Open(d.path)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return folder.Readdirnames(0)
}

func statOf(info fs.FileInfo, err error) (stat, error) {
	if err != nil {
		return stat{}, err
	}
	found := stat{mode: info.Mode().Perm() &^ 0o111, size: info.Size(), modified: info.ModTime().UnixNano()}
	attributes, _ := info.Sys().(*syscall.Win32FileAttributeData)
	switch {
	case info.IsDir():
		found.mode |= fs.ModeDir
	case info.Mode()&fs.ModeSymlink != 0, attributes != nil && attributes.FileAttributes&windows.FILE_ATTRIBUTE_DIRECTORY != 0:
		found.mode |= fs.ModeSymlink // or a junction
	}
	return found, nil
}

func (d *dir) stat(name string) (stat, error) { return statOf(os.Lstat(d.at(name))) }

func (d *dir) open(name string) (*file, stat, error) {
	found, err := d.stat(name)
	if err != nil {
		return nil, found, err
	} else if !found.mode.IsRegular() {
		return nil, found, errChanged
	}
	opened, err := os.Open(d.at(name))
	return &file{opened}, found, err
}

func (d *dir) create(name string, _ fs.FileMode) (*file, error) {
	created, err := os.OpenFile(d.at(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	return &file{created}, err
}

func (d *dir) mkdir(name string) error       { return os.Mkdir(d.at(name), 0o777) }
func (*dir) symlink(string, string) error    { return errNoLinks }
func (*dir) readlink(string) (string, error) { return "", errNoLinks }
func (d *dir) unlink(name string) error      { return os.Remove(d.at(name)) }
func (*dir) swap(string, *dir, string) error { return errors.ErrUnsupported }

func (d *dir) rmdir(name string) error {
	path, err := windows.UTF16PtrFromString(d.at(name))
	if err == nil {
		err = windows.RemoveDirectory(path)
	}
	if errors.Is(err, windows.ERROR_DIR_NOT_EMPTY) {
		return errNotEmpty
	}
	return err
}

func (d *dir) moveOver(name string, to *dir, toName string) error {
	return os.Rename(d.at(name), to.at(toName))
}

func (d *dir) move(name string, to *dir, toName string) error {
	from, err := windows.UTF16PtrFromString(d.at(name))
	if err != nil {
		return err
	}
	place, err := windows.UTF16PtrFromString(to.at(toName))
	if err != nil {
		return err
	}
	return windows.MoveFileEx(from, place, 0)
}

// flushNames has nothing to do, since NTFS journals them.
func (*dir) flushNames() error  { return nil }
func (*dir) flushVolume() error { return errors.ErrUnsupported }
func (*dir) finishFlush()       {}

// flushFile passes over a file that is read-only or held by another program, since flushing needs the right to write.
func (d *dir) flushFile(name string) error {
	opened, err := os.OpenFile(d.at(name), os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(opened.Sync(), opened.Close())
}

func (d *dir) identity() (string, error) {
	folder, err := os.Open(d.path)
	if err != nil {
		return "", err
	}
	defer folder.Close()
	var info windows.ByHandleFileInformation
	err = windows.GetFileInformationByHandle(windows.Handle(folder.Fd()), &info)
	return fmt.Sprintf("%x-%x.%x", info.VolumeSerialNumber, info.FileIndexHigh, info.FileIndexLow), err
}

func (f *file) stat() (stat, error)      { return statOf(f.Stat()) }
func (*file) resemble(stat, fs.FileMode) {}
