package changes

import (
	"fmt"
	"iter"
	"path"
	"strings"
	"unicode"
)

// parents yields the folders above a path, outermost first.
func parents(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range len(name) {
			if name[i] == '/' && !yield(name[:i]) {
				return
			}
		}
	}
}

// readsAs reports whether some file system takes a name for the given one. They overlook case, invisible characters,
// streams, and dots or spaces at the end.
func readsAs(name string, others ...string) bool {
	name, _, _ = strings.Cut(name, ":")
	name = strings.TrimRight(strings.Map(func(c rune) rune {
		if c > unicode.MaxASCII && unicode.Is(unicode.Cf, c) {
			return -1
		}
		return c
	}, name), ". ")
	for _, other := range others {
		if strings.EqualFold(name, other) {
			return true
		}
	}
	return false
}

// forbidden reports whether git would refuse a file, as one that could reach into a repository's own data.
func forbidden(name string, f file) bool {
	for part := range strings.FieldsFuncSeq(name, func(c rune) bool { return c == '/' || c == '\\' }) {
		if part == ".." || readsAs(part, ".git", "git~1") || f.mode == modeLink && readsAs(part, ".gitmodules", "gitmod~1") {
			return true
		}
	}
	return false
}

// leadsOut reports whether a link's target, as it is written, lies outside the workspace.
func leadsOut(name, target string) bool {
	return path.IsAbs(target) || strings.HasPrefix(path.Join(path.Dir(name), target)+"/", "../")
}

// quoted writes a path as git reads it on a line.
func quoted(name string) string {
	text := []byte{'"'}
	for _, c := range []byte(name) {
		if c < ' ' || c == '"' || c == '\\' {
			text = fmt.Appendf(text, `\%03o`, c)
		} else {
			text = append(text, c)
		}
	}
	return string(text) + `"`
}

func isHex(text string) bool { return strings.Trim(text, "0123456789abcdef") == "" }

func isID(text string) bool { return (len(text) == 40 || len(text) == 64) && isHex(text) }

// isObjectFile reports whether a name below .git is that of a loose object, a pack or a pack's index.
func isObjectFile(name string) bool {
	name, inside := strings.CutPrefix(name, "objects/")
	folder, base, _ := strings.Cut(name, "/")
	if folder != "pack" {
		return inside && len(folder) == 2 && isID(folder+base)
	}
	stem, extension, _ := strings.Cut(base, ".")
	kind, id, _ := strings.Cut(stem, "-")
	return inside && (kind == "pack" || kind == "loose") && isID(id) && (extension == "pack" || extension == "idx")
}
