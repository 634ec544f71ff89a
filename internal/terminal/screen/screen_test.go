package screen

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/want"
)

func fed(cols, rows int, output string) *Screen {
	s := New(cols, rows)
	s.Feed([]byte(output))
	return s
}

// text returns the rows with a bar between them.
func (s *Screen) text() string {
	var rows []string
	for _, l := range s.lines {
		var row []byte
		for _, c := range l[:min(len(l), s.cols)] {
			if c.character != covered {
				row = c.appendTo(row)
			}
		}
		rows = append(rows, strings.TrimRight(string(row), " "))
	}
	return strings.Join(rows, "|")
}

// pictures are drawn on 6 columns and 3 rows.
var pictures = map[string]string{
	"one\r\ntwo\r\nthree\r\nfour":                     "two|three|four",
	"abcdefgh":                                        "abcdef|gh|",
	"abcdef\r\nx":                                     "abcdef|x|",
	"\x1b[?7labcdefgh":                                "abcdeh||",
	"abcde日本":                                         "abcde|日本|",
	"日本\x1b[2Gx":                                      " x本||",
	"e\u0301\bo\u0308k":                               "o\u0308k||",
	"a\tb":                                            "a    b||",
	"abcdef\x1b[1;3H\x1b[K":                           "ab||",
	"abcdef\x1b[1;3H\x1b[1K":                          "   def||",
	"abcdef\x1b[1;2H\x1b[2P":                          "adef||",
	"abcdef\x1b[1;2H\x1b[2@":                          "a  bcd||",
	"abcdef\x1b[1;2H\x1b[2X":                          "a  def||",
	"abc\r\x1b[4hx":                                   "xabc||",
	"a\r\nb\r\nc\x1b[2H\x1b[J":                        "a||",
	"a\r\nb\r\nc\x1b[2H\x1b[L":                        "a||b",
	"a\r\nb\r\nc\x1b[H\x1b[M":                         "b|c|",
	"a\r\nb\r\nc\x1b[H\x1bM":                          "|a|b",
	"a\r\nb\r\nc\x1b[1;2r\x1b[2H\nx":                  "b|x|c",
	"\x1b[2;3r\x1b[?6h\x1b[Hx":                        "|x|",
	"a\x1b7\x1b[3Hb\x1b8c":                            "ac||b",
	"\x1b(0lqk\x1b(Bq":                                "┌─┐q||",
	"x\x1b[3b":                                        "xxxx||",
	"a\x1b]0;title\ab\x1bPq\a\x1b\\c":                 "abc||",
	"main\x1b[?1049h\x1b[Halt":                        "alt||",
	"main\x1b[?1049h\x1b[2Halt\x1b[?1049l!":           "main!||",
	"gone\x1bcx":                                      "x||",
	"\x1b[1;38:2::1:2:3;48;5;200ma\x1b[22;94mb\x1b[m": "ab||",
}

func TestOutputDrawsWhatAnXtermShows(t *testing.T) {
	for output, picture := range pictures {
		if got := fed(6, 3, output).text(); got != picture {
			t.Errorf("%q drew %q, not %q", output, got, picture)
		}
	}
}

func TestAViewerWhoJoinsAtAnyByteEndsUpWithTheSameScreen(t *testing.T) {
	for output := range pictures {
		for cut := range len(output) + 1 {
			if strings.HasSuffix(output, "[3b") && cut > 0 {
				break // what is to be repeated is not drawn
			}
			early := fed(6, 3, output[:cut])
			late := fed(6, 3, string(early.Draw())+output[cut:]+"z")
			if early.Feed([]byte(output[cut:] + "z")); !bytes.Equal(late.Draw(), early.Draw()) {
				t.Errorf("%q, joined after %d bytes:\n%q\n%q", output, cut, late.Draw(), early.Draw())
			}
		}
	}
}

func TestColoursAndModesAreDrawnAndUndone(t *testing.T) {
	const output = "\x1b]2;work\a\x1b[?1049h\x1b[?25l\x1b[?1000;1002;1006;2004h\x1b=\x1b[>1u\x1b[5 q\x1b[1;38;2;1;2;3;44mx\x1b[K"
	drawn := string(fed(3, 1, output).Draw())
	for _, part := range []string{"]2;work\a", "[?1049h", "[?25l", "[?1002h", "[?1006h", "[?2004h", "=", "[>1u", "[5 q", "[0;1;38;2;1;2;3;44mx\x1b[0;44m  "} {
		want.Contains(t, drawn, "\x1b"+part)
	}
	var tracker Tracker
	_, _ = tracker.Write([]byte(drawn + "\x1b]0;unfinished"))
	after := fed(3, 1, drawn+"\x1b]0;unfinished"+string(tracker.Undo()))
	want.Equal(t, string(after.modes.appendSettings(nil, false)), "")
	want.Equal(t, len(after.modes.keyboards[1]) > 0 || after.modes.alternate || after.pen != pen{} || after.parser.state != inText, false)

	_, _ = tracker.Write([]byte("plain\r\n"))
	want.Equal(t, string(tracker.Undo()), "")
}

func TestResizingKeepsTheCursorsLine(t *testing.T) {
	s := fed(6, 3, "one\r\ntwo\r\nthree")
	s.Resize(3, 2)
	want.Equal(t, s.text(), "two|thr")
	s.Resize(1<<15, 1<<15)
	want.Equal(t, s.text(), "two|three"+strings.Repeat("|", MaxRows-2))
}

func TestQuestionsAreAnswered(t *testing.T) {
	want.Equal(t, string(New(80, 24).Feed([]byte("\x1b[3;7H\x1b[6n\x1b[c"))), "\x1b[3;7R\x1b[?62;22c")
}

// A panic here would end the guest, and with it the box.
func FuzzTheScreen(f *testing.F) {
	for output := range pictures {
		f.Add([]byte(output), []byte(output), uint8(6), uint8(3))
	}
	f.Fuzz(func(t *testing.T, first, second []byte, cols, rows uint8) {
		s := New(7, 4)
		s.Feed(first)
		s.Resize(int(cols%12), int(rows%6))
		s.Draw()
		s.Feed(second)
		s.Feed(s.Draw())
		s.Feed(s.Undo())
		for _, l := range slices.Concat(s.lines, s.hidden) {
			want.Equal(t, len(l) <= 12, true)
		}
		want.Equal(t, s.modes.alternate, false)
	})
}

func TestAnyRunOfSequencesCanBeDrawnAgain(t *testing.T) {
	pieces := strings.Fields("a xyz 日 \u0301 \x1b7 \x1b8 \x1bM \x1bE \x1b(0 \x1b(B \x1b[?1049h \x1b[?1049l \x1b[?7l \x1b[?7h \x1b[4h \x1b[4l \x1b[41m \x1b[m \x1b[2;3r \x1b[r \b")
	pieces = append(pieces, "\r", "\n", "\t")
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		s, output := New(5, 4), ""
		for range 30 {
			piece := pieces[random.IntN(len(pieces))]
			if random.IntN(3) == 0 {
				piece = fmt.Sprintf("\x1b[%d%c", random.IntN(7), "@ABCDEFGHIJKLMPSTXZbd"[random.IntN(21)])
			}
			if output += piece; random.IntN(20) == 0 {
				s.Resize(random.IntN(7), random.IntN(6))
			}
			s.Feed([]byte(piece))
		}
		late := fed(s.cols, s.rows, string(s.Draw()))
		if late.x != s.x || late.y != s.y || late.pen != s.pen || !strings.Contains(output, "日") && late.text() != s.text() {
			t.Fatalf("%q:\n%q\n%q", output, s.Draw(), late.Draw())
		}
	}
}

func BenchmarkScrolling(b *testing.B) {
	s, output := New(132, 40), bytes.Repeat([]byte("the quick brown fox jumps over the lazy dog 0123456789\r\n"), 1000)
	b.SetBytes(int64(len(output)))
	for b.Loop() {
		s.Feed(output)
	}
}
