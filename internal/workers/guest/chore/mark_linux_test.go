package chore

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berthworks/berth/internal/want"
)

func filesWith(t *testing.T, names ...string) string {
	files := t.TempDir()
	want.NoError(t, os.MkdirAll(filepath.Join(files, Workspace, "in"), 0o755))
	for _, name := range names {
		want.NoError(t, os.WriteFile(filepath.Join(files, Workspace, name), []byte("1"), 0o644))
	}
	return files
}

func markOf(t *testing.T, files, earlier string) string {
	mark := t.TempDir()
	want.NoError(t, markFiles(t.Context(), files, mark, earlier))
	return mark
}

func TestAMarkCopiesOnlyWhatHasChangedAndSharesNothingWithTheBox(t *testing.T) {
	files := filesWith(t, "in/stays", "in/changes")
	first := markOf(t, files, "")
	want.NoError(t, os.WriteFile(filepath.Join(files, Workspace, "in/changes"), []byte("2"), 0o644))
	second := markOf(t, files, first)
	shared := func(a, b, name string) bool {
		one, err := os.Stat(filepath.Join(a, Workspace, name))
		want.NoError(t, err)
		other, err := os.Stat(filepath.Join(b, Workspace, name))
		want.NoError(t, err)
		return os.SameFile(one, other)
	}
	want.Equal(t, []bool{shared(first, second, "in/stays"), shared(first, second, "in/changes"), shared(files, second, "in/stays")}, []bool{true, false, false})
}

func TestAWriteThroughAMappingIsAChange(t *testing.T) {
	files := filesWith(t, "database")
	var system unix.Statfs_t
	want.NoError(t, unix.Statfs(files, &system))
	if system.Type == unix.TMPFS_MAGIC || system.Type == unix.OVERLAYFS_SUPER_MAGIC {
		t.Skip("this file system writes no pages back")
	}
	file, err := os.OpenFile(filepath.Join(files, Workspace, "database"), os.O_RDWR, 0)
	want.NoError(t, err)
	defer file.Close()
	page, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	want.NoError(t, err)
	defer func() { want.NoError(t, unix.Munmap(page)) }()
	page[0] = '2'
	mark := markOf(t, files, "")
	page[0] = '3'
	changed, err := differ(t.Context(), files, mark)
	want.NoError(t, err)
	want.Equal(t, changed, true)
}

func TestTheNamesOfOneFileStayTogetherWhenAFolderMoves(t *testing.T) {
	for _, moved := range []string{"in", "out"} { // so that a walk meets the moved name both first and last
		files := filesWith(t, "in/file")
		at := func(folder, name string) string { return filepath.Join(folder, Workspace, name) }
		want.NoError(t, errors.Join(os.MkdirAll(at(files, "out/a"), 0o755), os.Mkdir(at(files, "in/a"), 0o755),
			os.Rename(at(files, "in/file"), at(files, "in/a/file")), os.Link(at(files, "in/a/file"), at(files, "out/a/file"))))
		first := markOf(t, files, "")
		want.NoError(t, os.Rename(at(files, moved+"/a"), at(files, moved+"/b")))
		second := markOf(t, files, first)
		names, err := filepath.Glob(at(second, "*/*/file"))
		want.NoError(t, err)
		one, oneErr := os.Stat(names[0])
		other, otherErr := os.Stat(names[1])
		changed, err := differ(t.Context(), files, second)
		want.NoError(t, errors.Join(oneErr, otherErr, err))
		want.Equal(t, []bool{os.SameFile(one, other), changed}, []bool{true, false})
	}
}
