package changes

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berthworks/berth/internal/worktree/git"
)

// File is one that differs from the start.
type File struct {
	Path string `json:"path"`
	// Status is "added", "modified" or "deleted".
	Status  string `json:"status"`
	OldMode string `json:"oldMode,omitempty"`
	Mode    string `json:"mode,omitempty"`
	// CountLines sets the rest.
	Binary     bool `json:"binary"`
	Insertions int  `json:"insertions"`
	Deletions  int  `json:"deletions"`
}

func (w *Work) compare() error {
	var changed, added, refused, outward []string
	for name, f := range w.start.files {
		if w.now.files[name] != f {
			changed = append(changed, name)
		}
	}
	for name := range w.now.files {
		if !w.start.files[name].exists() {
			added = append(added, name)
		}
	}
	ignored, err := w.ignored(added)
	if err != nil {
		return err
	}
	w.Ignored = len(ignored)
	changed = append(changed, slices.DeleteFunc(added, func(name string) bool { return ignored[name] })...)
	slices.Sort(changed)
	for _, name := range changed {
		old, now := w.start.files[name], w.now.files[name]
		status := "modified"
		switch {
		case forbidden(name, old) || forbidden(name, now):
			refused = append(refused, name)
			continue
		case max(old.size, now.size) > maxFileBytes:
			return tooMuch("%.200q has changed, and is larger than %d GiB", name, maxFileBytes>>30)
		case !old.exists():
			status = "added"
		case !now.exists():
			status = "deleted"
		}
		w.Files = append(w.Files, File{Path: name, Status: status, OldMode: old.mode, Mode: now.mode})
		if now.mode == modeLink {
			if target, err := w.spool.text(now); err != nil {
				return err
			} else if leadsOut(name, target) {
				outward = append(outward, name)
			}
		}
	}
	if len(refused) > 0 {
		w.leave("left out, since git holds no files by such names: %s", named(refused))
	}
	if len(outward) > 0 {
		w.Notes = append(w.Notes, fmt.Sprintf("these links point out of the folder: %s", named(outward)))
	}
	return nil
}

// prefix returns the way from the top of the user's repository to the workspace.
func (w *Work) prefix() string {
	if w.target == nil || w.history.start.format != "" {
		return ""
	}
	return w.target.prefix
}

// ignored returns those new files that the rules name, unless the box committed them.
func (w *Work) ignored(added []string) (map[string]bool, error) {
	if len(added) == 0 {
		return nil, nil
	}
	if err := w.layOutRules(); err != nil {
		return nil, err
	}
	// The dot keeps a name that begins with a colon from being read as a pattern.
	lead := "./" + w.prefix()
	var question strings.Builder
	for _, name := range added {
		if !forbidden(name, file{}) {
			question.WriteString(lead + name + "\x00")
		}
	}
	names, err := git.Private(w.ctx, w.scratch.Path("rules")).With("GIT_DIR="+w.scratch.Path("rules.git"), "GIT_WORK_TREE=.", "GIT_FLUSH=0").
		Records(question.String(), "check-ignore", "--no-index", "--stdin", "-z")
	if git.Said(err, 1) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var committed map[string]treeEntry
	if h := w.history; h.err == nil {
		if committed, err = h.tree(h.now.head); err != nil && !git.Said(err, 128) {
			return nil, err
		}
	}
	ignored := make(map[string]bool, len(names))
	for _, name := range names {
		if name = strings.TrimPrefix(name, lead); committed[name].id == "" {
			ignored[name] = true
		}
	}
	return ignored, nil
}

// layOutRules makes a working tree that holds the workspace's ignore files and nothing else.
func (w *Work) layOutRules() error {
	if err := errors.Join(w.scratch.Init("rules.git", "sha1"), os.MkdirAll(w.scratch.Path("rules"), 0o700)); err != nil {
		return err
	}
	exclude, err := w.spool.text(cmp.Or(w.now.git["info/exclude"], w.start.git["info/exclude"]))
	if err != nil {
		return err
	}
	if prefix := w.prefix(); prefix != "" {
		// The rules from above a sub-folder never went into the box.
		if exclude, err = readIfThere(w.target.common, "info", "exclude"); err != nil {
			return err
		}
		for above := range parents("./" + strings.TrimSuffix(prefix, "/")) {
			rules, err := readIfThere(w.target.top, above, ".gitignore")
			if err = errors.Join(err, w.scratch.Write("rules/"+above+"/.gitignore", rules)); err != nil {
				return err
			}
		}
	}
	for name, f := range w.now.files {
		if path.Base(name) != ".gitignore" || !f.regular() || forbidden(name, f) || !filepath.IsLocal(name) {
			continue
		}
		rules, err := w.spool.text(f)
		if err = errors.Join(err, w.scratch.Write("rules/"+w.prefix()+name, rules)); err != nil {
			return err
		}
	}
	return w.scratch.Write("rules.git/info/exclude", exclude)
}
