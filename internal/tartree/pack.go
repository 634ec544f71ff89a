// Package tartree moves folders as tar archives, into and out of boxes.
//
//	go func() { w.CloseWithError(tartree.Pack(w, "project")) }()
//	err := tartree.Unpack(r, "copy")
//
// Files, folders, links, permission bits and modification times travel. Owners, set-id bits, devices, pipes and sockets
// do not. Neither side trusts the other, or the folder to hold still: nothing outside it is read or written.
package tartree

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
)

const (
	// maxDepth is how deeply an archive's names may nest.
	maxDepth = 200
	// maxFolders bounds the memory for the modes and times that are set last.
	maxFolders = 1 << 20
	// maxFolderNameBytes bounds it too, as the sum of those folders' names.
	maxFolderNameBytes = 128 << 20

	bufferSize = 128 << 10
)

// ErrBadArchive marks an archive that is malformed, cut off, or holds something that is not allowed.
var ErrBadArchive = errors.New("bad archive")

// ErrUnsteady says, without naming a file, why a folder could not be packed.
var ErrUnsteady = errors.New("it changed while it was read, or its folders nest too deeply")

// Pack writes what dir holds, with names relative to it. Links are stored as links. After a failure the archive has no
// end mark, so Unpack will not take it for a whole one.
func Pack(w io.Writer, dir string) error { return pack(w, dir, nil, false) }

// PackWhole is Pack for a folder that is renamed before it is deleted, and fails if that happens meanwhile. It leaves out
// the names in except.
func PackWhole(w io.Writer, dir string, except map[string]bool) error {
	return pack(w, dir, except, true)
}

func pack(w io.Writer, dir string, except map[string]bool, mustStay bool) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	buffered := bufio.NewWriterSize(w, bufferSize)
	p := packer{archive: tar.NewWriter(buffered), buffer: make([]byte, bufferSize), except: except}
	if err := p.folder(root, "", 1); err != nil {
		return err
	}
	if mustStay {
		if _, err := os.Lstat(dir); err != nil {
			return ErrUnsteady
		}
	}
	if err := p.archive.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

type packer struct {
	archive *tar.Writer
	buffer  []byte
	except  map[string]bool
}

func (p packer) folder(folder *os.Root, prefix string, depth int) error {
	listing, err := folder.Open(".")
	if err != nil {
		return err
	}
	names, err := listing.Readdirnames(0)
	if err = errors.Join(err, listing.Close()); err != nil {
		return err
	}
	if depth > maxDepth && len(names) > 0 {
		return fmt.Errorf("folders nest more than %d deep", maxDepth)
	}
	slices.Sort(names)
	for _, name := range names {
		// What was deleted since the listing is simply no longer part of the folder.
		if err := p.entry(folder, name, path.Join(prefix, name), depth); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (p packer) entry(parent *os.Root, name, fullName string, depth int) error {
	if p.except[fullName] {
		return nil
	}
	info, err := parent.Lstat(name)
	if err != nil {
		return err
	}
	switch info.Mode().Type() {
	case 0:
		return p.file(parent, name, fullName)
	case fs.ModeSymlink:
		link := header(tar.TypeSymlink, fullName, info)
		if link.Linkname, err = parent.Readlink(name); err != nil {
			return err
		}
		return p.archive.WriteHeader(link)
	case fs.ModeDir:
		folder, err := parent.OpenRoot(name)
		if err != nil {
			return err
		}
		defer folder.Close()
		if err := p.archive.WriteHeader(header(tar.TypeDir, fullName+"/", info)); err != nil {
			return err
		}
		return p.folder(folder, fullName, depth+1)
	}
	return nil
}

func (p packer) file(parent *os.Root, name, fullName string) error {
	// The file may have become a pipe by now, which must not block the open.
	file, err := parent.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	regular := header(tar.TypeReg, fullName, info)
	regular.Size = info.Size()
	if err := p.archive.WriteHeader(regular); err != nil {
		return err
	}
	copied, err := io.CopyBuffer(p.archive, io.LimitReader(file, regular.Size), p.buffer)
	if err == nil && copied < regular.Size {
		return fmt.Errorf("%q shrank while it was read", fullName)
	}
	return err
}

// header stands in for tar.FileInfoHeader, whose look-up of owner names could load a box's libraries into the guest.
func header(kind byte, name string, info fs.FileInfo) *tar.Header {
	return &tar.Header{Typeflag: kind, Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
}
