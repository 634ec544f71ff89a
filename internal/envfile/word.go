package envfile

import (
	"regexp"
	"strings"
	"sync"
)

var (
	variableName = pattern(`^[A-Za-z_][A-Za-z0-9_]*`)
	reference    = pattern(`^\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?::-([^${}"'\\]*))?\})`)
)

// pattern is compiled at its first use, so that no start of the program pays for it.
func pattern(text string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
}

// Word is a value in which variables are still to be replaced.
type Word []part

// part is text, or a variable with the text for when that is empty.
type part struct{ variable, text string }

// Variables returns the names that the word refers to.
func (w Word) Variables() (names []string) {
	for _, p := range w {
		if p.variable != "" {
			names = append(names, p.variable)
		}
	}
	return names
}

// Expand returns the word's value, and false if that is longer than limit.
func (w Word) Expand(values map[string]string, limit int) (string, bool) {
	var whole strings.Builder
	for _, p := range w {
		if value := values[p.variable]; value != "" {
			p.text = value
		}
		if whole.WriteString(p.text); whole.Len() > limit {
			return "", false
		}
	}
	return whole.String(), true
}

// parseWord reads quotes, backslashes and variables, up to the end or the first space outside quotes.
func parseWord(line int, text string, endsAtSpace bool) (word Word, rest string, _ error) {
	var plain []byte
	var quote byte
	for ; text != ""; text = text[1:] {
		c := text[0]
		if quote == 0 && endsAtSpace && (c == ' ' || c == '\t') {
			break
		}
		switch {
		case quote != 0 && c == quote:
			quote = 0
		case quote == '\'':
			plain = append(plain, c)
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case c == '\\' && len(text) > 1 && (quote == 0 || strings.IndexByte(`"$\`, text[1]) >= 0):
			plain, text = append(plain, text[1]), text[1:]
		case c == '$' && reference().MatchString(text):
			found := reference().FindStringSubmatch(text)
			word, plain = append(word, part{text: string(plain)}, part{found[1] + found[2], found[3]}), nil
			text = text[len(found[0])-1:]
		case strings.HasPrefix(text, "${"):
			return nil, "", refuse(line, "use $NAME, ${NAME} or ${NAME:-text}, or \\$ for the sign itself", "this form of ${…} is not supported")
		default:
			plain = append(plain, c)
		}
	}
	if quote != 0 {
		return nil, "", refuse(line, "close it", "a quote is left open")
	}
	return append(word, part{text: string(plain)}), strings.TrimLeft(text, " \t"), nil
}
