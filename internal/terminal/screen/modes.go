package screen

import (
	"fmt"
	"slices"
)

// Private modes that bear on drawing and on keys.
const (
	modeArrows    = 1
	modeOrigin    = 6
	modeWrap      = 7
	modeCursor    = 25
	modeAlternate = 1049
	modePaste     = 2004

	maxKeyboards = 16
)

var (
	// Of the mouse modes one holds at a time, and the end of any ends it.
	mouseModes = []int{9, 1000, 1002, 1003}
	// switches are the private modes that are followed: cursor keys, reverse video, origin, wrapping, the cursor, the mouse,
	// focus reports, the mouse's encodings, scrolling as keys, bracketed paste, and reports of the colour scheme.
	switches = []int{modeArrows, 5, modeOrigin, modeWrap, modeCursor, 9, 1000, 1002, 1003, 1004, 1005, 1015, 1006, 1016, 1007, modePaste, 2031}
)

// modes is how a program has set its terminal, apart from what it has drawn. The zero value is a new terminal's.
type modes struct {
	flipped                   uint32 // a bit for each of the switches that is not as it starts
	alternate, insert, keypad bool
	cursorShape, otherKeys    int
	// keyboards is the stack of the kitty keyboard protocol, for the main screen and the alternate one.
	keyboards [2][]int
}

func startsOn(mode int) bool { return mode == modeWrap || mode == modeCursor }

func bitOf(mode int) uint32 {
	if i := slices.Index(switches, mode); i >= 0 {
		return 1 << i
	}
	return 0
}

func isAlternate(mode int) bool { return mode == 47 || mode == 1047 || mode == modeAlternate }

func (m *modes) isOn(mode int) bool { return (m.flipped&bitOf(mode) != 0) != startsOn(mode) }

func (m *modes) set(mode int, on bool) {
	if isAlternate(mode) {
		m.alternate = on
	}
	if slices.Contains(mouseModes, mode) {
		for _, other := range mouseModes {
			m.flipped &^= bitOf(other)
		}
	}
	if m.flipped &^= bitOf(mode); on != startsOn(mode) {
		m.flipped |= bitOf(mode)
	}
}

func (m *modes) escape(intermediate, final byte) {
	switch {
	case intermediate != 0:
	case final == '=' || final == '>':
		m.keypad = final == '='
	case final == 'c':
		*m = modes{}
	}
}

func (m *modes) command(c *command) {
	switch setting := c.final == 'h' || c.final == 'l'; {
	case setting && c.private == '?':
		for _, mode := range c.params {
			m.set(mode, c.final == 'h')
		}
	case setting && c.private == 0 && slices.Contains(c.params, 4):
		m.insert = c.final == 'h'
	case c.final == 'q' && c.intermediate == ' ':
		m.cursorShape = c.params[0]
	case c.final == 'm' && c.private == '>' && c.params[0] == 4:
		m.otherKeys = c.param(1, 0)
	case c.final == 'p' && c.intermediate == '!':
		m.insert, m.keypad = false, false
		m.flipped &^= bitOf(modeArrows) | bitOf(modeOrigin) | bitOf(modeWrap) | bitOf(modeCursor)
	case c.final == 'u':
		m.keyboard(c)
	}
}

func (m *modes) keyboard(c *command) {
	stack := &m.keyboards[0]
	if m.alternate {
		stack = &m.keyboards[1]
	}
	switch {
	case c.private == '<':
		*stack = (*stack)[:max(len(*stack)-c.param(0, 1), 0)]
	case c.private == '=' && len(*stack) > 0:
		(*stack)[len(*stack)-1] = c.params[0]
	case (c.private == '>' || c.private == '=') && len(*stack) < maxKeyboards:
		*stack = append(*stack, c.params[0])
	}
}

func appendMode(b []byte, mode int, on bool) []byte {
	if on {
		return fmt.Appendf(b, "\x1b[?%dh", mode)
	}
	return fmt.Appendf(b, "\x1b[?%dl", mode)
}

// appendSettings sets a terminal so, but for the screen and the keyboards. With undo it sets it back.
func (m *modes) appendSettings(b []byte, undo bool) []byte {
	for _, mode := range switches {
		if m.flipped&bitOf(mode) != 0 {
			b = appendMode(b, mode, startsOn(mode) == undo)
		}
	}
	for _, setting := range []struct {
		made     bool
		do, undo string
	}{
		{m.insert, "\x1b[4h", "\x1b[4l"},
		{m.keypad, "\x1b=", "\x1b>"},
		{m.cursorShape != 0, fmt.Sprintf("\x1b[%d q", m.cursorShape), "\x1b[0 q"},
		{m.otherKeys != 0, fmt.Sprintf("\x1b[>4;%dm", m.otherKeys), "\x1b[>4m"},
	} {
		if setting.made && undo {
			b = append(b, setting.undo...)
		} else if setting.made {
			b = append(b, setting.do...)
		}
	}
	return b
}

func appendKeyboards(b []byte, stack []int) []byte {
	for _, flags := range stack {
		b = fmt.Appendf(b, "\x1b[>%du", flags)
	}
	return b
}

// Tracker follows what output does to a terminal's modes, and keeps no picture.
type Tracker struct {
	parser parser
	seen   tracked
}

type tracked struct {
	modes
	// styled is set by any sequence at all, which spares following colours, character sets, links and margins.
	styled  bool
	midLine bool // on the main screen
}

func (t *tracked) ascii([]byte)   { t.character(0) }
func (t *tracked) character(rune) { t.midLine = t.midLine || !t.alternate }
func (t *tracked) control(b byte) { t.midLine = t.midLine && (b != '\n' || t.alternate) }
func (t *tracked) osc([]byte)     { t.styled = true }

func (t *tracked) escape(intermediate, final byte) {
	t.styled = true
	t.modes.escape(intermediate, final)
}

func (t *tracked) command(c *command) {
	t.styled = true
	t.modes.command(c)
}

// Write never fails.
func (t *Tracker) Write(output []byte) (int, error) {
	t.parser.feed(&t.seen, output)
	return len(output), nil
}

// Undo returns what brings the terminal back to how it started, with the cursor on a line of its own, and starts afresh.
func (t *Tracker) Undo() []byte {
	b := appendUndo(nil, &t.parser, &t.seen.modes, t.seen.styled)
	if t.seen.midLine {
		b = append(b, "\r\n"...)
	}
	*t = Tracker{}
	return b
}

func appendUndo(b []byte, p *parser, m *modes, styled bool) []byte {
	if p.state != inText {
		b = append(b, cancel, esc, '\\')
	}
	pop := func(stack []int) {
		if len(stack) > 0 {
			b = fmt.Appendf(b, "\x1b[<%du", len(stack))
		}
	}
	if m.alternate {
		pop(m.keyboards[1])
		b = appendMode(b, modeAlternate, false)
	}
	pop(m.keyboards[0])
	if b = m.appendSettings(b, true); styled {
		// An update that was being held back, a link, the margins without moving the cursor, the pen and the character set.
		b = append(b, "\x1b[?2026l\x1b]8;;\x1b\\\x1b7\x1b[r\x1b8\x1b[m\x1b(B\x0f"...)
	}
	return b
}
