package changes

import (
	"archive/tar"
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/tartree"
)

// snapshot is a workspace at one time.
type snapshot struct {
	files   map[string]file // all but what lies in a .git
	folders map[string]bool
	// git holds the few files of the top .git that are parsed, by their names inside it.
	git map[string]file
	// nested holds the refs of the repositories further down, by their full names.
	nested map[string]file
	// elsewhere is set if the top .git is a file or link, and reftable if its refs are in that format.
	elsewhere, reftable bool
	// packs are the paths of the packs that this snapshot added to the history, and that have no index yet.
	packs []string
}

func badArchive(format string, args ...any) error {
	return protocol.Errorf(protocol.CodeTransferFailed, "try again, or take the files out with `berth cp`", "the workspace came as a bad archive: "+format, args...)
}

func (w *Work) read(open func() (io.ReadCloser, error), isStart bool) (*snapshot, error) {
	stream, err := open()
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	s := &snapshot{files: map[string]file{}, folders: map[string]bool{}, git: map[string]file{}, nested: map[string]file{}}
	buffered := bufio.NewReaderSize(stream, 128<<10)
	if _, err := buffered.Peek(1); isStart && errors.Is(err, io.EOF) {
		return s, nil
	} else if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	archive := tartree.NewReader(buffered, badArchive("it is cut off"))
	var seen extent
	for {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return s, s.checkNesting()
		case err != nil && protocol.CodeOf(err) == "":
			return nil, badArchive("%v", err)
		case err != nil:
			return nil, err
		case w.ctx.Err() != nil:
			return nil, w.ctx.Err()
		}
		if err := seen.add(header); err != nil {
			return nil, err
		}
		if err := w.readEntry(s, header, archive, isStart); err != nil {
			return nil, err
		}
	}
}

// extent is how much an archive has declared so far.
type extent struct{ entries, names, bytes int64 }

func (e *extent) add(header *tar.Header) error {
	e.entries, e.names, e.bytes = e.entries+1, e.names+int64(len(header.Name)), e.bytes+min(max(header.Size, 0), maxArchiveBytes+1)
	switch {
	case e.entries > maxEntries || e.names > maxNameBytes:
		return tooMuch("the workspace holds more than %d files and folders, or %d MiB of names", maxEntries, maxNameBytes>>20)
	case e.bytes > maxArchiveBytes:
		return tooMuch("the workspace holds more than %d GiB", maxArchiveBytes>>30)
	case len(header.Name) > maxPathBytes || len(header.Linkname) > maxPathBytes || strings.Count(path.Clean(header.Name), "/") >= maxDepth:
		return tooMuch("the path %.200q is longer than %d bytes or deeper than %d folders", header.Name, maxPathBytes, maxDepth)
	}
	return nil
}

func (w *Work) readEntry(s *snapshot, header *tar.Header, content io.Reader, isStart bool) (err error) {
	name := path.Clean(header.Name)
	switch {
	case header.Typeflag == tar.TypeXGlobalHeader:
		return nil
	case path.IsAbs(name) || strings.HasPrefix(name+"/", "../") || name == "." && header.Typeflag != tar.TypeDir:
		return badArchive("%.200q lies outside it", header.Name)
	case header.Typeflag == tar.TypeDir:
		s.folders[name] = true
		return nil
	case strings.Contains("/"+name+"/", "/.git/"):
		return w.readGitEntry(s, name, header, content, isStart)
	}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
		mode := modeFile
		if header.Mode&0o100 != 0 {
			mode = modeExecutable
		}
		s.files[name], err = w.spool.add(mode, header.Size, content)
	case tar.TypeSymlink:
		s.files[name], err = w.spool.add(modeLink, int64(len(header.Linkname)), strings.NewReader(header.Linkname))
	case tar.TypeLink:
		if s.files[name] = s.files[path.Clean(header.Linkname)]; !s.files[name].exists() {
			return badArchive("%.200q is a hard link to no file of the workspace", name)
		}
	}
	return err
}

// readGitEntry takes objects and refs from a repository, and drops all else.
func (w *Work) readGitEntry(s *snapshot, name string, header *tar.Header, content io.Reader, isStart bool) (err error) {
	inner, top := strings.CutPrefix(name, ".git/")
	switch {
	case name == ".git":
		s.elsewhere = true
	case header.Typeflag != tar.TypeReg:
	case !top || strings.HasPrefix(inner, "modules/") || strings.HasPrefix(inner, "worktrees/"):
		if _, inner, _ = strings.Cut("/"+name, "/.git/"); path.Base(inner) == "HEAD" && !strings.Contains(inner, "logs/") && !strings.Contains(inner, "refs/") ||
			path.Base(inner) == "packed-refs" || strings.Contains(inner, "refs/heads/") && !strings.Contains(inner, "logs/") {
			s.nested[name], err = w.spool.add(modeFile, header.Size, content)
		}
	case strings.HasPrefix(inner, "reftable/"):
		s.reftable = true
	case strings.HasPrefix(inner, "refs/"), slices.Contains([]string{"HEAD", "packed-refs", "shallow", "config", "info/exclude", "logs/refs/stash"}, inner):
		s.git[inner], err = w.spool.add(modeFile, header.Size, content)
	case isObjectFile(inner) && !w.filesOnly() && (isStart || path.Ext(inner) != ".idx"): // the box's packs are indexed anew
		var added bool
		kept := w.scratch.Path(historyRepository + "/" + inner)
		if added, err = writeNew(kept, content); added && !isStart && path.Ext(inner) == ".pack" {
			s.packs = append(s.packs, kept)
		}
	}
	return err
}

// writeNew leaves a file that exists alone, so that the box cannot replace an object of the start.
func writeNew(name string, content io.Reader) (added bool, err error) {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return false, err
	}
	created, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	_, err = io.Copy(created, content)
	return true, errors.Join(err, created.Close())
}

// checkNesting refuses what no folder can hold, and what would be written through a link.
func (s *snapshot) checkNesting() error {
	for name := range s.files {
		for parent := range parents(name) {
			if s.files[parent].exists() {
				return badArchive("%.200q lies inside a file or link", name)
			}
		}
	}
	return nil
}
