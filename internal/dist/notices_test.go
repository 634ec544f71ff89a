package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/berthworks/berth/internal/want"
)

func headingsOf(text []byte) (headings []string) {
	for _, found := range regexp.MustCompile(`(?m)^={80}\n(.*)\n={80}$`).FindAllSubmatch(text, -1) {
		headings = append(headings, string(found[1]))
	}
	return headings
}

func TestNoticesAreThoseOfTheLinkedFoldersAndEachLibraryNeedsOne(t *testing.T) {
	dir, tree := t.TempDir(), fstest.MapFS{}
	for _, name := range strings.Fields("LICENSE a/License.md a/NOTICE a/license.go a/x/COPYING a/x/y/y.go a/unused/LICENSE bare/bare.go") {
		tree[name] = &fstest.MapFile{Data: []byte("terms in " + name)}
	}
	want.NoError(t, os.CopyFS(dir, tree))
	a, bare := filepath.Join(dir, "a"), filepath.Join(dir, "bare")
	text, err := notices([]linkedPackage{{"a@v1", a, filepath.Join(a, "x", "y")}, {"a@v1", a, a}})
	want.NoError(t, err)
	want.Equal(t, headingsOf(text), []string{"a@v1: License.md", "a@v1: NOTICE", "a@v1: x/COPYING"})
	want.Contains(t, string(text), "=\n\nterms in a/x/COPYING\n")

	_, err = notices([]linkedPackage{{"bare@v1", bare, bare}})
	want.Contains(t, err.Error(), "bare@v1 has no licence file")
}

func TestEveryLibraryInTheProgramHasALicence(t *testing.T) {
	linked, err := linkedPackages(target{"linux", "amd64"}, "../../cmd/berth")
	want.NoError(t, err)
	var modules []linkedPackage
	for _, p := range linked {
		if strings.Contains(p.library, "@") { // a system's package of Go may keep its licence elsewhere
			modules = append(modules, p)
		}
	}
	want.Equal(t, len(modules) < len(linked), true)
	text, err := notices(modules)
	want.NoError(t, err)
	headings := strings.Join(headingsOf(text), "\n")
	want.Contains(t, headings, "github.com/nats-io/nats-server/v2@v")
	for _, unlinked := range []string{"berthworks", "porcupine", "sspl/"} { // our own, a test's, and an unused part's
		want.Equal(t, strings.Contains(headings, unlinked), false)
	}
}
