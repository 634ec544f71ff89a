package scrub

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/berthworks/berth/internal/want"
)

// FuzzText wants nothing left that a terminal would act on.
func FuzzText(f *testing.F) {
	for _, seed := range []string{"a\x1b[2Jb\r\n\tc\r", "\u202e\x9b\u009b'", "😀é"} {
		f.Add(seed, uint8(1))
	}
	f.Fuzz(func(t *testing.T, text string, limit uint8) {
		hidden := func(c rune) bool { return !unicode.IsGraphic(c) }
		line, lines := Line(text), strings.NewReplacer("\n", "", "\t", "").Replace(Text(text))
		want.Equal(t, utf8.ValidString(line+lines) && !strings.ContainsFunc(line+lines, hidden), true)
		want.Equal(t, Line(line), line)
		want.Equal(t, utf8.ValidString(Shorten(line, int(limit))), true)
	})
}
