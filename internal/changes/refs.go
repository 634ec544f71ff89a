package changes

import (
	"fmt"
	"strings"
)

// maxSymbolic is how far git follows refs that name other refs.
const maxSymbolic = 5

// refs is what a snapshot's repository says about itself. Every id in it has the form of one, and no more is known.
type refs struct {
	format  string            // "sha1" or "sha256", or empty without a repository
	head    string            // empty before the first commit
	ids     map[string]string // by full name; older entries of the stash are refs/stash-N
	shallow []string
}

func (w *Work) parseRefs(s *snapshot) (refs, error) {
	r := refs{ids: map[string]string{}}
	if !s.git["HEAD"].exists() {
		return r, nil
	}
	texts, total := map[string]string{}, int64(0)
	for name, f := range s.git {
		if total += f.size; total > maxTextBytes {
			return r, tooMuch("the repository's refs and settings are larger than %d MiB", maxTextBytes>>20)
		}
		text, err := w.spool.text(f)
		if err != nil {
			return r, err
		}
		texts[name] = strings.TrimSpace(text)
	}
	r.format = "sha1"
	length := 40
	for line := range strings.Lines(strings.ToLower(texts["config"])) {
		if strings.Join(strings.Fields(line), "") == "objectformat=sha256" {
			r.format, length = "sha256", 64
		}
	}
	valid := func(id string) bool { return len(id) == length && isHex(id) }

	for line := range strings.Lines(texts["packed-refs"]) {
		if id, name, _ := strings.Cut(strings.TrimSpace(line), " "); valid(id) && strings.HasPrefix(name, "refs/") {
			r.ids[name] = id
		}
	}
	for name, text := range texts {
		if strings.HasPrefix(name, "refs/") && !strings.HasSuffix(name, ".lock") && valid(text) {
			r.ids[name] = text
		}
	}
	stashes := strings.Split(texts["logs/refs/stash"], "\n")
	for i, line := range stashes[:len(stashes)-1] {
		if fields := strings.SplitN(line, " ", 3); len(fields) == 3 && valid(fields[1]) {
			r.ids[fmt.Sprint("refs/stash-", len(stashes)-1-i)] = fields[1]
		}
	}
	for id := range strings.FieldsSeq(texts["shallow"]) {
		if valid(id) {
			r.shallow = append(r.shallow, id)
		}
	}
	head := texts["HEAD"]
	for range maxSymbolic {
		if name, symbolic := strings.CutPrefix(head, "ref:"); symbolic {
			name = strings.TrimSpace(name)
			if head = r.ids[name]; head == "" {
				head = texts[name]
			}
		}
	}
	if valid(head) {
		r.head = head
	}
	return r, nil
}
