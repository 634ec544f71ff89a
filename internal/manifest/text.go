package manifest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

const byteOrderMark = "\ufeff"

// split finds the front matter, with its line ends made plain, and the body as it was written.
func (r *report) split(data []byte) (front string, firstLine int, body string, ok bool) {
	if len(data) > maxBytes {
		r.fail("", 1, tooLarge)
		return "", 0, "", false
	}
	rest, opened := strings.TrimLeft(decode(data), byteOrderMark), 0
	var lines strings.Builder
	for number := 1; rest != ""; number++ {
		var line string
		line, rest = cutLine(rest)
		switch trimmed := strings.TrimRightFunc(line, unicode.IsSpace); {
		case !utf8.ValidString(line):
			r.fail("", number, "this line is not UTF-8; save the file in that encoding")
			return "", 0, "", false
		case strings.ContainsFunc(line, isControl):
			at := strings.IndexFunc(line, isControl)
			control, _ := utf8.DecodeRuneInString(line[at:])
			r.fail("", number, "this line holds the control character %U; remove it, and save the file as plain text in UTF-8", control)
			return "", 0, "", false
		case opened == 0 && trimmed == "":
		case opened == 0 && trimmed != "---":
			r.fail("", number, "the file must begin with a line of ---, then YAML, then another such line%s", nearFence(trimmed))
			return "", 0, "", false
		case opened == 0:
			opened = number
		case trimmed == "---":
			if !utf8.ValidString(rest) {
				r.warn("", number+1, "the text after the front matter is not UTF-8, so some of its characters are lost; save the file in that encoding")
			}
			return lines.String(), opened + 1, strings.ToValidUTF8(rest, "\ufffd"), true
		default:
			lines.WriteString(line + "\n")
		}
	}
	if opened == 0 {
		r.fail("", 1, "the file is empty; the least that it needs is three lines: ---, provider: local, and ---")
	} else {
		r.fail("", opened, "the front matter that begins here is never closed; end it with a line of ---, not indented")
	}
	return "", 0, "", false
}

func isControl(c rune) bool { return c != '\t' && unicode.IsControl(c) }

func cutLine(text string) (line, rest string) {
	end := strings.IndexAny(text, "\r\n")
	switch {
	case end < 0:
		return text, ""
	case strings.HasPrefix(text[end:], "\r\n"):
		return text[:end], text[end+2:]
	}
	return text[:end], text[end+1:]
}

func nearFence(line string) string {
	switch {
	case strings.TrimSpace(line) == "---":
		return "; this one is indented"
	case strings.HasPrefix(line, "```"):
		return "; remove the code fence around it"
	case strings.HasPrefix(line, "ï»¿"):
		return "; this line begins with a garbled byte order mark, so save the file again as UTF-8"
	}
	return oddityIn(line)
}

// decode reads UTF-16 and UTF-32 by their mark, or by the zeros around a first character of ASCII.
func decode(data []byte) string {
	if len(data) < 4 {
		return string(data)
	}
	var order binary.ByteOrder = binary.LittleEndian
	if data[0] == 0 || bytes.HasPrefix(data, []byte{0xfe, 0xff}) {
		order = binary.BigEndian
	}
	begins := func(first uint32) bool { return first == 0xfeff || first > 0 && first < utf8.RuneSelf }
	switch {
	case len(data)%4 == 0 && begins(order.Uint32(data)):
		runes := make([]rune, len(data)/4)
		for i := range runes {
			runes[i] = rune(order.Uint32(data[4*i:]))
		}
		return string(runes)
	case begins(uint32(order.Uint16(data))):
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		return string(utf16.Decode(units))
	}
	return string(data)
}

// isUnseen reports whether c looks like a space or like nothing, and is neither to YAML.
func isUnseen(c rune) bool {
	return c >= utf8.RuneSelf && (unicode.IsSpace(c) || unicode.Is(unicode.Cf, c))
}

func isCurlyQuote(c rune) bool { return strings.ContainsRune("‘’‚“”„«»", c) }

// oddityIn names the first character that an editor may have put in the place of YAML's own, as the end of a message.
func oddityIn(text string) string {
	for _, c := range text {
		var name, remedy string
		switch {
		case c == '\u00a0' || c == '\u202f':
			name, remedy = "a non-breaking space", "type a plain space"
		case isUnseen(c):
			name, remedy = "an invisible character", "remove it"
		case isCurlyQuote(c):
			name, remedy = "a curly quote", `type " instead`
		case strings.ContainsRune("‐‑–—−•", c):
			name, remedy = "a typographic dash or bullet", "type - instead"
		case c == '：' || c == '，':
			name, remedy = "full-width punctuation", "type : or , instead"
		default:
			continue
		}
		return fmt.Sprintf("; it holds %s (%U), so %s", name, c, remedy)
	}
	return ""
}
