package filesync

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const (
	ignoreFile    = ".gitignore"
	stagingPrefix = ".berth-staging-"
)

// validPath reports whether a path names something below a root, in one way only.
func validPath(path string) bool {
	if len(path) > maxPath || strings.Count(path, "/") >= maxDepth || strings.ContainsRune(path, 0) {
		return false
	}
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." || name == ".." || len(name) > maxName {
			return false
		}
	}
	return true
}

// fold gives one spelling to names that some file system takes for the same.
func fold(name string) string {
	if !strings.ContainsFunc(name, func(c rune) bool { return c > unicode.MaxASCII }) {
		return strings.ToLower(name)
	}
	visible := strings.Map(func(c rune) rune {
		if unicode.Is(unicode.Cf, c) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(c))
	}, norm.NFD.String(name))
	return norm.NFC.String(visible)
}

// plainest also drops what Windows overlooks: a stream, and dots or spaces at the end.
func plainest(name string) string {
	name, _, _ = strings.Cut(name, ":")
	return strings.TrimRight(fold(name), ". ")
}

// neverSynced reports whether a name could be read as a repository's data, or as staged files.
func neverSynced(name string) bool {
	for part := range strings.SplitSeq(name, `\`) {
		if part = plainest(part); part == ".git" || part == "git~1" || strings.HasPrefix(part, stagingPrefix) {
			return true
		}
	}
	return false
}

// whyUnfit says why a device cannot take a name from the box, or nothing.
func whyUnfit(name, system string) string {
	plain := plainest(name)
	if name != ignoreFile && (plain == ignoreFile || strings.HasPrefix(plain, "gitign~")) {
		return "its name could be taken for " + ignoreFile
	}
	if system == "windows" && !windowsHolds(name) || system == "darwin" && !utf8.ValidString(name) {
		return "the device's system cannot hold its name"
	}
	return ""
}

func windowsHolds(name string) bool {
	if !utf8.ValidString(name) || strings.TrimRight(name, ". ") != name ||
		strings.ContainsFunc(name, func(c rune) bool { return c < ' ' || strings.ContainsRune(`<>:"\|?*`, c) }) {
		return false
	}
	stem, _, _ := strings.Cut(strings.ToUpper(name), ".")
	stem = strings.TrimRight(stem, " ")
	switch strings.TrimRight(stem, "0123456789¹²³") {
	case "CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$":
		return strings.ContainsAny(stem, "0123456789¹²³")
	case "COM", "LPT":
		return utf8.RuneCountInString(stem) != 4
	}
	return true
}

// printable makes a path or a cause safe for a terminal.
func printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(c rune) bool { return !unicode.IsPrint(c) }) {
		return text
	}
	return strconv.Quote(text)
}

func clip(cause string) string { return strings.Clone(cause[:min(len(cause), maxCause)]) }

// causeOf leaves out the path, which the status gives anyway.
func causeOf(err error) string {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	} else if failure, ok := errors.AsType[*os.LinkError](err); ok {
		err = failure.Err
	}
	return clip(err.Error())
}
