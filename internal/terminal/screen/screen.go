// Package screen follows a program's output as an xterm would, so that the picture can be drawn again for a late viewer.
//
// It is berth's own because it lies in every guest and every call of the command line: it has nothing to set up when the
// program starts, a line takes memory only for what is written on it, and scrolling moves no text.
package screen

import (
	"slices"
	"unicode"

	"golang.org/x/text/width"
)

// The largest screen, which bounds its memory.
const (
	MaxCols = 1000
	MaxRows = 300
)

const (
	tabWidth = 8
	// covered stands in the second cell of a wide character.
	covered rune = -1
	// lineDrawing is what the characters from ` to ~ stand for in DEC's graphics set.
	lineDrawing = "◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·"
)

// cell is blank when its character is 0.
type cell struct {
	character, accent rune
	pen               pen
}

// line ends where the rest is blank. After the screen has narrowed it may be longer than that is wide.
type line []cell

// cursor is what ESC 7 saves.
type cursor struct {
	x, y int
	// wraps says that the last column has been written, so the next character starts a line.
	wraps    bool
	pen      pen
	graphics [2]bool // whether each of the two character sets draws lines
	shifted  int     // which is in use
}

// Screen is one terminal's state. It is for one goroutine at a time.
type Screen struct {
	parser parser
	modes  modes
	cursor
	cols, rows  int
	top, bottom int // the rows that scroll, both included
	// lines is on show, and hidden is the other of the main screen and the alternate one.
	lines, hidden      []line
	saved, hiddenSaved cursor
	last               rune
	title              []byte
	answers            []byte
	past               *past // nil unless KeepScrolled was called
}

// New returns a blank screen.
func New(cols, rows int) *Screen {
	s := &Screen{}
	s.Resize(cols, rows)
	return s
}

// Feed follows some output, and returns what a terminal would answer to the questions in it.
func (s *Screen) Feed(output []byte) (answers []byte) {
	s.parser.feed(s, output)
	answers, s.answers = s.answers, nil
	return answers
}

// Resize keeps the cursor's line in sight, and wraps nothing anew.
func (s *Screen) Resize(cols, rows int) {
	s.cols, s.rows = min(max(cols, 1), MaxCols), min(max(rows, 1), MaxRows)
	s.top, s.bottom = 0, s.rows-1
	for y := range s.y - (s.rows - 1) {
		s.retire(y)
	}
	s.lines, s.hidden = s.fit(s.lines, &s.cursor), s.fit(s.hidden, &s.hiddenSaved)
}

func (s *Screen) fit(lines []line, at *cursor) []line {
	lost := max(at.y-(s.rows-1), 0)
	fitted := make([]line, s.rows)
	copy(fitted, lines[min(lost, len(lines)):])
	if at.wraps && at.x < s.cols-1 {
		at.x, at.wraps = at.x+1, false
	}
	at.x, at.y = min(at.x, s.cols-1), at.y-lost
	return fitted
}

// cells returns some of the cursor's line, to be overwritten. A wide character that this would halve is blanked.
func (s *Screen) cells(from, to int) []cell {
	l := s.lines[s.y]
	if had := len(l); had < to {
		l = slices.Grow(l, to-had)[:to]
		clear(l[had:])
		s.lines[s.y] = l
	}
	if from > 0 && l[from].character == covered {
		l[from-1].character = 0
	}
	if to < len(l) && l[to].character == covered {
		l[to].character = 0
	}
	return l[from:to]
}

// place makes room for so many columns at the cursor, and moves that past them.
func (s *Screen) place(columns int) []cell {
	if s.modes.insert {
		s.insertBlanks(columns)
	}
	cells := s.cells(s.x, s.x+columns)
	if s.x += columns; s.x == s.cols {
		s.x, s.wraps = s.cols-1, true
	}
	return cells
}

// wrapFor starts a new line if this one has no room for a character.
func (s *Screen) wrapFor(columns int) {
	if !s.wraps && s.x+columns <= s.cols {
		return
	}
	if s.wraps, s.x = false, s.cols-columns; s.modes.isOn(modeWrap) {
		s.x = 0
		s.lineFeed()
	}
}

func (s *Screen) ascii(text []byte) {
	if s.graphics[s.shifted] {
		for _, b := range text {
			s.character(rune(b))
		}
		return
	}
	s.last = rune(text[len(text)-1])
	for len(text) > 0 {
		s.wrapFor(1)
		cells := s.place(min(len(text), s.cols-s.x))
		for i := range cells {
			cells[i] = cell{character: rune(text[i]), pen: s.pen}
		}
		text = text[len(cells):]
	}
}

func (s *Screen) character(r rune) {
	if s.graphics[s.shifted] && r >= '`' && r <= '~' {
		r = []rune(lineDrawing)[r-'`']
	}
	switch columns := columnsOf(r); {
	case unicode.IsControl(r), columns > s.cols:
	case columns == 0:
		s.addAccent(r)
	default:
		s.wrapFor(columns)
		cells := s.place(columns)
		if cells[0], s.last = (cell{character: r, pen: s.pen}), r; columns == 2 {
			cells[1] = cell{character: covered, pen: s.pen}
		}
	}
}

func columnsOf(r rune) int {
	if r < 0x300 {
		return 1
	}
	if unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf) {
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

// addAccent keeps the first of the marks that combine with the character before the cursor.
func (s *Screen) addAccent(r rune) {
	l, x := s.lines[s.y], s.x
	if !s.wraps {
		x--
	}
	if x > 0 && x < len(l) && l[x].character == covered {
		x--
	}
	if x >= 0 && x < len(l) && l[x].accent == 0 {
		l[x].accent = r
	}
}

func (s *Screen) lineFeed() {
	if s.wraps = false; s.y == s.bottom {
		if s.top == 0 {
			s.retire(0)
		}
		s.scroll(s.top, 1)
	} else if s.y < s.rows-1 {
		s.y++
	}
}

// scroll moves the rows from top to the bottom margin up by n, or down if that is negative.
func (s *Screen) scroll(top, n int) {
	region := s.lines[top : s.bottom+1]
	for range min(max(n, -n), len(region)) {
		if last := len(region) - 1; n > 0 {
			spare := region[0]
			copy(region, region[1:])
			region[last] = s.blanked(spare)
		} else {
			spare := region[last]
			copy(region[1:], region)
			region[0] = s.blanked(spare)
		}
	}
}

// blank is what erasing leaves: the present background.
func (s *Screen) blank() cell { return cell{pen: pen{back: s.pen.back}} }

func (s *Screen) blanked(l line) line {
	if l = l[:0]; s.pen.back != 0 {
		for range s.cols {
			l = append(l, s.blank())
		}
	}
	return l
}

// erase blanks some of the cursor's line.
func (s *Screen) erase(from, to int) {
	if to = min(to, s.cols); s.pen.back == 0 && from >= len(s.lines[s.y]) {
		return
	}
	cells := s.cells(from, to)
	for i := range cells {
		cells[i] = s.blank()
	}
	if to == s.cols && s.pen.back == 0 {
		s.lines[s.y] = s.lines[s.y][:from]
	} else if to == s.cols {
		s.lines[s.y] = s.lines[s.y][:to]
	}
}

func (s *Screen) insertBlanks(n int) {
	if l := s.lines[s.y]; s.x < len(l) {
		n = min(n, s.cols-s.x)
		l = slices.Insert(l, s.x, make(line, n)...)
		s.lines[s.y] = l[:min(len(l), s.cols)]
	}
	s.erase(s.x, s.x+n)
}

func (s *Screen) deleteCells(n int) {
	n = min(n, s.cols-s.x)
	l := s.lines[s.y]
	if l = l[:min(len(l), s.cols)]; s.x < len(l) {
		s.lines[s.y] = slices.Delete(l, s.x, min(s.x+n, len(l)))
	}
	s.erase(s.cols-n, s.cols)
}
