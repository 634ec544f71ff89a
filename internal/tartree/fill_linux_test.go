package tartree

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func fillFrom(t *testing.T, packed []byte, dir string) error {
	t.Helper()
	path := filepath.Join(t.TempDir(), "archive")
	if err := os.WriteFile(path, packed, 0o600); err != nil {
		t.Fatal(err)
	}
	archive, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	return Fill(t.Context(), archive, dir, func(write func() error) error { return write() })
}

func TestFillMakesWhatWasPacked(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	var err error
	for i, size := range []int{0, 1, 700 << 10, 700 << 10, batchBytes, batchBytes + 1, 3*batchBytes + 7, 5} {
		content, path := make([]byte, size), filepath.Join(from, fmt.Sprint("in", i/4), fmt.Sprint(i))
		_, _ = rand.Read(content)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, content, 0o700), os.Chtimes(path, time.Time{}, time.Unix(1000, 5)))
	}
	var want, got bytes.Buffer
	if err := errors.Join(err, Pack(&want, from)); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(fillFrom(t, want.Bytes(), to), Pack(&got, to)); err != nil || !bytes.Equal(got.Bytes(), want.Bytes()) {
		t.Errorf("the copy packs differently: %v", err)
	}
	for _, size := range []int{0, 512, want.Len() / 2, want.Len() - 1024} {
		if err := fillFrom(t, want.Bytes()[:size], t.TempDir()); !errors.Is(err, ErrBadArchive) {
			t.Errorf("cut at %d: %v", size, err)
		}
	}
}

func TestFillWritesNothingOutside(t *testing.T) {
	outside := t.TempDir()
	if err := os.WriteFile(filepath.Join(outside, "file"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	out := tar.Header{Typeflag: tar.TypeSymlink, Name: "out", Linkname: outside}
	hard := func(target string) tar.Header {
		return tar.Header{Typeflag: tar.TypeLink, Name: "hard", Linkname: target}
	}
	for name, c := range map[string]struct {
		entries []tar.Header
		fine    bool
	}{
		"links":                   {[]tar.Header{out, {Name: "in/file"}, hard("in/file")}, true},
		"an absolute name":        {entries: []tar.Header{{Name: outside + "/new"}}},
		"a file by a link":        {entries: []tar.Header{out, {Name: "out/new"}}},
		"a link by a link":        {entries: []tar.Header{out, {Typeflag: tar.TypeSymlink, Name: "out/new", Linkname: "x"}}},
		"a folder that is a link": {entries: []tar.Header{out, {Typeflag: tar.TypeDir, Name: "out"}}},
		"a hard link by a link":   {entries: []tar.Header{out, hard("out/file")}},
		"a hard link out":         {entries: []tar.Header{hard(outside + "/file")}},
		"a name twice":            {entries: []tar.Header{{Name: "a"}, {Name: "a"}}},
		"a file for the top":      {entries: []tar.Header{{Name: "."}}},
		"a pipe":                  {entries: []tar.Header{{Typeflag: tar.TypeFifo, Name: "a"}}},
	} {
		var packed bytes.Buffer
		archive := tar.NewWriter(&packed)
		for _, entry := range c.entries {
			if err := archive.WriteHeader(&entry); err != nil {
				t.Fatal(err)
			}
		}
		dir := t.TempDir()
		err := errors.Join(archive.Close(), fillFrom(t, packed.Bytes(), dir))
		if c.fine {
			_, missing := os.Stat(filepath.Join(dir, "hard"))
			if target, _ := os.Readlink(filepath.Join(dir, "out")); err != nil || missing != nil || target != outside {
				t.Errorf("%s: %v, %v, %q", name, err, missing, target)
			}
		} else if !errors.Is(err, ErrBadArchive) {
			t.Errorf("%s: %v", name, err)
		}
		if left, err := os.ReadDir(outside); len(left) != 1 {
			t.Fatalf("%s: the folder outside holds %v, %v", name, left, err)
		}
	}
}
