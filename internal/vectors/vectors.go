// Package vectors runs the conformance cases in fixtures/vectors, or in the folder that BERTH_VECTORS names.
package vectors

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/berthworks/berth/internal/want"
)

// Run calls check in a subtest for each case of the file with that name and the ending ".json".
func Run[Input, Want any](t *testing.T, name string, check func(t *testing.T, input Input, wanted Want)) {
	t.Helper()
	stored, err := os.ReadFile(filepath.Join(folder(t), name+".json"))
	want.NoError(t, err)
	var file struct {
		Cases []struct {
			Name  string
			Input Input
			Want  Want
		}
	}
	want.NoError(t, json.Unmarshal(stored, &file))
	if len(file.Cases) == 0 {
		t.Fatalf("%s has no cases", name)
	}
	for _, c := range file.Cases {
		t.Run(c.Name, func(t *testing.T) { check(t, c.Input, c.Want) })
	}
}

func folder(t *testing.T) string {
	if dir := os.Getenv("BERTH_VECTORS"); dir != "" {
		return dir
	}
	dir, err := os.Getwd()
	want.NoError(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return filepath.Join(dir, "fixtures", "vectors")
}
