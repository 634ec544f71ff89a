package filesync

import (
	"bufio"
	"io"
	"strings"
)

const (
	maxPackedRefs = 64 << 20
	maxRefHops    = 5
)

func isCommit(text string) bool {
	return (len(text) == 40 || len(text) == 64) && strings.Trim(text, "0123456789abcdef") == ""
}

// head returns the commit that HEAD of the folder's own .git names, or nothing. It watches each folder that it reads in.
func (f *folder) head() string {
	root, err := openRoot(f.path)
	if err != nil {
		return ""
	}
	defer root.close()
	git, err := root.enter(".git")
	if err != nil {
		return ""
	}
	defer git.close()
	f.watcher.watch(".git")
	ref := "HEAD"
	for range maxRefHops {
		text, found := f.looseRef(git, ".git", ref)
		if !found {
			text = packedRef(git, ref)
		}
		if isCommit(text) {
			return text
		}
		var symbolic bool
		if ref, symbolic = strings.CutPrefix(text, "ref: "); !symbolic || !validPath(ref) {
			break
		}
	}
	return ""
}

func (f *folder) looseRef(d *dir, path, ref string) (text string, found bool) {
	name, rest, deeper := strings.Cut(ref, "/")
	if !deeper {
		text, _, err := readText(d, name, maxPath)
		return strings.TrimSpace(text), err == nil
	}
	below, err := d.enter(name)
	if err != nil {
		return "", false
	}
	defer below.close()
	f.watcher.watch(join(path, name))
	return f.looseRef(below, join(path, name), rest)
}

func packedRef(git *dir, ref string) string {
	packed, _, err := git.open("packed-refs")
	if err != nil {
		return ""
	}
	defer packed.Close()
	for lines := bufio.NewScanner(io.NewSectionReader(packed, 0, maxPackedRefs)); lines.Scan(); {
		if commit, name, _ := strings.Cut(lines.Text(), " "); name == ref {
			return commit
		}
	}
	return ""
}
