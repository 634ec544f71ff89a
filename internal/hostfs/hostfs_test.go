package hostfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func plant(t *testing.T, parts ...string) string {
	t.Helper()
	path := filepath.Join(parts...)
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte("keep"), 0o600))
	return path
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func TestRemoveAllDeletesLockedAndDeepFolders(t *testing.T) {
	root := t.TempDir()
	target := filepath.Join(root, "box")
	sibling := plant(t, root, "box2", "file")
	plant(t, target, strings.Repeat("d/", 5*maxDepth), "file")
	must(t, os.Chmod(filepath.Dir(plant(t, target, "locked", "file")), 0))

	must(t, RemoveAll(root, target))
	if exists(target) || !exists(sibling) {
		t.Errorf("target exists: %v, sibling exists: %v", exists(target), exists(sibling))
	}
	must(t, RemoveAll(root, target))
	must(t, RemoveAll(root, filepath.Join(target, "never", "was")))
}

func TestRemoveAllLeavesWhatLinksPointTo(t *testing.T) {
	root, outside := t.TempDir(), t.TempDir()
	kept := plant(t, outside, "file")
	plant(t, root, "box", "file")
	must(t, os.Symlink(outside, filepath.Join(root, "box", "link")))
	must(t, os.Symlink(outside, filepath.Join(root, "link")))

	if err := RemoveAll(root, filepath.Join(root, "link", "file")); !errors.Is(err, ErrRefused) {
		t.Errorf("deleting through a link: %v", err)
	}
	must(t, RemoveAll(root, filepath.Join(root, "link")))
	must(t, RemoveAll(root, filepath.Join(root, "box")))
	if left, _ := os.ReadDir(root); len(left) > 0 || !exists(kept) {
		t.Errorf("left in the root: %v, the file outside exists: %v", left, exists(kept))
	}
}

func TestRemoveAllRefuses(t *testing.T) {
	top := t.TempDir()
	root := filepath.Join(top, "root")
	home := filepath.Join(root, "people", "ana")
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	kept := []string{plant(t, home, "Documents", "file"), plant(t, top, "root2", "file")}

	for _, target := range []string{
		"", "relative", root, top, root + "2", root + "/../root2",
		home, filepath.Dir(home), filepath.Join(home, "Documents"), filepath.Join(home, ".local"),
	} {
		if err := RemoveAll(root, target); !errors.Is(err, ErrRefused) {
			t.Errorf("%q: got %v, want a refusal", target, err)
		}
	}
	for _, path := range kept {
		if !exists(path) {
			t.Errorf("%s was deleted", path)
		}
	}
}

// The host's own folders are only ever judged here, never handed to RemoveAll.
func TestProtectedFolders(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("these are Unix paths")
	}
	for path, want := range map[string]bool{
		"/": true, "/usr": true, "/etc": true, "/var": true, "/home": true, "/root": true,
		"/home/bo": true, "/home/bo/Desktop": true, "/Users/bo/Library": true,
		"/var/lib/berth": false, "/home/bo/.local/share/berth": false, "/home/bo/Documents/project": false,
	} {
		if _, got := protectedWithin(path); got != want {
			t.Errorf("%s: protected is %v, want %v", path, got, want)
		}
	}
}

func TestWriteFileReplacesAndLeavesNothingElse(t *testing.T) {
	dir := t.TempDir()
	path := plant(t, dir, "file")
	must(t, WriteFile(path, []byte("new"), 0o640))
	if got, _ := os.ReadFile(path); string(got) != "new" {
		t.Errorf("content is %q", got)
	}
	if info, _ := os.Stat(path); runtime.GOOS != "windows" && info.Mode() != 0o640 {
		t.Errorf("mode is %v", info.Mode())
	}

	plant(t, dir, "folder", "file")
	if err := WriteFile(filepath.Join(dir, "folder"), nil, 0o600); err == nil {
		t.Error("a folder was replaced by a file")
	}
	if left, _ := os.ReadDir(dir); len(left) != 2 {
		t.Errorf("the folder holds %v", left)
	}
}
