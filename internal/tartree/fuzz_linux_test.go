package tartree

import (
	"bytes"
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/berthworks/berth/internal/testfuzz"
)

// FuzzUnpack wants nothing around the folder to change, and nothing in it to be set-id.
func FuzzUnpack(f *testing.F) {
	testfuzz.AddScripts(f)
	f.Fuzz(func(t *testing.T, script string) {
		site := testfuzz.NewSite(t)
		if Unpack(bytes.NewReader(site.Archive(t, script)), site.Dir) != nil {
			return
		}
		must(t, filepath.Walk(site.Dir, func(name string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode()&^(fs.ModePerm|fs.ModeDir|fs.ModeSymlink) != 0 {
				t.Errorf("%s has the mode %v", name, info.Mode())
			}
			return nil
		}))
	})
}

// FuzzFill wants nothing around the folder to change.
func FuzzFill(f *testing.F) {
	testfuzz.AddScripts(f)
	f.Fuzz(func(t *testing.T, script string) {
		site := testfuzz.NewSite(t)
		_ = fillFrom(t, site.Archive(t, script), site.Dir)
	})
}
