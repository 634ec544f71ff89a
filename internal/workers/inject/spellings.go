package inject

import (
	"fmt"
	"html"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const alphanumerics = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

// leftInURLs has the marks that each of the usual encoders leaves alone: Go's and Python's, Python's for a path, a
// form's, PHP's, encodeURIComponent and encodeURI.
var leftInURLs = []string{"-_.~", "-_.~/", "-_.*", "-_.", "-_.!~*'()", "-_.!~*'();/?:@&=+$,#"}

// spellings returns a value as it is, and as the usual encoders write it in JSON, URLs and HTML. Many may be the same.
func spellings(value string) []string {
	all := []string{strings.TrimSpace(value)}
	if strings.Trim(value, alphanumerics+"-_.") == "" {
		return all
	}
	// Go escapes what HTML would read, and Python and PHP all that is not ASCII.
	for _, escaped := range []func(rune) bool{
		func(rune) bool { return false },
		func(c rune) bool { return strings.ContainsRune("<>&\u2028\u2029", c) },
		func(c rune) bool { return c >= utf8.RuneSelf },
	} {
		form := inJSON(value, escaped)
		all = append(all, form, strings.ReplaceAll(form, "/", `\/`))
	}
	for _, left := range leftInURLs {
		form := inURL(value, left)
		all = append(all, form, strings.ReplaceAll(form, "%20", "+"))
	}
	inHTML := html.EscapeString(value)
	quoted := strings.ReplaceAll(inHTML, "&#34;", "&quot;")
	return append(all, inHTML, quoted, strings.ReplaceAll(quoted, "&#39;", "&#x27;"))
}

func inJSON(value string, escaped func(rune) bool) string {
	var form strings.Builder
	for _, c := range value {
		switch {
		case c == '"' || c == '\\':
			form.WriteString(`\` + string(c))
		case c == '\t':
			form.WriteString(`\t`)
		case c < ' ' || escaped(c):
			for _, unit := range utf16.AppendRune(nil, c) {
				fmt.Fprintf(&form, `\u%04x`, unit)
			}
		default:
			form.WriteRune(c)
		}
	}
	return form.String()
}

func inURL(value, left string) string {
	var form strings.Builder
	for _, c := range []byte(value) {
		if strings.IndexByte(alphanumerics, c) >= 0 || strings.IndexByte(left, c) >= 0 {
			form.WriteByte(c)
		} else {
			fmt.Fprintf(&form, "%%%02X", c)
		}
	}
	return form.String()
}
