package mcpapi

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"
)

const (
	// maxShown is the most of one output that a command's result has: half from its start, and half from its end.
	maxShown = 16 << 10
	// maxPage is the most that one read of a file or an output gives.
	maxPage = 32 << 10
)

// notes gathers what a model must know of a result that is not the whole.
type notes []string

func (n *notes) addf(format string, args ...any) { *n = append(*n, fmt.Sprintf(format, args...)) }

func (n notes) String() string { return strings.Join(n, " ") }

// text returns bytes as JSON can hold them, and notes if that has changed them.
func (n *notes) text(what string, data []byte) string {
	switch {
	case bytes.IndexByte(data, 0) >= 0:
		n.addf("%s is binary, and is left out: read it with base64 set.", what)
		return ""
	case !utf8.Valid(data):
		n.addf("%s is not all UTF-8, and has U+FFFD for the other bytes: read it with base64 set to get those.", what)
	}
	return strings.ToValidUTF8(string(data), "\ufffd")
}

// runeStart moves a cut back to where it splits no character.
func runeStart(data []byte, at int) int {
	for back := at; back > 0 && back > at-utf8.UTFMax && at < len(data); back-- {
		if utf8.RuneStart(data[back]) {
			return back
		}
	}
	return min(at, len(data))
}
