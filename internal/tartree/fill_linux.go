package tartree

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	maxWriters = 8
	// A batch is a run of small files from one folder. Writers in the same folder would only wait for its lock.
	batchBytes = 1 << 20
	batchFiles = 512
)

// Fill is Unpack for an empty folder that nothing else writes to, and several times faster. Its links are made last, so
// no name can lead through one. It refuses a name that comes twice, and content that is larger than the archive.
//
// All writing is done within calls of asOwner, which can give them a thread with other ids and no umask.
func Fill(ctx context.Context, archive *os.File, dir string, asOwner func(write func() error) error) error {
	info, err := archive.Stat()
	if err != nil {
		return err
	}
	top, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(top)
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	count := min(runtime.GOMAXPROCS(0), maxWriters)
	f := &filler{ctx: ctx, top: top, room: info.Size(), made: map[string]bool{".": true}, full: make(chan *batch, count)}

	var writers sync.WaitGroup
	run := func(write func() error) {
		if err := asOwner(write); err != nil {
			fail(err)
		}
	}
	for range count {
		writers.Go(func() { run(f.writeBatches) })
	}
	run(func() error { return f.read(NewReader(bufio.NewReaderSize(archive, bufferSize), errCutOff)) })
	close(f.full)
	if writers.Wait(); ctx.Err() == nil {
		run(f.finish)
	}
	err = context.Cause(ctx)
	for _, fault := range []error{tar.ErrHeader, tar.ErrFieldTooLong, tar.ErrInsecurePath, unix.EEXIST, unix.ENOENT, unix.ENAMETOOLONG, unix.EINVAL, unix.EMLINK} {
		if errors.Is(err, fault) {
			return fmt.Errorf("%w: %w", ErrBadArchive, err)
		}
	}
	return err
}

type filler struct {
	ctx  context.Context
	top  int
	room int64 // for content

	made      map[string]bool // folders
	folders   []folder
	links     []link
	nameBytes int

	filling *batch
	full    chan *batch
	spare   sync.Pool
}

type link struct {
	name, target string
	hard         bool
}

type batch struct {
	folder  string
	files   []smallFile
	content []byte
}

type smallFile struct {
	name    string
	mode    uint32
	modTime time.Time
	content []byte
}

func (f *filler) read(archive *tar.Reader) error {
	for f.ctx.Err() == nil {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			f.handOver()
			return nil
		}
		if err == nil && entry.Typeflag != tar.TypeXGlobalHeader {
			err = f.entry(entry, archive)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *filler) entry(entry *tar.Header, content io.Reader) error {
	name, err := localName(entry.Name)
	if err != nil {
		return err
	}
	mode := fs.FileMode(entry.Mode).Perm()
	if name == "." && entry.Typeflag == tar.TypeDir {
		return nil
	}
	if err := f.makeFolder(path.Dir(name)); err != nil {
		return err
	}
	switch entry.Typeflag {
	case tar.TypeReg:
		if f.room -= entry.Size; f.room < 0 {
			return fmt.Errorf("%w: it is cut off, or holds a sparse file", ErrBadArchive)
		}
		return f.file(smallFile{name: name, mode: uint32(mode), modTime: entry.ModTime}, entry.Size, content)
	case tar.TypeDir:
		f.folders = append(f.folders, folder{name, mode, entry.ModTime})
		return errors.Join(f.remember(name), f.makeFolder(name))
	case tar.TypeSymlink, tar.TypeLink:
		l := link{name, entry.Linkname, entry.Typeflag == tar.TypeLink}
		if l.hard {
			l.target, err = localName(l.target)
		}
		f.links = append(f.links, l)
		return errors.Join(err, f.remember(name+l.target))
	}
	return fmt.Errorf("%w: %.200q is neither a file, a folder nor a link", ErrBadArchive, entry.Name)
}

// remember bounds what is held until the end.
func (f *filler) remember(name string) error {
	if f.nameBytes += len(name); f.nameBytes > maxFolderNameBytes || max(len(f.made), len(f.folders), len(f.links)) > maxFolders {
		return fmt.Errorf("%w: it holds too many folders or links", ErrBadArchive)
	}
	return nil
}

func (f *filler) makeFolder(name string) error {
	if f.made[name] {
		return nil
	}
	if err := errors.Join(f.remember(name), f.makeFolder(path.Dir(name))); err != nil {
		return err
	}
	f.made[name] = true
	return unix.Mkdirat(f.top, name, 0o755)
}

func (f *filler) file(file smallFile, size int64, content io.Reader) error {
	if size > batchBytes {
		return f.create(file, func(fd int) error {
			for buffer := make([]byte, bufferSize); size > 0 && f.ctx.Err() == nil; size -= bufferSize {
				part := buffer[:min(size, bufferSize)]
				if _, err := io.ReadFull(content, part); err != nil {
					return err
				}
				if err := writeAll(fd, part); err != nil {
					return err
				}
			}
			return nil
		})
	}
	parent := path.Dir(file.name)
	if b := f.filling; b != nil && (b.folder != parent || len(b.files) == batchFiles || len(b.content)+int(size) > batchBytes) {
		f.handOver()
	}
	if f.filling == nil {
		if f.filling, _ = f.spare.Get().(*batch); f.filling == nil {
			f.filling = &batch{content: make([]byte, 0, batchBytes)}
		}
		f.filling.folder = parent
	}
	b := f.filling
	start := len(b.content)
	b.content = b.content[:start+int(size)]
	file.content = b.content[start:]
	b.files = append(b.files, file)
	_, err := io.ReadFull(content, file.content)
	return err
}

func (f *filler) handOver() {
	if f.filling == nil {
		return
	}
	select {
	case f.full <- f.filling:
	case <-f.ctx.Done():
	}
	f.filling = nil
}

func (f *filler) writeBatches() error {
	for b := range f.full {
		for _, file := range b.files {
			if err := f.create(file, func(fd int) error { return writeAll(fd, file.content) }); err != nil {
				return err
			}
		}
		b.files, b.content = b.files[:0], b.content[:0]
		f.spare.Put(b)
	}
	return nil
}

func (f *filler) create(file smallFile, write func(fd int) error) error {
	fd, err := unix.Openat(f.top, file.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, file.mode)
	if err != nil {
		return err
	}
	if err = write(fd); err == nil {
		// With no path, as in futimens, the name is not looked up again.
		times := modified(file.modTime)
		if _, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(fd), 0, uintptr(unsafe.Pointer(&times)), 0, 0, 0); errno != 0 {
			err = errno
		}
	}
	return errors.Join(err, unix.Close(fd))
}

func writeAll(fd int, data []byte) error {
	for len(data) > 0 {
		n, err := unix.Write(fd, data)
		if err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}

func modified(at time.Time) [2]unix.Timespec {
	spec, err := unix.TimeToTimespec(at)
	if err != nil {
		spec = unix.Timespec{Nsec: unix.UTIME_OMIT}
	}
	return [2]unix.Timespec{{Nsec: unix.UTIME_OMIT}, spec}
}

// finish makes hard links while there is still no symbolic one for their targets to lead through.
func (f *filler) finish() error {
	for _, l := range f.links {
		if !l.hard {
			continue
		}
		if !f.made[path.Dir(l.target)] || f.made[l.target] {
			return fmt.Errorf("%w: a hard link names no file", ErrBadArchive)
		}
		if err := unix.Linkat(f.top, l.target, f.top, l.name, 0); err != nil {
			return err
		}
	}
	for _, l := range f.links {
		if l.hard {
			continue
		}
		if err := unix.Symlinkat(l.target, f.top, l.name); err != nil {
			return err
		}
	}
	// Children come first, as a parent's final mode may shut the way to them.
	slices.SortStableFunc(f.folders, func(a, b folder) int { return len(b.name) - len(a.name) })
	for _, d := range f.folders {
		times := modified(d.modTime)
		if err := errors.Join(unix.UtimesNanoAt(f.top, d.name, times[:], 0), unix.Fchmodat(f.top, d.name, uint32(d.mode), 0)); err != nil {
			return err
		}
	}
	return nil
}
