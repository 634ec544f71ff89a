package filesync

import (
	"path"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/berthworks/berth/internal/want"
)

// FuzzPatterns wants the patterns that path.Match also knows to match as they do there.
func FuzzPatterns(f *testing.F) {
	for _, seed := range []string{"*.go", "a?[b-d]*[^e]", `\*a`, "!/a/**/b/", "[[:digit:]]", "[a", `a\ `, "*a*a*a*b", "?é"} {
		f.Add(seed, "aéc.go")
	}
	f.Fuzz(func(t *testing.T, line, name string) {
		p, err := parsePattern(line)
		if err != nil || name == "" {
			return
		}
		_, matched := patterns{p}.judge(name, true)
		// Git gives these a meaning of their own, and neither promises anything for a wildcard in a character's middle.
		if strings.ContainsAny(line, "/!: ") || strings.Contains(name, "/") || !utf8.ValidString(line+" "+name) ||
			strings.Contains(line, "*") && len(name) != utf8.RuneCountInString(name) {
			return
		}
		if wanted, err := path.Match(line, name); err == nil {
			want.Equal(t, matched, wanted)
		}
	})
}
