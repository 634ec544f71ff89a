package screen

import (
	"fmt"
	"unicode/utf8"
)

// Draw returns what makes a terminal of this size, with its modes as they start, show the screen and be set like it. The
// program's later output can follow it directly, even in the middle of a sequence.
func (s *Screen) Draw() []byte {
	b := []byte("\x1b[m\x1b[H\x1b[2J")
	if len(s.title) > 0 {
		b = fmt.Appendf(b, "\x1b]2;%s\a", s.title)
	}
	b = appendKeyboards(b, s.modes.keyboards[0])
	if s.modes.alternate {
		b = s.hiddenSaved.appendCursor(s.appendLines(b, s.hidden), 0)
		b = append(appendMode(b, modeAlternate, true), "\x1b[m\x1b(B\x0f\x1b[2J"...)
		b = appendKeyboards(b, s.modes.keyboards[1])
	}
	if b = s.appendLines(b, s.lines); s.saved != (cursor{}) {
		b = append(s.saved.appendCursor(b, 0), "\x1b7\x1b(B\x0f"...)
	}
	if s.top != 0 || s.bottom != s.rows-1 {
		b = fmt.Appendf(b, "\x1b[%d;%dr", s.top+1, s.bottom+1)
	}
	b = s.modes.appendSettings(b, false)
	if l := s.lines[s.y]; s.wraps && s.x < len(l) && l[s.x].character > 0 {
		// Only writing the last column again leaves a terminal about to wrap.
		b = l[s.x].appendTo(cursor{x: s.x, y: s.y, pen: l[s.x].pen}.appendCursor(b, s.origin()))
		b = s.appendStyle(b)
	} else {
		b = s.appendCursor(b, s.origin())
	}
	return append(b, s.parser.unfinished()...)
}

// Undo returns what sets a terminal that shows the screen back to how it started, and clears it.
func (s *Screen) Undo() []byte {
	return append(appendUndo(nil, &s.parser, &s.modes, true), "\x1b[H\x1b[2J"...)
}

func (s *Screen) appendLines(b []byte, lines []line) []byte {
	var current pen
	for y, l := range lines {
		if l = l[:min(len(l), s.cols)]; len(l) > 0 {
			b = fmt.Appendf(b, "\x1b[%dH", y+1)
		}
		for x := 0; x < len(l); x++ {
			c := l[x]
			if c.pen != current {
				b, current = c.pen.appendTo(b), c.pen
			}
			if wide := columnsOf(c.character) == 2; wide && x+1 < len(l) && l[x+1].character == covered {
				x++
			} else if wide {
				c = cell{} // it has lost its other half
			}
			b = c.appendTo(b)
		}
	}
	return append(b, "\x1b[m"...)
}

func (c cell) appendTo(b []byte) []byte {
	if c.character <= 0 {
		return append(b, ' ')
	}
	if b = utf8.AppendRune(b, c.character); c.accent != 0 {
		b = utf8.AppendRune(b, c.accent)
	}
	return b
}

func (c cursor) appendCursor(b []byte, origin int) []byte {
	return c.appendStyle(fmt.Appendf(b, "\x1b[%d;%dH", max(c.y-origin, 0)+1, c.x+1))
}

func (c cursor) appendStyle(b []byte) []byte {
	b = c.pen.appendTo(b)
	for set, graphics := range c.graphics {
		if graphics {
			b = append(b, esc, byte('('+set), '0')
		}
	}
	if c.shifted == 1 {
		b = append(b, 0x0e)
	}
	return b
}
