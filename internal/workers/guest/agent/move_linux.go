package agent

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/tartree"
)

// maxMoveDepth is how deep the folders may nest that a move has to copy.
const maxMoveDepth = 200

func (f *fileCall) move() {
	to, fault := f.absolute(string(f.To)), readFault
	err := inParent(f.place, func(from *os.File, name string) error {
		source := through(from) + "/" + name
		if _, err := os.Lstat(source); err != nil {
			return err
		}
		fault = fileFault // from here on it is not the source that is missing
		folder, _, err := lastName(to)
		if err == nil {
			err = f.owning(func() error {
				_, err := makeFolders(folder)
				return err
			})
		}
		if err != nil {
			return err
		}
		return inParent(to, func(into *os.File, newName string) error {
			err := unix.Rename(source, through(into)+"/"+newName)
			if errors.Is(err, unix.EXDEV) {
				err = moveByCopy(source, through(into), newName)
			}
			return err
		})
	})
	if err != nil {
		f.finish(fault(err))
		return
	}
	f.answerWith(to)
}

// moveByCopy is for a box's many file systems. The source goes only once the copy is whole, on disk and in its place.
func moveByCopy(source, folder, name string) error {
	was, _ := os.Lstat(source)
	if there, _ := os.Lstat(folder + "/" + name); os.SameFile(was, there) {
		return nil // one file under two mounts, which would be deleted with its source
	}
	staged := folder + "/" + tartree.StagedName(true)
	defer os.RemoveAll(staged)
	if err := copyAll(source, staged, maxMoveDepth); err != nil {
		return err
	}
	if err := unix.Rename(staged, folder+"/"+name); err != nil {
		return err
	}
	return os.RemoveAll(source)
}

func copyAll(from, to string, depth int) error {
	// Through this nothing that the box puts in its place meanwhile is followed, or waited for.
	place, err := os.OpenFile(from, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer place.Close()
	info, err := place.Stat()
	if err != nil {
		return err
	}
	stat, _ := info.Sys().(*syscall.Stat_t)
	if info.Mode()&fs.ModeSymlink != 0 {
		target, err := os.Readlink(from)
		if err == nil {
			err = os.Symlink(target, to)
		}
		_ = os.Lchown(to, int(stat.Uid), int(stat.Gid))
		return err
	}
	made, err := copyContent(through(place), to, info, depth)
	if err != nil {
		return err
	}
	defer made.Close()
	_ = made.Chown(int(stat.Uid), int(stat.Gid)) // a mount of the host's has only one owner
	for key, value := range new(describer).metadata(through(place)) {
		if unix.Fsetxattr(int(made.Fd()), metadataPrefix+key, []byte(value), 0) != nil {
			return errMetadata
		}
	}
	return errors.Join(made.Chmod(info.Mode()&(fs.ModePerm|fs.ModeSticky)), os.Chtimes(through(made), info.ModTime(), info.ModTime()), made.Sync())
}

// copyContent returns the open copy of a file or a folder.
func copyContent(from, to string, info fs.FileInfo, depth int) (made *os.File, err error) {
	switch {
	case depth == 0:
		return nil, errors.New("it nests too deep to be moved to another file system")
	case info.IsDir():
		if err = os.Mkdir(to, 0o700); err == nil {
			made, err = os.OpenFile(to, unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
		}
	case info.Mode().IsRegular():
		made, err = os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	default:
		err = tartree.ErrNotAFile
	}
	if err != nil {
		return nil, err
	}
	source, err := os.Open(from)
	if err == nil {
		defer source.Close()
		if info.IsDir() {
			err = copyEntries(source, made, depth-1)
		} else {
			_, err = io.Copy(made, source)
		}
	}
	if err != nil {
		_ = made.Close()
	}
	return made, err
}

func copyEntries(from, to *os.File, depth int) error {
	for {
		names, err := from.Readdirnames(256)
		for _, name := range names {
			if err := copyAll(through(from)+"/"+name, through(to)+"/"+name, depth); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
