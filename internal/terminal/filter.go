package terminal

const (
	bell       = 0x07
	cancel     = 0x18
	substitute = 0x1a
	escape     = 0x1b
	del        = 0x7f
	// The one-byte forms of ESC \ and ESC ], and the byte that UTF-8 puts in front of them.
	terminator = 0x9c
	introducer = 0x9d
	c1Lead     = 0xc2

	clipboard      = 52
	kittyClipboard = 5522
	// Past maxCommand a terminal's counter may wrap round to a clipboard's number.
	maxCommand = 1<<16 - 1
	maxHeld    = 64
)

type filterState byte

const (
	inText      filterState = iota
	afterLead               // c1Lead is held
	afterEscape             // ESC is held
	inNumber                // the start of an OSC is held, until its number is known
	inClipboard
	afterClipboardEscape
)

// Filter takes the sequences that read or write the clipboard out of one stream of output.
//
// It never passes on the start of a sequence before it knows what that is, and forgets a start that is interrupted. So
// what is left on both sides of a removal cannot join up into a new one.
type Filter struct {
	state  filterState
	held   []byte
	number int
	// The UTF-8 character under way: how many bytes it lacks, the range of the next, and its latest.
	lacks           int
	low, high, last byte
}

// Append adds to out what may be shown of the next piece of output.
func (f *Filter) Append(out, piece []byte) []byte {
	for i := 0; i < len(piece); i++ {
		if f.state == inText && f.lacks == 0 {
			start := i
			for i < len(piece) && piece[i] < 0x80 && piece[i] != escape {
				i++
			}
			if out = append(out, piece[start:i]...); i == len(piece) {
				break
			}
		}
		out = f.step(out, piece[i])
	}
	return out
}

func (f *Filter) step(out []byte, b byte) []byte {
	switch f.state {
	case afterLead:
		if b == introducer {
			f.begin(c1Lead, b)
			return out
		}
		f.state, f.lacks, f.low, f.high, f.last = inText, 1, 0x80, 0xbf, c1Lead
		return f.text(append(out, c1Lead), b)
	case afterClipboardEscape:
		if f.state = inText; b == '\\' {
			return out
		}
		f.state = afterEscape
		return f.escaped(out, b)
	case afterEscape:
		return f.escaped(out, b)
	case inNumber:
		return f.numbered(out, b)
	case inClipboard:
		f.skip(b)
		return out
	}
	return f.text(out, b)
}

func (f *Filter) text(out []byte, b byte) []byte {
	if f.lacks > 0 {
		if b >= f.low && b <= f.high {
			f.lacks, f.low, f.high, f.last = f.lacks-1, 0x80, 0xbf, b
			return append(out, b)
		}
		if f.lacks = 0; f.last == introducer {
			out = append(out, cancel) // a terminal may take the bytes of a broken character one by one
		}
	}
	switch b {
	case escape:
		f.state = afterEscape
	case c1Lead:
		f.state = afterLead
	case introducer:
		f.begin(b)
	default:
		f.expectRestOf(b)
		return append(out, b)
	}
	return out
}

// expectRestOf allows only the shortest form of each character.
func (f *Filter) expectRestOf(lead byte) {
	f.low, f.high, f.last = 0x80, 0xbf, lead
	switch {
	case lead < c1Lead || lead > 0xf4:
	case lead < 0xe0:
		f.lacks = 1
	case lead < 0xf0:
		f.lacks = 2
	default:
		f.lacks = 3
	}
	switch lead {
	case 0xe0:
		f.low = 0xa0
	case 0xed:
		f.high = 0x9f
	case 0xf0:
		f.low = 0x90
	case 0xf4:
		f.high = 0x8f
	}
}

func (f *Filter) escaped(out []byte, b byte) []byte {
	switch {
	case b == ']':
		f.begin(escape, b)
	case b == escape, b == del: // a doubled ESC is also how a sequence is smuggled through tmux
	case b == cancel, b == substitute, b > del:
		f.state = inText
		return f.text(out, b)
	case b < ' ':
		return append(out, b) // a terminal acts on it, and stays in the sequence
	default:
		f.state = inText
		return append(out, escape, b)
	}
	return out
}

func (f *Filter) begin(start ...byte) {
	f.state, f.number, f.held = inNumber, 0, append(f.held[:0], start...)
}

func (f *Filter) numbered(out []byte, b byte) []byte {
	switch digit := b >= '0' && b <= '9'; {
	case b == escape, b == cancel, b == substitute, b > del, len(f.held) == maxHeld:
	case digit || b <= ' ' && b != bell || b == del || b == '+' || b == '-': // some terminal or other skips each of these
		if f.held = append(f.held, b); digit {
			f.number = min(f.number*10+int(b-'0'), maxCommand+1)
		}
		return out
	case f.number != clipboard && f.number != kittyClipboard && f.number <= maxCommand:
		f.state = inText
		return append(append(out, f.held...), b)
	}
	f.state = inClipboard
	f.skip(b)
	return out
}

func (f *Filter) skip(b byte) {
	switch b {
	case bell, cancel, substitute, terminator:
		f.state = inText
	case escape:
		f.state = afterClipboardEscape
	}
}
