package changes

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
)

// Git's modes.
const (
	modeFile       = "100644"
	modeExecutable = "100755"
	modeLink       = "120000"
	modeSubmodule  = "160000"
)

// file is a file or link. The zero value stands for none, and two are the same if they are equal.
type file struct {
	mode string
	size int64
	sum  [sha256.Size]byte
}

func (f file) exists() bool  { return f.mode != "" }
func (f file) regular() bool { return f.mode == modeFile || f.mode == modeExecutable }

// spool keeps each distinct content once, in one file.
type spool struct {
	file    *os.File
	end     int64
	offsets map[[sha256.Size]byte]int64
	buffer  []byte
}

func newSpool(path string) (*spool, error) {
	opened, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	return &spool{file: opened, offsets: map[[sha256.Size]byte]int64{}, buffer: make([]byte, 128<<10)}, nil
}

// add only takes the sum of a file past the limit, which does no harm while it is unchanged or ignored.
func (s *spool) add(mode string, size int64, content io.Reader) (file, error) {
	sum := sha256.New()
	var to io.Writer = sum
	if size <= maxFileBytes {
		to = io.MultiWriter(sum, io.NewOffsetWriter(s.file, s.end))
	}
	size, err := io.CopyBuffer(to, io.LimitReader(content, size), s.buffer)
	f := file{mode, size, [sha256.Size]byte(sum.Sum(nil))}
	if _, known := s.offsets[f.sum]; err == nil && !known && size <= maxFileBytes {
		s.offsets[f.sum] = s.end
		s.end += size
	}
	return f, err
}

// copy writes the content of a file that is within the limit.
func (s *spool) copy(to io.Writer, f file) error {
	offset, kept := s.offsets[f.sum]
	if !kept {
		return tooMuch("a file is larger than %d GiB", maxFileBytes>>30)
	}
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, io.NewSectionReader(s.file, offset, f.size), s.buffer)
	return err
}

// text returns the content of a small file, and nothing for none.
func (s *spool) text(f file) (string, error) {
	if f.size > maxTextBytes {
		return "", tooMuch("a file of git's refs, settings or ignore rules is larger than %d MiB", maxTextBytes>>20)
	}
	text := make([]byte, f.size)
	_, err := s.file.ReadAt(text, s.offsets[f.sum])
	return string(text), err
}

// holds reports whether a tree's entry has the content of f, where both may be none.
func (s *spool) holds(entry treeEntry, f file) (bool, error) {
	if !f.exists() || entry.id == "" || f.size > maxFileBytes {
		return !f.exists() && entry.id == "", nil
	}
	id := sha256.New()
	if len(entry.id) == 2*sha1.Size {
		id = sha1.New()
	}
	fmt.Fprintf(id, "blob %d\x00", f.size)
	err := s.copy(id, f)
	return hex.EncodeToString(id.Sum(nil)) == entry.id, err
}
