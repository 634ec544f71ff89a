package envfile

import (
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
)

// FuzzClean wants the text that is kept and approved to mean what the given one does, with any line ends.
func FuzzClean(f *testing.F) {
	for _, seed := range []string{
		"\n# tools\nRUN a \\\n  && b\nENV A=\"x $B\" C='${D}' E=${F:-g}\n\n", "env A b c\nWORKDIR /a\\ b", `RUN ["a", "\u0000"]`, "RUN <<EOF", "ENV A=${B#c}", "RUN a\u200b", " \\\n\nRUN a",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		testfuzz.Frugal(t, len(text))
		kept, err := Clean(text)
		if testfuzz.Refused(t, err) {
			return
		}
		meaning := func(text string) []Instruction {
			all, err := Parse(text)
			want.NoError(t, err)
			for i := range all {
				all[i].Line = 0
			}
			return all
		}
		want.Equal(t, meaning(kept), meaning(strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")))
		if len(kept) <= MaxBytes {
			again, err := Clean("\ufeff" + strings.ReplaceAll(kept, "\n", "\r\n"))
			want.Equal(t, []any{again, err}, []any{kept, nil})
		}
	})
}
