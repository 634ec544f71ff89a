package testfuzz

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/want"
)

// maxClimbs is how often a script may go up. A Site lies deeper than that, so even an unpacker that is fooled stays in the
// test's own folder.
const maxClimbs = 3

// AddScripts seeds a target that takes one script. Each line of a script is an entry of an archive: tar's type flag, a
// name and a link's target, with spaces between them.
func AddScripts(f *testing.F) {
	for _, script := range []string{
		"5 a\n0 a/b\n2 c a/b\n1 d a/b\n6 e", "0 ../outside/file", "0 /file", "2 a ../outside\n0 a/file", "2 a /\n5 a\n0 a/new\n1 b a/file",
		"2 a .\n2 a/b ..\n0 b/new", "0 a\n0 a/b", "0 a/b\n0 a/.wh.b\n0 a/.wh..wh..opq\n0 .wh...", "1 a ../outside/file\n3 b\ng c", "0 .git/HEAD\n0 a/.git/config",
	} {
		f.Add(script)
	}
}

// Site is a folder to unpack into. The test fails if anything around it changes.
type Site struct {
	Dir     string
	outside string
}

// NewSite makes an empty one.
func NewSite(t *testing.T) Site {
	top := t.TempDir()
	parent := filepath.Join(top, strings.Repeat("deep/", maxClimbs+1))
	s := Site{filepath.Join(parent, "into"), filepath.Join(parent, "outside")}
	want.NoError(t, errors.Join(os.MkdirAll(s.Dir, 0o700), os.Mkdir(s.outside, 0o700), os.WriteFile(filepath.Join(s.outside, "file"), nil, 0o600)))
	surroundings := func() (all []string) {
		want.NoError(t, filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
			if path == s.Dir {
				return filepath.SkipDir
			} else if err == nil {
				all = append(all, fmt.Sprint(path, info.Mode(), info.Size(), info.ModTime()))
			}
			return err
		}))
		return all
	}
	before := surroundings()
	t.Cleanup(func() { want.Equal(t, surroundings(), before) })
	return s
}

// Entries reads a script. Its absolute paths start at a folder beside the site, and each file has one byte.
func (s Site) Entries(t *testing.T, script string) (entries []tar.Header) {
	if strings.Count(script, "..") > maxClimbs {
		t.Skip("it could climb out of the test's folder")
	}
	rooted := func(path string) string {
		if strings.HasPrefix(path, "/") {
			return filepath.ToSlash(s.outside) + path
		}
		return path
	}
	for line := range strings.SplitSeq(script, "\n") {
		if fields := strings.SplitN(line+"  ", " ", 4); len(fields[0]) == 1 {
			entry := tar.Header{Typeflag: fields[0][0], Name: rooted(fields[1]), Linkname: rooted(fields[2]), Mode: 0o4777}
			if entry.Typeflag == tar.TypeReg {
				entry.Size = 1
			}
			entries = append(entries, entry)
		}
	}
	return entries
}

// Archive returns the entries of a script, but for those that tar cannot hold.
func (s Site) Archive(t *testing.T, script string) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, entry := range s.Entries(t, script) {
		if w.WriteHeader(&entry) == nil {
			_, _ = w.Write(make([]byte, entry.Size)) // Close reports a failure
		}
	}
	want.NoError(t, w.Close())
	return archive.Bytes()
}

// List returns the entries of a whole archive.
func List(t *testing.T, archive io.Reader) (entries []*tar.Header) {
	for r := tar.NewReader(archive); ; {
		entry, err := r.Next()
		if errors.Is(err, io.EOF) {
			return entries
		}
		want.NoError(t, err)
		entries = append(entries, entry)
	}
}
