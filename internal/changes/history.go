package changes

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/worktree/git"
)

// historyRepository holds the objects of both snapshots. The commit of what was left uncommitted is made there.
const historyRepository = "history"

// Commit is one that was made in the box.
type Commit struct {
	ID      string    `json:"id"`
	Author  string    `json:"author"`
	Time    time.Time `json:"time"`
	Subject string    `json:"subject"`
}

// history is what happened in the box's repository.
type history struct {
	git.Runner
	start, now refs
	format     string
	known      []string          // the commits that the start's refs named
	moved      map[string]string // the commits that branches, tags and stashes have come to name
	err        error             // why no branch can be made of it
}

type treeEntry struct{ mode, id string }

// readHistory does not fail for a damaged repository, whose files can still be compared.
func (w *Work) readHistory() (err error) {
	h := &w.history
	if h.start, err = w.parseRefs(w.start); err != nil {
		return err
	}
	if h.now, err = w.parseRefs(w.now); err != nil {
		return err
	}
	h.Runner, h.format = w.git(historyRepository), cmp.Or(h.start.format, w.targetFormat(), h.now.format, "sha1")
	switch {
	case w.now.elsewhere:
		w.leave("the box's .git is a file or link, which is not followed, so no commits were read")
	case w.now.reftable:
		w.leave("the box's repository keeps its refs as a reftable, so its commits were not read")
	case h.now.format != "" && h.now.format != h.format:
		w.leave("the box's repository uses %s and not %s, so its commits were not read", h.now.format, h.format)
		h.now = refs{}
	case h.now.format == "" && h.start.format != "":
		w.Notes = append(w.Notes, "the box's repository was deleted, with any commits made in it")
	}
	w.noteNested()
	if err := w.openHistory(); err != nil {
		return err
	}
	err = w.findCommits()
	if failure, failed := errors.AsType[*git.Failure](err); failed {
		err = damaged(failure.Complaint)
	}
	if code := protocol.CodeOf(err); code == protocol.CodeGitFailed {
		failure, _ := errors.AsType[*protocol.Error](err)
		w.leave("%s", failure.Message)
		h.err, err = err, nil
	}
	return err
}

func damaged(why string) error {
	return protocol.Errorf(protocol.CodeGitFailed, "repair it in the box, or take the files without their commits by `berth apply --patch FILE`",
		"the box's repository is damaged or unsafe: %s", why)
}

func (w *Work) targetFormat() string {
	if w.target == nil {
		return ""
	}
	return w.target.format
}

func (w *Work) noteNested() {
	var changed []string
	for name, f := range w.now.nested {
		if w.start.nested[name] != f {
			name, _, _ = strings.Cut(name, "/refs/heads/")
			changed = append(changed, strings.TrimSuffix(strings.TrimSuffix(name, "/HEAD"), "/packed-refs"))
		}
	}
	if slices.Sort(changed); len(changed) > 0 {
		w.leave("commits in nested repositories, submodules and worktrees are not brought back, and these have moved or are new: %s", named(slices.Compact(changed)))
	}
}

func (w *Work) openHistory() error {
	h := &w.history
	if err := w.scratch.Init(historyRepository, h.format); err != nil {
		return err
	}
	shallow := slices.Concat(h.start.shallow, h.now.shallow)
	if w.targetFormat() == h.format {
		boundary, err := readIfThere(w.target.common, "shallow")
		if err = errors.Join(err, w.target.lend(w.scratch, historyRepository+"/objects")); err != nil {
			return err
		}
		shallow = append(shallow, strings.Fields(boundary)...)
	}
	if len(shallow) == 0 {
		return nil
	}
	return w.scratch.Write(historyRepository+"/shallow", lines("", shallow))
}

func (w *Work) findCommits() (err error) {
	h := &w.history
	for _, pack := range w.now.packs {
		if h.now.format == "" {
			break
		} else if _, err := h.Line("index-pack", pack); err != nil {
			return err
		}
	}
	if h.known, err = commitsAmong(h.Runner, append(slices.Collect(maps.Values(h.start.ids)), h.start.head)); err != nil {
		return err
	}
	var names, ids []string
	for name, id := range h.now.ids {
		made := strings.HasPrefix(name, "refs/heads/") || strings.HasPrefix(name, "refs/tags/") || strings.HasPrefix(name, "refs/stash")
		if made && h.start.ids[name] != id {
			names, ids = append(names, name), append(ids, id)
		}
	}
	if h.now.head != "" {
		names, ids = append(names, "HEAD"), append(ids, h.now.head)
	}
	commits, err := peel(h.Runner, ids)
	if err != nil {
		return err
	}
	h.moved = map[string]string{}
	for i, name := range names {
		switch {
		case name == "HEAD" && commits[i] != h.now.head, commits[i] == "" && !strings.HasPrefix(name, "refs/tags/"):
			return damaged(fmt.Sprintf("%.200q names no commit", name))
		case name != "HEAD" && commits[i] != "":
			h.moved[name] = commits[i]
		}
	}
	listing, err := h.Output(lines("", commits)+lines("^", h.known),
		"rev-list", "--stdin", "--topo-order", fmt.Sprint("--max-count=", maxListed+1), "--format=%x00%H%x00%an <%ae>%x00%at%x00%s%x00")
	for fields := strings.Split(listing, "\x00"); len(fields) > 5; fields = fields[5:] {
		seconds, _ := strconv.ParseUint(fields[3], 10, 37) // which keeps the year to four digits
		w.Commits = append(w.Commits, Commit{fields[1], fields[2], time.Unix(int64(seconds), 0).UTC(), fields[4]})
	}
	if len(w.Commits) > maxListed {
		w.Commits, w.Notes = w.Commits[:maxListed], append(w.Notes, fmt.Sprintf("only the newest %d commits are listed", maxListed))
	}
	return err
}

// lines writes each id that is not empty on a line, after a prefix.
func lines(prefix string, ids []string) string {
	var text strings.Builder
	for _, id := range ids {
		if id != "" {
			text.WriteString(prefix + id + "\n")
		}
	}
	return text.String()
}

// peel returns for each id the commit that it leads to, or nothing if the repository has none.
func peel(repository git.Runner, ids []string) ([]string, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	answers, err := repository.Output(strings.Join(ids, "^{commit}\n")+"^{commit}\n", "cat-file", "--batch-check=%(objectname)")
	commits := make([]string, len(ids))
	copy(commits, strings.Split(answers, "\n"))
	for i, commit := range commits {
		if !isID(commit) {
			commits[i] = ""
		}
	}
	return commits, err
}

// commitsAmong returns the commits that a repository has for some ids.
func commitsAmong(repository git.Runner, ids []string) ([]string, error) {
	empty := func(id string) bool { return id == "" }
	commits, err := peel(repository, slices.DeleteFunc(slices.Clone(ids), empty))
	return slices.DeleteFunc(commits, empty), err
}

// tree lists the files and submodules of a commit, and nothing for none.
func (h *history) tree(commit string) (map[string]treeEntry, error) {
	entries := map[string]treeEntry{}
	if commit == "" {
		return entries, nil
	}
	// With folders listed too, the bound on git's output also ends a walk through endless empty ones.
	records, err := h.Records("", "ls-tree", "-r", "-t", "-z", commit)
	for _, record := range records {
		about, name, _ := strings.Cut(record, "\t")
		if fields := strings.Fields(about); len(fields) == 3 && fields[1] != "tree" {
			entries[name] = treeEntry{fields[0], fields[2]}
		}
	}
	return entries, err
}

// reaches reports whether a commit is one of some others, or behind one.
func (h *history) reaches(from []string, commit string) (bool, error) {
	beyond, err := h.Output(commit+"\n"+lines("^", from), "rev-list", "--stdin", "--max-count=1")
	return beyond == "", err
}

// related reports whether two commits share history.
func (h *history) related(a, b string) (bool, error) {
	_, err := h.Line("merge-base", a, b)
	if git.Said(err, 1) {
		return false, nil
	}
	return err == nil, err
}
