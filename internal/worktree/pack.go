// Package worktree packs a working folder for a box: with its repository and uncommitted edits, and without the files
// that git ignores.
//
//	go func() { w.CloseWithError(worktree.Pack(w, "project")) }()
//
// Git itself applies the ignore rules. A folder that has none, and lies in no repository, is packed without git.
package worktree

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
)

const (
	// batchEntries is how many entries one worker reads at a time.
	batchEntries = 64
	// batchBytes is how much of a batch is read ahead. The rest of it is streamed.
	batchBytes = 1 << 20
	maxWorkers = 8
	bufferSize = 128 << 10
)

var errStopped = errors.New("the archive is no longer wanted")

// entry is one name in the archive.
type entry struct {
	name string
	kind fs.FileMode
	path string // on this machine
	text []byte // a file's content, if it has no path
}

// batch is a run of entries. Once done is closed, encoded holds the first of them, and entries the rest.
type batch struct {
	entries []entry
	encoded *bytes.Buffer
	err     error
	done    chan struct{}
}

// Pack writes dir as a tar archive. After a failure the archive has no end mark. An error from w is returned as it is.
func Pack(w io.Writer, dir string) error {
	out := &destination{Writer: w}
	err := pack(out, dir)
	switch {
	case out.err != nil:
		return out.err
	case err == nil || protocol.CodeOf(err) != "":
		return err
	case errors.Is(err, fs.ErrNotExist):
		return protocol.Errorf(protocol.CodeFileNotFound, "give --copy a folder on this machine", "%v", err)
	}
	return protocol.Errorf(protocol.CodeFileRefused, "give --copy a folder that you can read, or name what you cannot in its .gitignore", "%v", err)
}

type destination struct {
	io.Writer
	err error
}

func (d *destination) Write(p []byte) (n int, err error) {
	n, d.err = d.Writer.Write(p)
	return n, d.err
}

// pack has one goroutine list the folder and several read it, and itself writes the batches in their order.
func pack(w io.Writer, dir string) error {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return err
	}
	workers := min(runtime.GOMAXPROCS(0), maxWorkers)
	ordered, unread, stop := make(chan *batch, 4*workers), make(chan *batch, 4*workers), make(chan struct{})
	buffers := sync.Pool{New: func() any { return new(bytes.Buffer) }}
	var running sync.WaitGroup
	defer running.Wait()
	defer close(stop)

	var walkErr error
	running.Go(func() {
		defer close(unread)
		defer close(ordered)
		walkErr = walk(dir, func(entries []entry) error {
			b := &batch{entries: entries, encoded: buffers.Get().(*bytes.Buffer), done: make(chan struct{})}
			select {
			case ordered <- b:
				unread <- b
				return nil
			case <-stop:
				return errStopped
			}
		})
	})
	for range workers {
		running.Go(func() {
			buffer := make([]byte, bufferSize)
			for b := range unread {
				b.entries, b.err = encode(b.encoded, b.entries, batchBytes, buffer)
				close(b.done)
			}
		})
	}

	out, buffer := bufio.NewWriterSize(w, bufferSize), make([]byte, bufferSize)
	for b := range ordered {
		if <-b.done; b.err != nil {
			return b.err
		}
		if _, err := b.encoded.WriteTo(out); err != nil {
			return err
		}
		buffers.Put(b.encoded)
		if _, err := encode(out, b.entries, 1<<62, buffer); err != nil {
			return err
		}
	}
	if walkErr != nil {
		return walkErr
	}
	if err := tar.NewWriter(out).Close(); err != nil {
		return err
	}
	return out.Flush()
}

// encode writes entries for as long as their content fits in room, and returns the rest.
func encode(w io.Writer, entries []entry, room int64, buffer []byte) ([]entry, error) {
	archive := tar.NewWriter(w)
	for ; len(entries) > 0; entries = entries[1:] {
		header, content, err := entries[0].open()
		if errors.Is(err, fs.ErrNotExist) {
			continue // deleted since the listing
		} else if err != nil {
			return nil, err
		}
		if room -= header.Size; room >= 0 {
			err = write(archive, header, content, buffer)
		}
		if content != nil {
			_ = content.Close()
		}
		if err != nil {
			return nil, err
		} else if room < 0 {
			break
		}
	}
	return entries, archive.Flush()
}

func write(archive *tar.Writer, header *tar.Header, content io.Reader, buffer []byte) error {
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	for left := header.Size; left > 0; {
		n, err := io.ReadFull(content, buffer[:min(left, int64(len(buffer)))])
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return protocol.Errorf(protocol.CodeFileRefused, "try again once nothing is writing to it", "%q shrank while it was read", header.Name)
		} else if err != nil {
			return fmt.Errorf("read %q: %w", header.Name, err)
		}
		if _, err := archive.Write(buffer[:n]); err != nil {
			return err
		}
		left -= int64(n)
	}
	return nil
}

// open leaves the header's format open and its time in whole seconds, so that it is USTAR wherever that suffices.
func (e entry) open() (header *tar.Header, content io.ReadCloser, err error) {
	header = &tar.Header{Typeflag: tar.TypeReg, Name: e.name}
	switch {
	case e.path == "":
		header.Mode, header.Size = 0o644, int64(len(e.text))
		return header, io.NopCloser(bytes.NewReader(e.text)), nil
	case e.kind.IsRegular():
		content, err = openFile(e.path, header)
		return header, content, err
	}
	info, err := os.Lstat(e.path)
	if err != nil {
		return nil, nil, err
	}
	describe(header, info)
	if e.kind.IsDir() {
		header.Typeflag, header.Name = tar.TypeDir, e.name+"/"
		return header, nil, nil
	}
	target, err := os.Readlink(e.path)
	header.Typeflag, header.Linkname = tar.TypeSymlink, filepath.ToSlash(target)
	return header, nil, err
}

func describe(header *tar.Header, info fs.FileInfo) {
	header.Mode, header.ModTime = int64(info.Mode().Perm()), info.ModTime().Truncate(time.Second)
	if runtime.GOOS == "windows" {
		header.Mode = 0o755 // it cannot tell which files are programs
	}
}
