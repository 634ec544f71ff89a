package filesync

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"
	"time"

	"github.com/berthworks/berth/internal/timespan"
)

// loosenDelay is how long a .gitignore must have lacked a line before that counts. Editors and git empty or remove a
// file for a moment while they write it, and what it ignores would be in the box by then.
const loosenDelay = 500 * time.Millisecond

var (
	errOtherVolume = errors.New("it is on another file system")
	errLongPath    = fmt.Errorf("it holds names longer than %d bytes, or paths longer than %d or deeper than %d folders", maxName, maxPath, maxDepth)
	errLargeFile   = fmt.Errorf("it is larger than %d GiB", maxFileSize>>30)
)

// scanner is one scan of a folder.
type scanner struct {
	*folder
	ctx    context.Context
	device uint64
	seen   int
}

// list returns the entry for an open folder, which is old itself if nothing has changed.
func (s *scanner) list(d *dir, path string, old *entry, where *marks) (*entry, error) {
	if where.all {
		s.watcher.watch(path)
	}
	names, err := d.list()
	if err != nil {
		return nil, err
	}
	if s.book != nil {
		version := s.rules.version
		if err := s.readRules(d, path, slices.Contains(names, ignoreFile)); err != nil {
			return nil, fmt.Errorf("its %s cannot be used: %w", ignoreFile, err)
		}
		if version != s.rules.version {
			where = &marks{all: true}
		}
	}
	contents, unchanged := make(map[string]*entry, len(names)), isFolder(old)
	for _, name := range names {
		before, below := old.GetContents()[name], where.below[name]
		if where.all || before == nil {
			below = &marks{all: true}
		}
		now := before
		if below != nil {
			if now, err = s.look(d, name, join(path, name), before, below); err != nil {
				return nil, err
			}
		}
		if unchanged = unchanged && now == before; now != nil {
			contents[name] = now
		}
	}
	if unchanged && len(contents) == len(old.Contents) {
		return old, nil
	}
	return &entry{Kind: kindFolder, Contents: contents}, nil
}

// look turns a failure into a problem entry, under which nothing is synced or taken for deleted.
func (s *scanner) look(d *dir, name, path string, old *entry, where *marks) (*entry, error) {
	found, err := d.stat(name)
	if err == nil {
		skipped := s.skips(path, found)
		if s.watcher.mute(path, skipped); skipped {
			return nil, nil
		}
	}
	if !validPath(path) {
		return nil, errLongPath
	}
	var now *entry
	if s.seen++; err == nil {
		now, err = s.describe(d, name, path, found, old, where)
	}
	switch {
	case s.ctx.Err() != nil:
		return nil, s.ctx.Err()
	case s.seen > maxEntries:
		return nil, errTooLarge
	case isChange(err):
		return old, nil // it is being replaced or deleted, which brings another scan
	case err != nil:
		now = problemEntry(causeOf(err))
	}
	if !isFolder(now) && now.Equal(old, false) {
		return old, nil
	}
	return now, nil
}

func (s *scanner) describe(d *dir, name, path string, found stat, old *entry, where *marks) (*entry, error) {
	switch {
	case found.mode.IsRegular():
		digest, err := s.digest(s.ctx, d, name, path, found)
		return &entry{Kind: kindFile, Digest: digest, Executable: s.keepsModes && found.mode&0o100 != 0}, err
	case !found.mode.IsDir():
		target, err := d.readlink(name)
		if err == nil {
			err = checkTarget(path, target)
		}
		return &entry{Kind: kindLink, Target: target}, err
	case found.device != s.device:
		return nil, errOtherVolume
	}
	below, err := d.enter(name)
	if err != nil {
		return nil, err
	}
	defer below.close()
	if !isFolder(old) {
		where = &marks{all: true}
	}
	return s.list(below, path, old, where)
}

func (s *scanner) readRules(d *dir, path string, listed bool) error {
	if !listed && s.book.pages[path].text == "" {
		return nil
	}
	for range 10 {
		text, written, err := readIgnoreFile(d)
		if err != nil {
			return err
		}
		if !s.book.loosens(path, text) || time.Since(written).Abs() >= loosenDelay {
			return s.book.observe(path, text)
		}
		if !timespan.Pause(s.ctx, loosenDelay) {
			return s.ctx.Err()
		}
		if again, _, err := readIgnoreFile(d); err == nil && again == text {
			return s.book.observe(path, text)
		}
	}
	return errors.New("it keeps changing")
}

// readIgnoreFile reads no link, as git does not.
func readIgnoreFile(d *dir) (text string, written time.Time, err error) {
	text, found, err := readText(d, ignoreFile, maxIgnoreFile)
	if isChange(err) {
		found, err = d.stat(".")
	} else if found.size > maxIgnoreFile {
		err = errLongIgnoreFile
	}
	return text, time.Unix(0, max(found.modified, found.changed)), err
}

// readText returns the start of a file.
func readText(d *dir, name string, limit int64) (string, stat, error) {
	opened, found, err := d.open(name)
	if err != nil {
		return "", found, err
	}
	defer opened.Close()
	text, err := io.ReadAll(io.NewSectionReader(opened, 0, min(found.size, limit)))
	return string(text), found, err
}

// digest reads a file unless it is known.
func (f *folder) digest(ctx context.Context, d *dir, name, path string, found stat) ([]byte, error) {
	if known, ok := f.known[path]; ok && known.stat == found {
		return known.digest, nil
	}
	delete(f.known, path)
	began := time.Now()
	digest, found, err := f.hash(ctx, d, name)
	if err == nil && !found.fresh(began) {
		f.known[path] = knownFile{found, digest}
	}
	return digest, err
}

func (f *folder) hash(ctx context.Context, d *dir, name string) ([]byte, stat, error) {
	opened, found, err := d.open(name)
	if err != nil {
		return nil, found, err
	}
	defer opened.Close()
	if found.size > maxFileSize {
		return nil, found, errLargeFile
	}
	sum := sha256.New()
	size, err := io.CopyBuffer(sum, section(ctx, opened, 0, found.size), f.buffer)
	return sealDigest(sum, size), found, err
}

func sealDigest(sum hash.Hash, size int64) []byte {
	return binary.BigEndian.AppendUint64(sum.Sum(make([]byte, 0, digestSize)), uint64(size))
}

func hasDigest(e *entry, digest []byte) bool { return bytes.Equal(e.Digest, digest) }

// section reads part of a file for as long as the context lasts.
func section(ctx context.Context, f *file, offset, size int64) io.Reader {
	return interruptible{ctx, io.NewSectionReader(f, offset, size)}
}

type interruptible struct {
	ctx  context.Context
	from io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.from.Read(p)
}
