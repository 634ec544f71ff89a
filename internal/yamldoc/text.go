package yamldoc

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// ByteOrderMark is what some editors put at the start of a file.
const ByteOrderMark = "\ufeff"

// ReadFile reads a file that is nothing but YAML, in any Unicode encoding and with any line ends. It is ReadYAML otherwise.
func (r *Report) ReadFile(data []byte) *Node {
	if !r.CheckLength(data) {
		return nil
	}
	var lines strings.Builder
	for number, rest := 1, strings.TrimLeft(Decode(data), ByteOrderMark); rest != ""; number++ {
		var line string
		if line, rest = CutLine(rest); !r.CheckLine(number, line) {
			return nil
		}
		lines.WriteString(line + "\n")
	}
	return r.ReadYAML(lines.String(), 1)
}

// CheckLength reports whether a file is small enough to be read.
func (r *Report) CheckLength(data []byte) bool {
	if len(data) > MaxBytes {
		r.tooLarge(1)
	}
	return len(data) <= MaxBytes
}

func (r *Report) tooLarge(line int) {
	r.Fail("", line, "the %s is larger than the limit of 1 MiB", r.Format.Name)
}

// CheckLine reports whether a line is plain text.
func (r *Report) CheckLine(number int, line string) bool {
	switch at := strings.IndexFunc(line, isControl); {
	case !utf8.ValidString(line):
		r.Fail("", number, "this line is not UTF-8; save the file in that encoding")
	case at >= 0:
		control, _ := utf8.DecodeRuneInString(line[at:])
		r.Fail("", number, "this line holds the control character %U; remove it, and save the file as plain text in UTF-8", control)
	default:
		return true
	}
	return false
}

func isControl(c rune) bool { return c != '\t' && unicode.IsControl(c) }

// CutLine takes any of the three line ends.
func CutLine(text string) (line, rest string) {
	end := strings.IndexAny(text, "\r\n")
	switch {
	case end < 0:
		return text, ""
	case strings.HasPrefix(text[end:], "\r\n"):
		return text[:end], text[end+2:]
	}
	return text[:end], text[end+1:]
}

// Decode reads UTF-16 and UTF-32 by their mark, or by the zeros around a first character of ASCII.
func Decode(data []byte) string {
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

// OddityIn names the first character that an editor may have put in the place of YAML's own, as the end of a message.
func OddityIn(text string) string {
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

// LooksLikeCredential knows the keys that announce themselves, and URLs with a password.
func LooksLikeCredential(text string) bool {
	const shortestKey = 24
	if _, rest, isURL := strings.Cut(text, "://"); isURL {
		authority, _, _ := strings.Cut(rest, "/")
		user, _, hasUser := strings.Cut(authority, "@")
		return hasUser && strings.Contains(user, ":")
	}
	if strings.Contains(text, "PRIVATE KEY-----") {
		return true
	}
	return len(text) >= shortestKey && strings.ContainsAny(text, "0123456789") && !strings.ContainsAny(text, " /@:") &&
		slices.ContainsFunc([]string{"sk-", "sk_live_", "e2b_", "ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "xoxb-", "xoxp-", "AIza"},
			func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}
