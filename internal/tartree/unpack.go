package tartree

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Unpack adds an archive's content to dir, which it creates if need be. Each file is replaced in one step.
// The archive may be hostile: neither its names nor its links lead a write out of dir.
func Unpack(r io.Reader, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	u := unpacker{root: root, buffer: make([]byte, bufferSize)}
	archive := NewReader(bufio.NewReaderSize(r, bufferSize), errCutOff)
	for {
		entry, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return u.finishFolders()
		case errors.Is(err, tar.ErrHeader), errors.Is(err, tar.ErrFieldTooLong), errors.Is(err, tar.ErrInsecurePath):
			return fmt.Errorf("%w: %w", ErrBadArchive, err)
		case err != nil:
			return err
		}
		if err := u.entry(entry, archive); err != nil {
			return err
		}
	}
}

var errCutOff = fmt.Errorf("%w: it is cut off", ErrBadArchive)

// NewReader returns a reader that fails with cutOff if the input ends before the end mark. Package tar takes an archive
// that is cut between entries for a whole one.
func NewReader(from io.Reader, cutOff error) *tar.Reader { return tar.NewReader(endless{from, cutOff}) }

type endless struct {
	from   io.Reader
	cutOff error
}

func (e endless) Read(p []byte) (int, error) {
	n, err := e.from.Read(p)
	if errors.Is(err, io.EOF) {
		err = e.cutOff
	}
	return n, err
}

type unpacker struct {
	root            *os.Root
	buffer          []byte
	folders         []folder
	folderNameBytes int
}

// folder is finished last, since filling it needs write permission and changes its time.
type folder struct {
	name    string
	mode    fs.FileMode
	modTime time.Time
}

func (u *unpacker) entry(entry *tar.Header, content io.Reader) error {
	if entry.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	name, err := localName(entry.Name)
	if err != nil {
		return err
	}
	mode := fs.FileMode(entry.Mode).Perm()
	if entry.Typeflag == tar.TypeDir {
		return u.folder(folder{name, mode, entry.ModTime})
	}
	if name == "." {
		return fmt.Errorf("%w: its top is not a folder", ErrBadArchive)
	}
	parent, err := u.root.OpenRoot(filepath.Dir(name))
	if errors.Is(err, fs.ErrNotExist) {
		if err = u.root.MkdirAll(filepath.Dir(name), 0o755); err == nil {
			parent, err = u.root.OpenRoot(filepath.Dir(name))
		}
	}
	if err != nil {
		return err
	}
	defer parent.Close()

	return replace(parent, filepath.Base(name), func(staged string) error {
		switch entry.Typeflag {
		case tar.TypeReg:
			err := create(parent, staged, mode, func(file *os.File) error {
				_, err := io.CopyBuffer(struct{ io.Writer }{file}, content, u.buffer)
				return err
			})
			if err != nil {
				return err
			}
			return parent.Chtimes(staged, time.Time{}, entry.ModTime)
		case tar.TypeSymlink:
			return parent.Symlink(entry.Linkname, staged)
		case tar.TypeLink:
			original, err := localName(entry.Linkname)
			if err != nil {
				return err
			}
			return u.root.Link(original, filepath.Join(filepath.Dir(name), staged))
		}
		return fmt.Errorf("%w: %.200q is neither a file, a folder nor a link", ErrBadArchive, entry.Name)
	})
}

func (u *unpacker) folder(f folder) error {
	if f.name == "." {
		// The destination's own mode is its owner's business.
		return nil
	}
	u.folders = append(u.folders, f)
	u.folderNameBytes += len(f.name)
	if len(u.folders) > maxFolders || u.folderNameBytes > maxFolderNameBytes {
		return fmt.Errorf("%w: it holds too many folders", ErrBadArchive)
	}
	if err := u.root.MkdirAll(f.name, 0o755); err != nil {
		return err
	}
	return u.root.Chmod(f.name, f.mode|0o700)
}

func (u *unpacker) finishFolders() error {
	// Children come first, as a parent's final mode may shut the way to them.
	slices.SortStableFunc(u.folders, func(a, b folder) int { return len(b.name) - len(a.name) })
	for _, f := range u.folders {
		if err := errors.Join(u.root.Chtimes(f.name, time.Time{}, f.modTime), u.root.Chmod(f.name, f.mode)); err != nil {
			return err
		}
	}
	return nil
}

func localName(name string) (string, error) {
	local := filepath.FromSlash(name)
	if !filepath.IsLocal(local) {
		return "", fmt.Errorf("%w: %.200q lies outside the folder", ErrBadArchive, name)
	}
	local = filepath.Clean(local)
	if strings.Count(local, string(filepath.Separator)) >= maxDepth {
		return "", fmt.Errorf("%w: folders nest more than %d deep", ErrBadArchive, maxDepth)
	}
	return local, nil
}
