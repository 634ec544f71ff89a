package changes

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/worktree/git"
)

const (
	heads        = "refs/heads/"
	incomingPack = "incoming.pack"
	maxSideName  = 100
)

// Branch is one that holds a box's work.
type Branch struct {
	Name   string `json:"name"`
	Commit string `json:"commit"`
	// From is the ref that it was in the box.
	From string `json:"from"`

	was string // the commit that it is moved from, if it exists
}

// planBranches decides on the branches and checks their objects. It changes nothing in the user's repository.
func (a *applying) planBranches(name string) error {
	if _, err := a.target.Line("check-ref-format", heads+name); git.Said(err, 1) || strings.HasPrefix(name, "-") || name == "HEAD" || name == "@" {
		return protocol.Errorf(protocol.CodeInvalidRequest, "give --branch a name that `git branch` would take", "%.200q cannot be the name of a branch", name)
	} else if err != nil {
		return err
	}
	switch h := a.history; {
	case h.err != nil:
		return h.err
	case h.format != a.target.format:
		return protocol.Errorf(protocol.CodeGitFailed, "name the repository that was copied with --dir, or use --patch",
			"the box's repository uses %s, and %s uses %s", h.format, a.target.top, a.target.format)
	}
	existing, err := a.target.refs()
	if err != nil {
		return err
	}
	if a.Follow {
		return a.planFollowing(name, existing)
	}
	t, err := a.makeTip()
	if err != nil {
		return err
	}
	// An earlier apply made the same commit at another time.
	if earlier := existing[heads+name]; earlier != "" && t.id != t.base {
		was, wasErr := a.history.Line("rev-parse", earlier+"^{tree}", earlier+"^@")
		is, isErr := a.history.Line("rev-parse", t.id+"^{tree}", t.id+"^@")
		if err := errors.Join(wasErr, isErr); err != nil {
			return err
		} else if was == is {
			t.id = earlier
		}
	}
	if a.OtherBranches, err = a.sideBranches(name, t.id); err != nil {
		return err
	}
	wanted := a.OtherBranches
	if t.id != "" {
		a.Applied.Branch, a.Commit = name, t.id
		wanted = append([]Branch{{Name: name, Commit: t.id, From: "HEAD"}}, wanted...)
	}
	if a.missing, err = a.missingBranches(wanted, existing); err != nil || len(a.missing) == 0 {
		return err
	}
	return a.packAndCheck(slices.Collect(maps.Values(existing)))
}

func (a *applying) planFollowing(name string, existing map[string]string) (err error) {
	branch := Branch{Name: name, Commit: a.history.now.head, From: "HEAD"}
	if branch.Commit == "" {
		return nil
	}
	if existing[heads+name] == a.Replaces {
		branch.was = a.Replaces
	}
	a.Applied.Branch, a.Commit = name, branch.Commit
	if a.missing, err = a.missingBranches([]Branch{branch}, existing); err != nil || len(a.missing) == 0 {
		return err
	}
	return a.packAndCheck(slices.Collect(maps.Values(existing)))
}

// sideBranches gives a branch to each ref of the box with new commits that no other branch would hold.
func (a *applying) sideBranches(name, tip string) (sides []Branch, err error) {
	h := &a.history
	if len(h.moved) > maxSideBranches {
		return nil, tooMuch("the box made or moved more than %d branches, tags and stashes", maxSideBranches)
	}
	// Branches sort before stashes and tags, and so get to name the commits.
	candidates := make([]Branch, 0, len(h.moved)+1)
	for _, ref := range slices.Sorted(maps.Keys(h.moved)) {
		candidates = append(candidates, Branch{Commit: h.moved[ref], From: ref})
	}
	if h.now.head != "" {
		candidates = append(candidates, Branch{Commit: h.now.head, From: "HEAD"})
	}
	held := append(slices.Clone(h.known), tip)
	var tags []string
	for _, side := range candidates {
		if tag, isTag := strings.CutPrefix(side.From, "refs/tags/"); isTag {
			tags = append(tags, tag)
		}
		if reached, err := h.reaches(held, side.Commit); err != nil {
			return nil, err
		} else if reached {
			continue
		}
		if _, err := h.tree(side.Commit); err != nil { // for the bound on its size
			return nil, err
		}
		side.Name = name + "-" + plain(strings.TrimPrefix(strings.TrimPrefix(side.From, heads), "refs/"))
		for slices.ContainsFunc(sides, func(other Branch) bool { return strings.EqualFold(other.Name, side.Name) }) {
			side.Name += "_"
		}
		sides, held = append(sides, side), append(held, side.Commit)
	}
	if len(tags) > 0 {
		a.note("the commits of the box's tags are brought back, but not the tags: %s", named(tags))
	}
	return sides, nil
}

// plain makes a name from the box fit for a ref and for a command line.
func plain(name string) string {
	return strings.Map(func(c rune) rune {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_' {
			return c
		}
		return '-'
	}, name[:min(len(name), maxSideName)])
}

func (a *applying) missingBranches(wanted []Branch, existing map[string]string) (missing []Branch, err error) {
	worktrees, err := a.target.Output("", "worktree", "list", "--porcelain")
	if err != nil {
		return nil, err
	}
	conflict := func(format string, args ...any) error {
		return protocol.Errorf(protocol.CodeApplyConflict, "give --branch another name; nothing was changed", format, args...)
	}
	for _, branch := range wanted {
		ref := heads + branch.Name
		switch id := existing[ref]; {
		case id == branch.Commit:
			continue
		case id != branch.was:
			return nil, conflict("branch %q exists, and holds something else", branch.Name)
		case strings.Contains(worktrees, "\nbranch "+ref+"\n"):
			return nil, conflict("branch %q is checked out, and a new commit would change the checkout", branch.Name)
		}
		for other := range existing {
			if strings.HasPrefix(other, ref+"/") || strings.HasPrefix(ref, other+"/") {
				return nil, conflict("branch %q cannot exist beside branch %q", branch.Name, strings.TrimPrefix(other, heads))
			}
		}
		missing = append(missing, branch)
	}
	return missing, nil
}

// packAndCheck packs what the user's repository lacks, and has git check every object while they are kept apart.
func (a *applying) packAndCheck(theirs []string) error {
	// The commits that the box began with need not be sent, even if no ref names them any more.
	had, err := commitsAmong(a.target.Runner, slices.Concat(theirs, a.history.known, []string{a.target.head}))
	if err != nil {
		return err
	}
	var tips []string
	for _, branch := range a.missing {
		tips = append(tips, branch.Commit)
	}
	pack, err := os.Create(a.scratch.Path(incomingPack))
	if err != nil {
		return err
	}
	defer pack.Close()
	const quarantine = "quarantine/objects"
	if err := errors.Join(a.scratch.Init("quarantine", a.target.format), a.target.lend(a.scratch, quarantine)); err != nil {
		return err
	}
	apart := a.target.With("GIT_OBJECT_DIRECTORY="+a.scratch.Path(quarantine), allocationLimit())
	err = a.history.Stream(strings.NewReader(lines("", tips)+lines("^", had)), pack, "pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset")
	if err == nil {
		err = checkPackSize(pack)
	}
	if err == nil {
		// This takes every id from the content, and runs fsck on it.
		err = a.sendPack(apart, "index-pack", "--stdin", "--strict")
	}
	if err == nil {
		err = apart.Stream(strings.NewReader(lines("", tips)), nil, "rev-list", "--objects", "--quiet", "--stdin", "--not", "--all")
	}
	if failure, failed := errors.AsType[*git.Failure](err); failed {
		return damaged(failure.Complaint)
	}
	return err
}

func checkPackSize(pack *os.File) error {
	info, err := pack.Stat()
	if err != nil || info.Size() <= maxPackBytes {
		return err
	}
	return protocol.Errorf(protocol.CodeGitFailed, "take the files without their commits by `berth apply --patch FILE`",
		"the box's new git objects have %d bytes when packed, and may have %d GiB", info.Size(), maxPackBytes>>30)
}

func (a *applying) sendPack(to git.Runner, args ...string) error {
	pack, err := os.Open(a.scratch.Path(incomingPack))
	if err != nil {
		return err
	}
	defer pack.Close()
	return to.Stream(pack, nil, args...)
}

// createBranches makes all the missing branches or none.
func (a *applying) createBranches() error {
	if len(a.missing) == 0 {
		return nil
	}
	if err := a.sendPack(a.target.Runner, "index-pack", "--stdin"); err != nil {
		return err
	}
	var orders strings.Builder
	for _, branch := range a.missing {
		// All zeros stand for a branch that must not exist.
		fmt.Fprintf(&orders, "update %s\x00%s\x00%s\x00", heads+branch.Name, branch.Commit, cmp.Or(branch.was, strings.Repeat("0", len(branch.Commit))))
	}
	_, err := a.target.Output(orders.String(), "update-ref", "-m", "berth apply "+a.box, "--no-deref", "--stdin", "-z")
	return err
}
