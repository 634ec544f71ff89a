package filesync

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// CheckIgnore reports the first of the patterns that Config.Ignore cannot take.
func CheckIgnore(patterns []string) error {
	size := 0
	for _, line := range patterns {
		if size += len(line) + 1; size > maxIgnoreFile {
			return fmt.Errorf("the patterns are longer than %d KiB together", maxIgnoreFile>>10)
		}
		if _, err := parsePattern(line); err != nil {
			return fmt.Errorf("the pattern %.200q %w", line, err)
		}
	}
	return nil
}

// pattern is a line of a .gitignore.
type pattern struct {
	parts                        []string
	negated, foldersOnly, rooted bool
}

type patterns []pattern

// patternLines returns the lines of a .gitignore that say something.
func patternLines(text string) (lines []string) {
	for line := range strings.SplitSeq(strings.TrimPrefix(text, "\ufeff"), "\n") {
		line = strings.TrimSuffix(line, "\r")
		if _, err := parsePattern(line); err == nil {
			lines = append(lines, line)
		}
	}
	return lines
}

func compile(lines []string, folds bool) (list patterns) {
	for _, line := range lines {
		if folds {
			line = fold(line)
		}
		if p, err := parsePattern(line); err == nil {
			list = append(list, p)
		}
	}
	return list
}

func parsePattern(line string) (p pattern, err error) {
	if strings.HasPrefix(line, "#") {
		return p, errors.New(`is a comment; write \# for a name that begins with #`)
	}
	if strings.ContainsAny(line, "\n\x00") {
		return p, errors.New("holds a line break or a null")
	}
	if len(line) > maxPattern {
		return p, fmt.Errorf("is longer than %d bytes", maxPattern)
	}
	trimmed := strings.TrimRight(line, " ")
	if escapes := len(trimmed) - len(strings.TrimRight(trimmed, `\`)); escapes%2 == 1 {
		if trimmed == line {
			return p, errors.New("ends in a backslash")
		}
		trimmed += " "
	}
	line, p.negated = strings.CutPrefix(trimmed, "!")
	line, p.foldersOnly = strings.CutSuffix(line, "/")
	p.rooted = strings.Contains(line, "/")
	if line = strings.TrimPrefix(line, "/"); line == "" {
		return p, errors.New("is empty")
	}
	p.parts = strings.Split(line, "/")
	for _, part := range p.parts {
		for at := 0; at < len(part); at++ {
			switch part[at] {
			case '\\':
				at++
			case '[':
				_, width := matchClass(part[at:], 0)
				if width == 0 {
					return p, errors.New("has a [ that is not closed")
				}
				at += width - 1
			}
		}
	}
	if last := len(p.parts) - 1; p.rooted && p.parts[last] == "**" {
		p.parts = append(p.parts, "*") // all that is inside, but not the folder itself
	}
	return p, nil
}

// judge gives the verdict of the last pattern that matches a path, which is relative to the patterns' folder.
func (list patterns) judge(path string, folder bool) (ignored, matched bool) {
	_, name := split(path)
	var names []string
	for i := len(list) - 1; i >= 0; i-- {
		p := &list[i]
		if p.foldersOnly && !folder {
			continue
		}
		if p.rooted && names == nil {
			names = strings.Split(path, "/")
		}
		if p.rooted && matchPath(p.parts, names) || !p.rooted && matchName(p.parts[0], name) {
			return !p.negated, true
		}
	}
	return false, false
}

// matchPath and matchName go back only to the latest wildcard, so no pattern can make them take exponential time.
func matchPath(parts, names []string) bool {
	p, n, starAt, starTook := 0, 0, -1, 0
	for n < len(names) {
		switch {
		case p < len(parts) && parts[p] == "**":
			starAt, starTook = p, n
			p++
		case p < len(parts) && matchName(parts[p], names[n]):
			p, n = p+1, n+1
		case starAt < 0:
			return false
		default:
			starTook++
			p, n = starAt+1, starTook
		}
	}
	return p == len(parts)
}

func matchName(glob, name string) bool {
	g, n, starAt, starTook := 0, 0, -1, 0
	for n < len(name) {
		if g < len(glob) && glob[g] == '*' {
			starAt, starTook = g, n
			g++
		} else if globWidth, nameWidth := matchCharacter(glob[g:], name[n:]); globWidth > 0 {
			g, n = g+globWidth, n+nameWidth
		} else if starAt < 0 {
			return false
		} else {
			starTook++
			g, n = starAt+1, starTook
		}
	}
	return strings.Trim(glob[g:], "*") == ""
}

// matchCharacter returns how much of each the first item of a glob takes, or zeros.
func matchCharacter(glob, name string) (globWidth, nameWidth int) {
	switch {
	case glob == "":
	case glob[0] == '?':
		_, nameWidth = utf8.DecodeRuneInString(name)
		return 1, nameWidth
	case glob[0] == '[':
		c, nameWidth := utf8.DecodeRuneInString(name)
		if holds, width := matchClass(glob, c); holds {
			return width, nameWidth
		}
	case glob[0] == '\\':
		if len(glob) > 1 && glob[1] == name[0] {
			return 2, 1
		}
	case glob[0] == name[0]:
		return 1, 1
	}
	return 0, 0
}

// matchClass reads the [class] that a glob begins with. Its width is 0 if it has no end.
func matchClass(glob string, c rune) (holds bool, width int) {
	rest := glob[1:]
	negated := strings.HasPrefix(rest, "!") || strings.HasPrefix(rest, "^")
	if negated {
		rest = rest[1:]
	}
	take := func() rune {
		rest = strings.TrimPrefix(rest, `\`)
		r, size := utf8.DecodeRuneInString(rest)
		rest = rest[size:]
		return r
	}
	for first := true; rest != ""; first = false {
		if rest[0] == ']' && !first {
			return holds != negated, len(glob) - len(rest) + 1
		}
		if strings.HasPrefix(rest, "[:") {
			if end := strings.Index(rest[:min(len(rest), len("[:xdigit:]"))], ":]"); end > 1 {
				holds, rest = holds || inNamedClass(rest[2:end], c), rest[end+2:]
				continue
			}
		}
		low := take()
		high := low
		if len(rest) > 1 && rest[0] == '-' && rest[1] != ']' {
			rest = rest[1:]
			high = take()
		}
		holds = holds || low <= c && c <= high
	}
	return false, 0
}

// namedClasses gives the ranges of each, as pairs of first and last.
var namedClasses = [...][2]string{
	{"alnum", "09AZaz"}, {"alpha", "AZaz"}, {"blank", "  \t\t"}, {"cntrl", "\x00\x1f\x7f\x7f"}, {"digit", "09"}, {"graph", "!~"},
	{"lower", "az"}, {"print", " ~"}, {"punct", "!/:@[`{~"}, {"space", "  \t\r"}, {"upper", "AZ"}, {"xdigit", "09AFaf"},
}

func inNamedClass(name string, c rune) bool {
	for _, class := range namedClasses {
		for ranges := class[1]; class[0] == name && ranges != ""; ranges = ranges[2:] {
			if rune(ranges[0]) <= c && c <= rune(ranges[1]) {
				return true
			}
		}
	}
	return false
}
