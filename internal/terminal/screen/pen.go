package screen

import "fmt"

// colour is 0 for the default, or one of these marks with a number or with red, green and blue.
type colour uint32

const (
	named colour = 1 << (24 + iota) // the first 16, by their own codes
	indexed
	direct
)

// pen is how characters are drawn.
type pen struct {
	fore, back colour
	// effects has the bit of each code from 1, bold, to 9, crossed out.
	effects uint16
}

const underline = 4

func (p *pen) apply(c *command) {
	for i := 0; i < len(c.params); {
		code, next := c.params[i], i+1
		for next < len(c.params) && c.joined&(1<<next) != 0 {
			next++
		}
		switch details := c.params[i+1 : next]; {
		case code == 38 || code == 48 || code == 58:
			next += p.applyColour(code, details, c.params[next:])
		case code == underline && len(details) > 0 && details[0] == 0:
			p.effects &^= 1 << underline
		default:
			p.applyCode(code)
		}
		i = next
	}
}

// applyColour reads a colour from the details after colons, or else from the rest, and returns how much of that it took.
func (p *pen) applyColour(code int, details, rest []int) (taken int) {
	from := details
	if len(details) == 0 {
		from = rest
	} else if len(details) > 4 {
		from = []int{details[0], details[2], details[3], details[4]} // without the colour space
	}
	var chosen colour
	switch {
	case len(from) >= 2 && from[0] == 5:
		chosen, taken = indexed|colour(byte(from[1])), 2
	case len(from) >= 4 && from[0] == 2:
		chosen, taken = direct|colour(byte(from[1]))<<16|colour(byte(from[2]))<<8|colour(byte(from[3])), 4
	default:
		taken = len(rest)
	}
	switch code {
	case 38:
		p.fore = chosen
	case 48:
		p.back = chosen
	}
	if len(details) > 0 {
		return 0
	}
	return taken
}

func (p *pen) applyCode(code int) {
	switch {
	case code == 0:
		*p = pen{}
	case code <= 9:
		p.effects |= 1 << code
	case code == 22:
		p.effects &^= 1<<1 | 1<<2
	case code == 25:
		p.effects &^= 1<<5 | 1<<6
	case code >= 23 && code <= 29:
		p.effects &^= 1 << (code - 20)
	case code == 39:
		p.fore = 0
	case code == 49:
		p.back = 0
	case code >= 30 && code <= 37, code >= 90 && code <= 97:
		p.fore = named | colour(code-30)
	case code >= 40 && code <= 47, code >= 100 && code <= 107:
		p.back = named | colour(code-40)
	}
}

func (p pen) appendTo(b []byte) []byte {
	b = append(b, "\x1b[0"...)
	for code := 1; code <= 9; code++ {
		if p.effects&(1<<code) != 0 {
			b = append(b, ';', byte('0'+code))
		}
	}
	return append(p.back.appendTo(p.fore.appendTo(b, 30), 40), 'm')
}

func (c colour) appendTo(b []byte, base int) []byte {
	switch {
	case c&named != 0:
		return fmt.Appendf(b, ";%d", base+int(byte(c)))
	case c&indexed != 0:
		return fmt.Appendf(b, ";%d;5;%d", base+8, byte(c))
	case c&direct != 0:
		return fmt.Appendf(b, ";%d;2;%d;%d;%d", base+8, byte(c>>16), byte(c>>8), byte(c))
	}
	return b
}
