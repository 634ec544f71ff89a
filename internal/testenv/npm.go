package testenv

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// NodeProject returns the absolute path of an npm project, given from the top of the repository, once Node.js and its
// modules are known to be there.
func NodeProject(t testing.TB, project string) string {
	t.Helper()
	if _, err := exec.LookPath("node"); err != nil {
		Missing(t, "Node.js", "install version 20 or later")
	}
	dir := InRepository(t, project)
	if _, err := os.Stat(filepath.Join(dir, "node_modules")); err != nil {
		Missing(t, "npm modules", "run `npm ci` in "+project)
	}
	// Go runs a test again when a file has changed that the test itself has looked at.
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "node_modules" && entry.IsDir() {
			return fs.SkipDir
		} else if err == nil {
			_, err = os.Stat(path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return dir
}
