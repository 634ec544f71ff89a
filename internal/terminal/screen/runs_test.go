package screen

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/berthworks/berth/internal/want"
)

func TestARowIsGivenAsRunsOfOneStyle(t *testing.T) {
	for output, runs := range map[string][]Run{
		"a b   ":                         {{Text: "a b"}},
		"\x1b[3Cé":                       {{Text: "   é"}},
		"a\x1b[1;31mb\x1b[0;102m \x1b[m": {{Text: "a"}, {Text: "b", Fore: "1", Effects: 1 << 1}, {Text: " ", Back: "10"}},
		"\x1b[38;5;200;48;2;0;1;255mx":   {{Text: "x", Fore: "200", Back: "#0001ff"}},
		"a日─b":                           {{Text: "a"}, {Text: "日", Cells: 2}, {Text: "─", Cells: 1}, {Text: "b"}},
		"ab\u202ecd":                     {{Text: "a"}, {Text: "b\u202e", Cells: 1}, {Text: "cd"}},
	} {
		want.Equal(t, fed(10, 2, output).Row(0), runs)
	}
}

func TestTheStateHasTheCursorAndTheModesOfKeys(t *testing.T) {
	want.Equal(t, fed(10, 2, "\r\nab").State(), State{Cols: 10, Rows: 2, X: 2, Y: 1, Cursor: "block"})
	want.Equal(t, fed(10, 2, "\x1b[?1;1049;2004h\x1b[6 q").State(), State{Cols: 10, Rows: 2, Cursor: "bar", Alternate: true, ApplicationArrows: true, BracketedPaste: true})
	want.Equal(t, fed(10, 2, "\x1b[?25l").State().Cursor, "hidden")
}

func TestLinesThatLeaveTheMainScreenAreKeptWithinABound(t *testing.T) {
	s := New(10, 2)
	s.KeepScrolled()
	took := func(wasBroken bool, texts ...string) {
		t.Helper()
		lines, broken := s.TakeScrolled()
		var got []string
		for _, runs := range lines {
			got = append(got, runs[0].Text)
		}
		want.Equal(t, got, texts)
		want.Equal(t, broken, wasBroken)
	}
	s.Feed([]byte("a\r\nb\r\nc\r\nd\x1b[?1049hx\r\ny\r\nz\x1b[?1049l"))
	took(false, "a", "b")
	s.Resize(10, 1)
	took(false, "c")
	s.Feed([]byte("\r\n\x1b[3J\x1bc"))
	took(true)

	var numbers []string
	for n := range 3 * maxScrolledLines {
		numbers = append(numbers, fmt.Sprint(n))
		s.Feed(fmt.Appendln(nil, n, "\r"))
	}
	took(true, numbers[2*maxScrolledLines:]...)

	s.Feed(bytes.Repeat([]byte("──────────\r\n"), maxScrolledLines))
	took(true, slices.Repeat([]string{"─"}, maxScrolledRuns/10)...)
}
