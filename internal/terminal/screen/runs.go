package screen

import (
	"fmt"
	"slices"
	"strconv"
)

const (
	// The most that is kept between two calls of TakeScrolled.
	maxScrolledLines = 1000
	maxScrolledCells = 128_000
	// maxScrolledRuns is the most that it gives, since a browser takes long over each.
	maxScrolledRuns = 5000
	// firstIrregular is where the Latin letters end, which every fixed-width font has at its own width.
	firstIrregular = 0x180
)

// Run is text in one style, for a viewer that is no terminal.
type Run struct {
	Text string `json:"text"`
	// Cells is set for one character that a font may draw at any width, and is the width that it must get.
	Cells int `json:"cells,omitzero"`
	// Fore and Back are empty for the default, a number in the palette of 256, or #rrggbb.
	Fore string `json:"fore,omitzero"`
	Back string `json:"back,omitzero"`
	// Effects has the bit of each code from 1, bold, to 9, crossed out.
	Effects uint16 `json:"effects,omitzero"`
}

// State is what such a viewer needs beside the rows.
type State struct {
	Cols int `json:"cols"`
	Rows int `json:"rows"`
	X    int `json:"x"`
	Y    int `json:"y"`
	// Cursor is block, underline, bar or hidden.
	Cursor            string `json:"cursor"`
	Alternate         bool   `json:"alternate"`
	ApplicationArrows bool   `json:"applicationArrows"`
	BracketedPaste    bool   `json:"bracketedPaste"`
}

// past holds the lines that have left the top of the main screen.
type past struct {
	lines []line
	// broken says that they do not follow those that were taken before.
	broken bool
}

// State returns how the screen stands.
func (s *Screen) State() State {
	cursor := "block"
	switch shape := s.modes.cursorShape; {
	case !s.modes.isOn(modeCursor):
		cursor = "hidden"
	case shape == 3 || shape == 4:
		cursor = "underline"
	case shape == 5 || shape == 6:
		cursor = "bar"
	}
	return State{
		Cols: s.cols, Rows: s.rows, X: s.x, Y: s.y, Cursor: cursor,
		Alternate: s.modes.alternate, ApplicationArrows: s.modes.isOn(modeArrows), BracketedPaste: s.modes.isOn(modePaste),
	}
}

// Row returns what is written on a row, without the blanks at its end.
func (s *Screen) Row(y int) []Run { return s.lines[y].runs(s.cols) }

// KeepScrolled has the screen keep lines for TakeScrolled.
func (s *Screen) KeepScrolled() { s.past = &past{} }

// TakeScrolled returns the latest of the lines that have left the top since the last call. Broken says that some between
// were dropped, or that the program has erased the scrollback.
func (s *Screen) TakeScrolled() (lines [][]Run, broken bool) {
	room := maxScrolledRuns
	for _, l := range slices.Backward(s.past.lines) {
		runs := l.runs(s.cols)
		if room -= len(runs); room < 0 {
			break
		}
		lines = append(lines, runs)
	}
	slices.Reverse(lines)
	broken, *s.past = s.past.broken || room < 0, past{}
	return lines, broken
}

// retire moves a row to the past. In a flood it gets the memory of the oldest there.
func (s *Screen) retire(y int) {
	p := s.past
	if p == nil || s.modes.alternate {
		return
	}
	var spare line
	for len(p.lines) >= min(maxScrolledLines, maxScrolledCells/s.cols) {
		spare, p.lines, p.broken = p.lines[0], p.lines[1:], true
	}
	p.lines, s.lines[y] = append(p.lines, s.lines[y]), spare[:0]
}

func (l line) runs(cols int) (runs []Run) {
	l = l[:min(len(l), cols)]
	for len(l) > 0 && l[len(l)-1].isEmpty() {
		l = l[:len(l)-1]
	}
	var text []byte
	for len(l) > 0 {
		first, taken := l[0], 1
		run := Run{Fore: first.pen.fore.name(), Back: first.pen.back.name(), Effects: first.pen.effects}
		switch text = first.appendTo(text[:0]); {
		case first.isRegular():
			for ; taken < len(l) && l[taken].isRegular() && l[taken].pen == first.pen; taken++ {
				text = l[taken].appendTo(text)
			}
		case len(l) > 1 && l[1].character == covered:
			run.Cells, taken = 2, 2
		default:
			run.Cells = 1
		}
		run.Text = string(text)
		runs, l = append(runs, run), l[taken:]
	}
	return runs
}

func (c cell) isEmpty() bool {
	return (c.character == 0 || c.character == ' ') && c.accent == 0 && c.pen.back == 0 && c.pen.effects == 0
}

func (c cell) isRegular() bool {
	const softHyphen = 0xad
	return c.character < firstIrregular && c.character != softHyphen && c.accent == 0
}

func (c colour) name() string {
	const bright = 90 - 30
	switch number := int(byte(c)); {
	case c == 0:
		return ""
	case c&direct != 0:
		return fmt.Sprintf("#%06x", uint32(c&^direct))
	case c&named != 0 && number >= bright:
		return strconv.Itoa(number - bright + 8)
	default:
		return strconv.Itoa(number)
	}
}
