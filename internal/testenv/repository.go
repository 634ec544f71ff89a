package testenv

import (
	"os"
	"path/filepath"
	"testing"
)

// startedIn is the folder of the package under test, read before any test can leave it.
var startedIn, _ = os.Getwd()

// InRepository makes absolute a path that is given from the top of the repository.
func InRepository(t testing.TB, path string) string {
	t.Helper()
	for dir := startedIn; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, path)
		}
	}
	t.Fatalf("no go.mod is above %q: run the tests with `go test`", startedIn)
	return ""
}
