// Package scrub makes text from users and boxes fit to stand in a message.
package scrub

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

// MaxCommand is the length past which a command is shortened in error text.
const MaxCommand = 200

// Shorten cuts a text after limit characters and says how many it had. It counts in UTF-16 units, as JavaScript
// clients do, but never cuts a character in two.
func Shorten(text string, limit int) string {
	length, cut := 0, -1
	for offset, c := range text {
		if length += utf16.RuneLen(c); length > limit && cut < 0 {
			cut = offset
		}
	}
	if cut < 0 {
		return text
	}
	return fmt.Sprintf("%s…(%d chars)", text[:cut], length)
}

// Command shortens each occurrence of a long command in a message.
func Command(message, command string) string {
	return strings.ReplaceAll(message, command, Shorten(command, MaxCommand))
}

// Line writes what a terminal would act on, or not show, as escapes, so that text stays text and on one line.
func Line(text string) string {
	var line strings.Builder
	for _, c := range text {
		if unicode.IsGraphic(c) {
			line.WriteRune(c)
		} else {
			line.WriteString(strings.Trim(fmt.Sprintf("%+q", c), "'"))
		}
	}
	return line.String()
}

// Text is Line for text that may have several lines, and tabs.
func Text(text string) string {
	var whole strings.Builder
	for line := range strings.Lines(text) {
		line, ends := strings.CutSuffix(line, "\n")
		if ends {
			line = strings.TrimSuffix(line, "\r")
		}
		cells := strings.Split(line, "\t")
		for i, cell := range cells {
			cells[i] = Line(cell)
		}
		if whole.WriteString(strings.Join(cells, "\t")); ends {
			whole.WriteByte('\n')
		}
	}
	return whole.String()
}
