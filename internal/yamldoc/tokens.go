package yamldoc

import (
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/token"
)

// The library's cost grows faster than its input does, so the limits are applied before each of its two passes.
const (
	maxMarks  = 60_000
	maxTokens = 3 * maxValues
	// maxRescans bounds the characters at which the library looks ahead to the end of a line.
	maxRescans = 100
)

// tokenize returns no tokens if they must not be parsed.
func (y *yamlReader) tokenize(front string) token.Tokens {
	marks := 0
	for i := range len(front) {
		if strings.IndexByte("\n[]{},:-?&*!#'\"|>%@`\t", front[i]) >= 0 {
			marks++
		}
	}
	if marks > maxMarks {
		y.Fail("", y.firstLine, "%s has more than the limit of %d line ends and punctuation marks", y.Format.Part, maxMarks)
		return nil
	}
	for i, line := range y.lines {
		if strings.Count(line, "\t") > maxRescans || strings.Contains(line, strings.Repeat("<", maxRescans+1)) {
			y.Fail("", y.firstLine+i, "this line has more than the limit of %d tabs, or of that many < in a row", maxRescans)
			return nil
		}
	}
	tokens := lexer.Tokenize(front)
	if len(tokens) > maxTokens {
		y.Fail("", y.firstLine, "%s", y.tooMany())
		return nil
	}
	var flow int
	var columns []int // of the block collections that are open
	before := len(y.Errors)
	for _, t := range tokens {
		if flow == 0 && t.Type != token.CommentType && !inBlockText(t) {
			y.checkIndent(t)
		}
		isKey := t.NextType() == token.MappingValueType
		switch {
		case t.Type == token.SequenceStartType || t.Type == token.MappingStartType:
			flow++
		case t.Type == token.SequenceEndType || t.Type == token.MappingEndType:
			flow = max(flow-1, 0)
		case isKey || t.Type == token.SequenceEntryType || t.Type == token.MappingKeyType:
			for len(columns) > 0 && columns[len(columns)-1] >= t.Position.Column {
				columns = columns[:len(columns)-1]
			}
			if flow == 0 || t.Type == token.SequenceEntryType {
				columns = append(columns, t.Position.Column)
			}
		}
		switch {
		case flow+len(columns) > maxDepth:
			y.Fail("", y.lineOf(t), "%s", y.tooDeep())
			return nil
		case isKey && len(t.Value) > maxKeyBytes:
			y.Fail("", y.lineOf(t), "%s", keyTooLong())
			return nil
		case t.Type == token.StringType && !inBlockText(t):
			y.checkPlain(t)
		case t.Type == token.DoubleQuoteType && strings.Contains(strings.TrimSpace(t.Origin), "\t"):
			// The library skips a character after the text for each such tab.
			y.Fail("", y.lineOf(t), `there is a tab between double quotes; write \t or a space`)
			return nil
		case t.Type == token.SequenceEntryType && endsListEmpty(t):
			y.Fail("", y.lineOf(t), "this dash has no entry after it; give one or remove it")
		}
	}
	if len(y.Errors) > before {
		return nil
	}
	return append(token.Tokens{}, tokens...)
}

// endsListEmpty finds a last, empty entry, into which the library would move the keys that follow the list.
func endsListEmpty(dash *token.Token) bool {
	next := dash.Next
	for next != nil && next.Type == token.CommentType {
		next = next.Next
	}
	return next != nil && next.Type != token.SequenceEntryType && next.Position.Column == dash.Position.Column
}

func inBlockText(t *token.Token) bool {
	previous := t.Prev
	if previous != nil && previous.Type == token.CommentType {
		previous = previous.Prev
	}
	return previous != nil && (previous.Type == token.LiteralType || previous.Type == token.FoldedType)
}

func (y *yamlReader) checkIndent(t *token.Token) {
	if t.Prev != nil && t.Prev.Position.Line == t.Position.Line {
		return
	}
	line := y.source(t)
	if text := strings.TrimLeft(line, " \t"); text != "" && strings.Contains(line[:len(line)-len(text)], "\t") {
		y.Fail("", y.lineOf(t), "this line is indented with a tab, which YAML forbids; use spaces")
	}
}

// checkPlain finds unquoted text that would be read as something other than what its author sees.
func (y *yamlReader) checkPlain(t *token.Token) {
	previous := ':'
	for i, c := range t.Value {
		if isUnseen(c) && (previous == ':' || previous == ',' || t.Value[:i] == "-" || i+utf8.RuneLen(c) == len(t.Value)) {
			y.Fail("", y.lineOf(t), "this line is not what it seems%s", OddityIn(string(c)))
			return
		}
		previous = c
	}
	// The library would drop the tab.
	for line := range strings.Lines(t.Origin) {
		if strings.Contains(strings.TrimSpace(line), "\t") {
			y.Fail("", y.lineOf(t), "there is a tab inside this text; use a space, or put the text in single quotes")
			return
		}
	}
}

func (y *yamlReader) lineOf(t *token.Token) int {
	if t == nil || t.Position == nil {
		return y.firstLine
	}
	return y.firstLine + min(max(t.Position.Line, 1), len(y.lines)) - 1
}

func (y *yamlReader) source(t *token.Token) string { return y.lines[y.lineOf(t)-y.firstLine] }

// advice adds the likely cause to one of the library's messages.
func (y *yamlReader) advice(t *token.Token, message string) string {
	line := y.source(t)
	switch odd := OddityIn(line); {
	case odd != "":
		return odd
	case strings.HasPrefix(line, "```"):
		return "; remove the code fence"
	case y.Format.Templates && strings.Contains(line, "${{"):
		return "; a value with ${{ goes in quotes, of another sort than any inside it"
	case strings.Contains(message, "reserved character"):
		return "; put the value in quotes"
	case strings.Contains(message, "escape") || strings.Contains(line, `:\`) && strings.Contains(line, `"`):
		return "; text with backslashes goes in single quotes"
	case strings.HasPrefix(line, "<<<<<<<") || strings.HasPrefix(line, "======="):
		return "; this is the mark of a merge conflict"
	case strings.Contains(line, "\t"):
		return "; the line holds a tab, so use spaces"
	case strings.Contains(message, "not allowed in this context") || strings.Contains(message, "non-map value") || strings.Contains(message, "unexpected key"):
		return "; check the indentation here and above, that each key has a colon and a space, and that text with \": \" is in quotes"
	}
	return ""
}
