package changes

import (
	"archive/tar"
	"strings"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testimage"
	"github.com/berthworks/berth/internal/want"
)

func TestPathsAreLimitedOnBothSides(t *testing.T) {
	for limit, pathOf := range map[int]func(n int) string{
		4096: func(n int) string { return strings.Repeat("a", n) },
		200:  func(n int) string { return strings.Repeat("a/", n-1) + "a" },
	} {
		_, _, err := readWorkspace(t, testimage.Pack([]testimage.Entry{testimage.File(pathOf(limit), "")}))
		want.NoError(t, err)
		_, _, err = readWorkspace(t, testimage.Pack([]testimage.Entry{testimage.File(pathOf(limit+1), "")}))
		want.Code(t, err, protocol.CodeOf(tooMuch("")))
	}
}

func TestSizesAreLimitedOnBothSides(t *testing.T) {
	w, _, err := readWorkspace(t, testimage.Pack([]testimage.Entry{testimage.File("a", "")}))
	want.NoError(t, err)
	want.NoError(t, w.spool.file.Truncate(64<<20))
	last := &tar.Header{Name: "a", Size: 1}
	for name, c := range map[string]struct {
		limit int64
		try   func(n int64) error
	}{
		"entries": {2_000_000, func(n int64) error { return (&extent{entries: n - 1}).add(last) }},
		"names":   {256 << 20, func(n int64) error { return (&extent{names: n - 1}).add(last) }},
		"bytes":   {64 << 30, func(n int64) error { return (&extent{bytes: n - 1}).add(last) }},
		"a changed file": {1 << 30, func(n int64) error {
			return (&Work{start: &snapshot{files: map[string]file{"a": {mode: modeFile, size: n}}}, now: &snapshot{}}).compare()
		}},
		"refs and settings": {64 << 20, func(n int64) error {
			_, err := w.parseRefs(&snapshot{git: map[string]file{"HEAD": {mode: modeFile, size: 1}, "info/exclude": {mode: modeFile, size: n - 1}}})
			return err
		}},
	} {
		t.Run(name, func(t *testing.T) {
			want.NoError(t, c.try(c.limit))
			want.Code(t, c.try(c.limit+1), protocol.CodeLimitReached)
		})
	}
}
