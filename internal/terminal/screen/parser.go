package screen

import "unicode/utf8"

const (
	bell       = 0x07
	cancel     = 0x18
	substitute = 0x1a
	esc        = 0x1b
	del        = 0x7f

	maxSequence = 1024
	maxParams   = 32
	maxParam    = 1<<16 - 1
)

// handler is told what a parser finds.
type handler interface {
	ascii(text []byte)
	character(r rune)
	control(b byte)
	escape(intermediate, final byte)
	command(c *command)
	osc(text []byte)
}

// command is a control sequence: ESC [ and what follows.
type command struct {
	private, intermediate, final byte
	params                       []int
	// joined has a bit for each parameter that follows a colon.
	joined uint32
}

// param returns a parameter, or otherwise if that is missing or 0.
func (c *command) param(i, otherwise int) int {
	if i < len(c.params) && c.params[i] != 0 {
		return c.params[i]
	}
	return otherwise
}

type parserState byte

const (
	inText parserState = iota
	inCharacter
	inEscape
	inCommand
	inString
)

// parser splits output into text and sequences.
type parser struct {
	state parserState
	// begun is the character or sequence under way, as far as maxSequence allows.
	begun   []byte
	command command
}

func (p *parser) feed(h handler, output []byte) {
	for i := 0; i < len(output); i++ {
		if p.state == inText {
			start := i
			for i < len(output) && output[i] >= ' ' && output[i] < del {
				i++
			}
			if i > start {
				h.ascii(output[start:i])
			}
			if i == len(output) {
				return
			}
		}
		p.step(h, output[i])
	}
}

func (p *parser) step(h handler, b byte) {
	if p.state == inCharacter && utf8.RuneStart(b) {
		p.state = inText
		h.character(utf8.RuneError)
	}
	switch {
	case p.state == inString && (b == esc || b == bell && p.begun[1] == ']'):
		if p.state = inText; p.begun[1] == ']' {
			h.osc(p.begun[2:])
		}
		if b == esc {
			p.step(h, b)
		}
	case b == esc:
		p.state, p.begun = inEscape, append(p.begun[:0], b)
	case b == cancel || b == substitute:
		p.state = inText
	case p.state == inString:
		p.keep(b)
	case b < ' ':
		h.control(b)
	case b == del:
	case p.state == inText && b < del:
		h.character(rune(b))
	case p.state == inText:
		p.state, p.begun = inCharacter, p.begun[:0]
		fallthrough
	case p.state == inCharacter:
		if p.keep(b); utf8.FullRune(p.begun) {
			r, _ := utf8.DecodeRune(p.begun)
			p.state = inText
			h.character(r)
		}
	case p.state == inEscape:
		p.escaped(h, b)
	case b < '@':
		p.keep(b)
	default:
		if p.state = inText; p.command.parse(p.begun[2:], b) {
			h.command(&p.command)
		}
	}
}

func (p *parser) keep(b byte) {
	if len(p.begun) < maxSequence {
		p.begun = append(p.begun, b)
	}
}

func (p *parser) escaped(h handler, b byte) {
	switch p.keep(b); {
	case b < '0':
	case len(p.begun) > 2:
		p.state = inText
		h.escape(p.begun[1], b)
	case b == '[':
		p.state = inCommand
	case b == ']', b == 'P', b == 'X', b == '^', b == '_':
		p.state = inString
	default:
		p.state = inText
		h.escape(0, b)
	}
}

// unfinished returns the start of what is under way.
func (p *parser) unfinished() []byte {
	if p.state == inText {
		return nil
	}
	return p.begun
}

func (c *command) parse(text []byte, final byte) bool {
	*c = command{final: final, params: append(c.params[:0], 0)}
	for i, b := range text {
		switch last := len(c.params) - 1; {
		case b >= '0' && b <= '9':
			c.params[last] = min(c.params[last]*10+int(b-'0'), maxParam)
		case b < '0':
			c.intermediate = b
		case b > ';' && i == 0:
			c.private = b
		case b > ';' || len(c.params) == maxParams:
			return false
		default:
			if c.params = append(c.params, 0); b == ':' {
				c.joined |= 1 << (last + 1)
			}
		}
	}
	return true
}
