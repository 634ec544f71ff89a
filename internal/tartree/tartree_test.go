//go:build unix

package tartree

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// describe returns all that should travel of each thing below dir.
func describe(t testing.TB, dir string) map[string]string {
	t.Helper()
	all := map[string]string{}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		name := path[len(dir)+1:]
		if target, err := os.Readlink(path); err == nil {
			all[name] = "-> " + target
			return nil
		}
		var content []byte
		if info.Mode().IsRegular() {
			content, err = os.ReadFile(path)
		}
		all[name] = fmt.Sprintf("%v %d %q", info.Mode(), info.ModTime().UnixNano(), content)
		return err
	}))
	return all
}

func archiveOf(t testing.TB, entries ...tar.Header) []byte {
	t.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, entry := range entries {
		must(t, w.WriteHeader(&entry))
		_, err := w.Write(bytes.Repeat([]byte("x"), int(entry.Size)))
		must(t, err)
	}
	must(t, w.Close())
	return archive.Bytes()
}

func fileEntry(name string) tar.Header { return tar.Header{Name: name, Mode: 0o644, Size: 3} }
func folderEntry(name string) tar.Header {
	return tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o777}
}

func linkEntry(kind byte, name, target string) tar.Header {
	return tar.Header{Typeflag: kind, Name: name, Linkname: target}
}

func TestAFolderMakesTheRoundTrip(t *testing.T) {
	from, to := t.TempDir(), filepath.Join(t.TempDir(), "new", "place")
	names := []string{"plain", "Zoë 家", "-rf", "line\nbreak", `back\slash`, "..dots", " ", strings.Repeat("n", 255), "locked/a/b"}
	if runtime.GOOS == "linux" {
		names = append(names, "not utf-8 \xff\xfe")
	}
	for i, name := range names {
		must(t, WriteFile(filepath.Join(from, name), fs.FileMode(0o400+i*0o31), strings.NewReader(strings.Repeat(name, i*40))))
	}
	for name, target := range map[string]string{"inside": "plain", "dangling": "nowhere", "up": "..", "absolute": from} {
		must(t, os.Symlink(target, filepath.Join(from, name)))
	}
	must(t, errors.Join(os.Mkdir(from+"/empty", 0o700), os.Chtimes(from+"/plain", time.Time{}, time.Unix(1e9, 123456789)), os.Chmod(from+"/locked", 0o555)))
	t.Cleanup(func() { _, _ = os.Chmod(from+"/locked", 0o755), os.Chmod(to+"/locked", 0o755) })
	want := describe(t, from)
	must(t, syscall.Mkfifo(from+"/pipe", 0o600))

	var archive bytes.Buffer
	must(t, Pack(&archive, from))
	// The second time is onto a folder that is full, and in part read-only.
	for range 2 {
		must(t, Unpack(iotest.HalfReader(bytes.NewReader(archive.Bytes())), to))
		if got := describe(t, to); !maps.Equal(got, want) {
			t.Errorf("got  %.60q\nwant %.60q", got, want)
		}
	}
}

// besideAFolder returns a folder to unpack into, and a check that nothing beside it has changed.
func besideAFolder(t testing.TB) (into string, wantUntouched func()) {
	top := t.TempDir()
	into = filepath.Join(top, "into")
	must(t, errors.Join(WriteFile(top+"/outside/file", 0o600, strings.NewReader("kept")), os.Mkdir(into, 0o755), os.Symlink("../outside", into+"/old")))
	before := describe(t, top+"/outside")
	return into, func() {
		t.Helper()
		var folder, file syscall.Stat_t
		must(t, errors.Join(syscall.Stat(top+"/outside", &folder), syscall.Stat(top+"/outside/file", &file)))
		beside, _ := os.ReadDir(top)
		if after := describe(t, top+"/outside"); !maps.Equal(after, before) || len(beside) != 2 || file.Nlink != 1 || folder.Mode&0o002 != 0 {
			t.Errorf("the surroundings changed: %v, %q, %d links, mode %o", beside, after, file.Nlink, folder.Mode)
		}
	}
}

func strayArchives(outside string) map[string][]tar.Header {
	return map[string][]tar.Header{
		"a parent":                   {fileEntry("../outside/file")},
		"a parent further in":        {fileEntry("a/../../new")},
		"an absolute name":           {fileEntry(outside + "/file")},
		"through a new link":         {linkEntry(tar.TypeSymlink, "out", "../outside"), fileEntry("out/file")},
		"through an absolute link":   {linkEntry(tar.TypeSymlink, "out", outside), fileEntry("out/sub/new")},
		"through a chain of links":   {linkEntry(tar.TypeSymlink, "a", "."), linkEntry(tar.TypeSymlink, "a/b", ".."), fileEntry("b/new")},
		"through a link found there": {fileEntry("old/file")},
		"a folder over a link":       {folderEntry("old/")},
		"a hard link out":            {linkEntry(tar.TypeLink, "hard", "../outside/file")},
		"a hard link through a link": {linkEntry(tar.TypeLink, "hard", "old/file")},
		"a file as the top":          {fileEntry(".")},
		"a device":                   {{Typeflag: tar.TypeChar, Name: "null", Devmajor: 1, Devminor: 3}},
		"a pipe":                     {{Typeflag: tar.TypeFifo, Name: "pipe"}},
		"too deep":                   {fileEntry(strings.Repeat("d/", maxDepth) + "file")},
	}
}

func TestStrayArchivesAreRefused(t *testing.T) {
	for name := range strayArchives("") {
		t.Run(name, func(t *testing.T) {
			into, wantUntouched := besideAFolder(t)
			archive := archiveOf(t, strayArchives(filepath.Join(into, "../outside"))[name]...)
			if err := Unpack(bytes.NewReader(archive), into); err == nil {
				t.Error("it was unpacked")
			}
			wantUntouched()
		})
	}
}

func TestAFileReplacesALinkAndNotItsTarget(t *testing.T) {
	into, wantUntouched := besideAFolder(t)
	setID := fileEntry("link")
	setID.Mode = 0o6755
	must(t, Unpack(bytes.NewReader(archiveOf(t,
		folderEntry("./"), linkEntry(tar.TypeSymlink, "link", "../outside/file"), setID,
		linkEntry(tar.TypeLink, "twin", "link"), linkEntry(tar.TypeLink, "twin", "link"),
	)), into))
	wantUntouched()
	got := describe(t, into)
	if len(got) != 3 || !strings.HasPrefix(got["link"], "-rwxr-xr-x ") || got["twin"] != got["link"] {
		t.Errorf("the folder holds %q", got)
	}
	if info, err := os.Stat(into); err != nil || info.Mode().Perm() == 0o777 {
		t.Errorf("the archive set the mode of the destination: %v", err)
	}
}

func TestACutArchiveIsNeverWhole(t *testing.T) {
	archive := archiveOf(t, folderEntry("a/"), fileEntry("a/file"), linkEntry(tar.TypeSymlink, "link", "a"))
	for length := 0; length < len(archive); length += 128 {
		for _, cut := range []int{length, length + 1} {
			into := t.TempDir()
			if err := Unpack(bytes.NewReader(archive[:cut]), into); !errors.Is(err, ErrBadArchive) {
				t.Errorf("cut at %d: %v", cut, err)
			}
			for name, what := range describe(t, into) {
				if strings.Contains(name, ".berth-") || (name == "a/file" && !strings.HasSuffix(what, `"xxx"`)) {
					t.Errorf("cut at %d, it left %s: %s", cut, name, what)
				}
			}
		}
	}
	if err := Unpack(strings.NewReader(strings.Repeat("no archive", 200)), t.TempDir()); !errors.Is(err, ErrBadArchive) {
		t.Errorf("text: %v", err)
	}
}

func TestBothSidesAgreeOnTheDeepestFolder(t *testing.T) {
	from := t.TempDir()
	deepest := filepath.Join(from, strings.Repeat("d/", maxDepth))
	must(t, os.MkdirAll(deepest, 0o755))
	var archive bytes.Buffer
	must(t, Pack(&archive, from))
	must(t, Unpack(&archive, t.TempDir()))

	must(t, os.Mkdir(deepest+"/d", 0o755))
	archive.Reset()
	if err := Pack(&archive, from); err == nil {
		t.Error("a folder that nests too deeply was packed")
	}
	if err := Unpack(&archive, t.TempDir()); !errors.Is(err, ErrBadArchive) {
		t.Errorf("what a failed Pack wrote: %v", err)
	}
}

func TestTheFoldersOfAnArchiveAreBounded(t *testing.T) {
	root, err := os.OpenRoot(t.TempDir())
	must(t, err)
	defer root.Close()
	for _, almostFull := range []*unpacker{{root: root, folders: make([]folder, maxFolders-1, maxFolders+1)}, {root: root, folderNameBytes: maxFolderNameBytes - 1}} {
		must(t, almostFull.folder(folder{name: "a"}))
		if err := almostFull.folder(folder{name: "b"}); !errors.Is(err, ErrBadArchive) {
			t.Errorf("one folder too many: %v", err)
		}
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestPackingAFolderThatChanges(t *testing.T) {
	packWhile := func(change func(dir string) error) error {
		dir := t.TempDir()
		must(t, errors.Join(os.WriteFile(dir+"/a", make([]byte, 4*bufferSize), 0o644), os.WriteFile(dir+"/b", nil, 0o644)))
		return Pack(writerFunc(func(p []byte) (int, error) { return len(p), change(dir) }), dir)
	}
	if err := packWhile(func(dir string) error { return os.RemoveAll(dir + "/b") }); err != nil {
		t.Errorf("a file was deleted: %v", err)
	}
	if err := packWhile(func(dir string) error { return os.Truncate(dir+"/a", 8*bufferSize) }); err != nil {
		t.Errorf("a file grew: %v", err)
	}
	if err := packWhile(func(dir string) error { return os.Truncate(dir+"/a", 0) }); err == nil {
		t.Error("a file that shrank was packed")
	}
	if err := packWhile(func(string) error { return fs.ErrNotExist }); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the writer failed: %v", err)
	}
}

func TestAFailedWriteLeavesTheOldFile(t *testing.T) {
	dir := t.TempDir()
	must(t, WriteFile(dir+"/file", 0o644, strings.NewReader("old")))
	before, broken := describe(t, dir), errors.New("the source broke")
	if err := WriteFile(dir+"/file", 0o600, io.MultiReader(strings.NewReader("new"), iotest.ErrReader(broken))); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
	for _, path := range []string{dir, dir + "/new/"} {
		if err := WriteFile(path, 0o644, strings.NewReader("new")); !errors.Is(err, ErrNotAFile) {
			t.Errorf("%s: %v", path, err)
		}
	}
	if after := describe(t, dir); !maps.Equal(after, before) {
		t.Errorf("the folder holds %q", after)
	}
}
