package manifest

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/berthworks/berth/internal/yamldoc"
)

// split finds the front matter, with its line ends made plain, and the body as it was written.
func split(r *yamldoc.Report, data []byte) (front string, firstLine int, body string, ok bool) {
	if !r.CheckLength(data) {
		return "", 0, "", false
	}
	rest, opened := strings.TrimLeft(yamldoc.Decode(data), yamldoc.ByteOrderMark), 0
	var lines strings.Builder
	for number := 1; rest != ""; number++ {
		var line string
		line, rest = yamldoc.CutLine(rest)
		switch trimmed := strings.TrimRightFunc(line, unicode.IsSpace); {
		case !r.CheckLine(number, line):
			return "", 0, "", false
		case opened == 0 && trimmed == "":
		case opened == 0 && trimmed != "---":
			r.Fail("", number, "the file must begin with a line of ---, then YAML, then another such line%s", nearFence(trimmed))
			return "", 0, "", false
		case opened == 0:
			opened = number
		case trimmed == "---":
			if !utf8.ValidString(rest) {
				r.Warn("", number+1, "the text after the front matter is not UTF-8, so some of its characters are lost; save the file in that encoding")
			}
			return lines.String(), opened + 1, strings.ToValidUTF8(rest, "\ufffd"), true
		default:
			lines.WriteString(line + "\n")
		}
	}
	if opened == 0 {
		r.Fail("", 1, "the file is empty; the least that it needs is three lines: ---, provider: local, and ---")
	} else {
		r.Fail("", opened, "the front matter that begins here is never closed; end it with a line of ---, not indented")
	}
	return "", 0, "", false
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
	return yamldoc.OddityIn(line)
}
