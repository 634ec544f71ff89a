package screen

import (
	"bytes"
	"fmt"
)

func (s *Screen) control(b byte) {
	switch b {
	case '\b':
		s.moveTo(s.x-1, s.y)
	case '\t':
		s.x = min((s.x/tabWidth+1)*tabWidth, s.cols-1)
	case '\n', '\v', '\f':
		s.lineFeed()
	case '\r':
		s.x, s.wraps = 0, false
	case 0x0e:
		s.shifted = 1
	case 0x0f:
		s.shifted = 0
	}
}

func (s *Screen) moveTo(x, y int) {
	s.x, s.y, s.wraps = min(max(x, 0), s.cols-1), min(max(y, 0), s.rows-1), false
}

// moveDown stops at a margin that the cursor would cross. A negative n goes up.
func (s *Screen) moveDown(n int) {
	y := s.y + n
	if s.y >= s.top {
		y = max(y, s.top)
	}
	if s.y <= s.bottom {
		y = min(y, s.bottom)
	}
	s.moveTo(s.x, y)
}

// origin is the row that a program calls the first.
func (s *Screen) origin() int {
	if s.modes.isOn(modeOrigin) {
		return s.top
	}
	return 0
}

func (s *Screen) restore() {
	s.cursor = s.saved
	s.moveTo(s.x, s.y)
}

func (s *Screen) escape(intermediate, final byte) {
	s.modes.escape(intermediate, final)
	switch {
	case intermediate == '(' || intermediate == ')':
		s.graphics[intermediate-'('] = final == '0'
	case intermediate != 0:
	case final == '7':
		s.saved = s.cursor
	case final == '8':
		s.restore()
	case final == 'D':
		s.lineFeed()
	case final == 'E':
		s.x = 0
		s.lineFeed()
	case final == 'M' && s.y == s.top:
		s.scroll(s.top, -1)
	case final == 'M':
		s.moveDown(-1)
	case final == 'c':
		cols, rows := s.cols, s.rows
		*s = Screen{parser: s.parser, answers: s.answers, past: s.past}
		s.Resize(cols, rows)
	}
}

func (s *Screen) osc(text []byte) {
	if number, title, _ := bytes.Cut(text, []byte(";")); string(number) == "0" || string(number) == "2" {
		s.title = append(s.title[:0], title...)
	}
}

func (s *Screen) command(c *command) {
	switch {
	case c.private == '?' && (c.final == 'h' || c.final == 'l'):
		for _, mode := range c.params {
			s.setMode(mode, c.final == 'h')
		}
		return
	case c.intermediate == '!' && c.final == 'p':
		s.top, s.bottom, s.cursor = 0, s.rows-1, cursor{x: s.x, y: s.y}
	case c.private == 0 && c.intermediate == 0:
		s.move(c)
		s.edit(c)
		s.answer(c)
	}
	s.modes.command(c)
}

func (s *Screen) setMode(mode int, on bool) {
	if isAlternate(mode) && on != s.modes.alternate {
		if on {
			s.saved = s.cursor
		}
		s.lines, s.hidden, s.saved, s.hiddenSaved = s.hidden, s.lines, s.hiddenSaved, s.saved
		if on {
			s.eraseRows(0, s.rows)
		} else if mode == modeAlternate {
			s.restore()
		}
	}
	if s.modes.set(mode, on); mode == modeOrigin {
		s.moveTo(0, s.origin())
	}
}

func (s *Screen) move(c *command) {
	switch n := c.param(0, 1); c.final {
	case 'A':
		s.moveDown(-n)
	case 'B', 'e':
		s.moveDown(n)
	case 'C', 'a':
		s.moveTo(s.x+n, s.y)
	case 'D':
		s.moveTo(s.x-n, s.y)
	case 'E':
		s.x = 0
		s.moveDown(n)
	case 'F':
		s.x = 0
		s.moveDown(-n)
	case 'G', '`':
		s.moveTo(n-1, s.y)
	case 'H', 'f':
		s.moveTo(c.param(1, 1)-1, s.origin()+n-1)
	case 'd':
		s.moveTo(s.x, s.origin()+n-1)
	case 'I':
		s.moveTo((s.x/tabWidth+n)*tabWidth, s.y)
	case 'Z':
		s.moveTo(((s.x+tabWidth-1)/tabWidth-n)*tabWidth, s.y)
	case 'r':
		if bottom := min(c.param(1, s.rows), s.rows); n < bottom {
			s.top, s.bottom = n-1, bottom-1
			s.moveTo(0, s.origin())
		}
	case 's':
		s.saved = s.cursor
	case 'u':
		s.restore()
	}
}

func (s *Screen) edit(c *command) {
	switch n := c.param(0, 1); c.final {
	case 'm':
		s.pen.apply(c)
	case 'J', 'K':
		s.eraseAround(c.params[0], c.final == 'J')
	case 'X':
		s.erase(s.x, s.x+n)
	case '@':
		s.insertBlanks(n)
	case 'P':
		s.deleteCells(n)
	case 'L', 'M':
		if c.final == 'L' {
			n = -n
		}
		if s.y >= s.top && s.y <= s.bottom {
			s.scroll(s.y, n)
			s.moveTo(0, s.y)
		}
	case 'S':
		s.scroll(s.top, n)
	case 'T':
		s.scroll(s.top, -n)
	case 'b':
		for range min(n, s.cols) {
			s.character(s.last)
		}
	}
}

// eraseAround erases what is after the cursor for 0, what is before it for 1, and both for 2. 3 is for the scrollback.
func (s *Screen) eraseAround(which int, otherRows bool) {
	if which == 3 && otherRows && s.past != nil {
		*s.past = past{broken: true}
	}
	if which == 1 || which == 2 {
		if s.erase(0, s.x+1); otherRows {
			s.eraseRows(0, s.y)
		}
	}
	if which == 0 || which == 2 {
		if s.erase(s.x, s.cols); otherRows {
			s.eraseRows(s.y+1, s.rows)
		}
	}
}

func (s *Screen) eraseRows(from, to int) {
	for y := from; y < to; y++ {
		s.lines[y] = s.blanked(s.lines[y])
	}
}

// answer knows the questions that programs will not go on without: what the terminal is, how, and where its cursor.
func (s *Screen) answer(c *command) {
	switch {
	case c.final == 'c' && c.params[0] == 0:
		s.answers = append(s.answers, "\x1b[?62;22c"...)
	case c.final == 'n' && c.params[0] == 5:
		s.answers = append(s.answers, "\x1b[0n"...)
	case c.final == 'n' && c.params[0] == 6:
		s.answers = fmt.Appendf(s.answers, "\x1b[%d;%dR", s.y-s.origin()+1, s.x+1)
	}
}
