package winpath

import (
	"bytes"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// ProjectFolderName returns the name under which an agent keeps what belongs to the project at a path.
func ProjectFolderName(path string) string {
	var name []byte
	for _, unit := range utf16.Encode([]rune(path)) {
		if unit >= utf8.RuneSelf || !isAlphanumeric(rune(unit)) {
			unit = '-'
		}
		name = append(name, byte(unit))
	}
	return string(name)
}

// Aliases returns all the paths by which a guest's programs may know a folder.
func Aliases(path string) []string { return slices.Compact([]string{SandboxFolder(path), path}) }

// Translation rewrites some paths to another.
type Translation struct {
	spellings []spelling
	folders   []string
	folder    string
}

type spelling struct {
	from, to []byte
	folds    bool // as Windows ignores case
}

// NewTranslation returns the one from any of those paths.
func NewTranslation(from []string, to string) Translation {
	t := Translation{folder: ProjectFolderName(to)}
	for _, path := range from {
		if path == "" || path == to {
			continue
		}
		t.folders = append(t.folders, ProjectFolderName(path))
		// Forward slashes come first: a path that has only those then gets a spelling that is also right inside JSON.
		for _, separator := range []string{"/", `\\`, `\`} {
			t.spellings = append(t.spellings, spelling{
				[]byte(strings.ReplaceAll(path, `\`, separator)), []byte(strings.ReplaceAll(to, `\`, separator)), path[0] != '/',
			})
		}
	}
	return t
}

// Name returns what a file or folder is called on the other side.
func (t Translation) Name(name string) string {
	if slices.ContainsFunc(t.folders, func(folder string) bool { return strings.EqualFold(folder, name) }) {
		return t.folder
	}
	return name
}

// Text rewrites whole paths, each in the spelling that it has. What it has written is not looked at again.
func (t Translation) Text(text []byte) []byte {
	out := make([]byte, 0, len(text))
	for at := 0; at < len(text); {
		found := slices.IndexFunc(t.spellings, func(s spelling) bool { return s.isAt(text, at) })
		if found < 0 {
			out = append(out, text[at])
			at++
			continue
		}
		out = append(out, t.spellings[found].to...)
		at += len(t.spellings[found].from)
	}
	return out
}

func (s spelling) isAt(text []byte, at int) bool {
	end := at + len(s.from)
	if end > len(text) || text[at]|0x20 != s.from[0]|0x20 {
		return false
	}
	same := bytes.Equal(text[at:end], s.from) || s.folds && bytes.EqualFold(text[at:end], s.from)
	return same && mayStart(text[:at], s.folds) && mayEnd(text[end:])
}

func mayStart(before []byte, hasDrive bool) bool {
	if n := len(before); n >= 2 && before[n-2] == '\\' && strings.IndexByte("nrt", before[n-1]) >= 0 {
		return true // a line break or a tab inside JSON
	}
	last, _ := utf8.DecodeLastRune(before)
	return !isAlphanumeric(last) && (hasDrive || !strings.ContainsRune("._-~", last))
}

func mayEnd(after []byte) bool {
	next, size := utf8.DecodeRune(after)
	return size == 0 || unicode.IsSpace(next) || unicode.IsControl(next) || strings.ContainsRune("\\/\"'`<>|:*?", next)
}

func isAlphanumeric(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
