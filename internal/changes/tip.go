package changes

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// tip is where the branch is to point.
type tip struct {
	base string // the commit that the box's work stands on, if any
	id   string // base, or the commit of what was left uncommitted on top of it
}

// makeTip commits what the box left uncommitted, in the history repository.
func (a *applying) makeTip() (t tip, err error) {
	var began string
	if t.base, began, err = a.chooseBase(); err != nil {
		return t, err
	}
	d := draft{parent: t.base, message: fmt.Sprintf("Add the work left uncommitted in box %s\n", a.box)}
	if d.edits, err = a.uncommitted(t.base, began); err != nil || len(d.edits) == 0 {
		return tip{t.base, t.base}, err
	}
	unknown := fmt.Sprintf("%s %d +0000", nobody, time.Now().Unix())
	for role, identity := range map[string]*string{"AUTHOR": &d.author, "COMMITTER": &d.committer} {
		user, err := a.target.identity(role)
		if err != nil {
			return t, err
		}
		*identity = cmp.Or(user, unknown)
	}
	t.id, err = a.commit(a.history.Runner, "tip", d)
	return t, err
}

// chooseBase returns the commit to build on, and the one that the start is compared with.
func (a *applying) chooseBase() (base, began string, err error) {
	h, head := &a.history, a.target.head
	base, began = cmp.Or(h.now.head, h.start.head), h.start.head
	if base == "" || a.prefix() != "" {
		return head, head, nil
	}
	related := head == ""
	if !related {
		if related, err = h.related(base, head); err != nil {
			return "", "", err
		}
	}
	if !related && h.start.format == "" {
		return head, head, nil // the box began a repository of its own, whose commits get a side branch
	} else if !related {
		a.note("the branch shares no history with your HEAD")
	}
	if began != "" && began != base {
		kept, err := h.reaches([]string{base}, began)
		if err != nil {
			return "", "", err
		} else if !kept {
			a.note("the box rewrote or left the history that it began with: the branch does not hold commit %.12s", began)
		}
	}
	return base, began, nil
}

// uncommitted returns the edits that bring base to the workspace, for the files that the box changed or committed.
// The others may differ too, by the user's own edits or by a conversion on checkout, and that is not the box's work.
func (a *applying) uncommitted(base, began string) (map[string]file, error) {
	baseTree, err := a.treeOfWorkspace(base)
	if err != nil {
		return nil, err
	}
	beganTree := baseTree
	if began != base {
		if beganTree, err = a.treeOfWorkspace(began); err != nil {
			return nil, err
		}
	}
	names := slices.Concat(slices.Collect(maps.Keys(baseTree)), slices.Collect(maps.Keys(a.start.files)))
	for _, f := range a.Files {
		names = append(names, f.Path)
	}
	slices.Sort(names)

	edits := map[string]file{}
	var mixed, untouched, inSubmodules []string
	for _, name := range slices.Compact(names) {
		old, now, entry := a.start.files[name], a.now.files[name], baseTree[name]
		_, changed := a.find(name)
		if entry.mode == modeSubmodule && !now.exists() || forbidden(name, now) {
			continue
		} else if inSubmodule(baseTree, name) {
			if changed {
				inSubmodules = append(inSubmodules, name)
			}
			continue
		}
		wasClean, err := a.spool.holds(beganTree[name], old)
		if err != nil {
			return nil, err
		}
		// A file that a commit only stopped tracking, or that a sparse checkout never had, is as the commit has it.
		committed := entry != beganTree[name] && entry.id != "" && (now.exists() || beganTree[name].id == "")
		switch {
		case base == "":
		case changed && !wasClean && began != "":
			mixed = append(mixed, name)
		case !changed && !committed:
			if !wasClean && entry == beganTree[name] && old.size <= maxFileBytes {
				untouched = append(untouched, name)
			}
			continue
		}
		// Where the box left the mode alone it is git's, since not every file system keeps modes.
		if now.regular() && now.mode == old.mode && entry.mode == beganTree[name].mode && (file{mode: entry.mode}).regular() {
			now.mode = entry.mode
		}
		if same, err := a.spool.holds(entry, now); err != nil {
			return nil, err
		} else if !same || entry.mode != now.mode {
			edits[a.prefix()+name] = now
		}
	}
	if base == "" {
		a.note("the repository has no commits, so the branch begins with all the files of the workspace")
	}
	if len(mixed) > 0 {
		a.note("these differed from commit %.12s when they were copied, and the branch holds that difference with the box's: %s", began, named(mixed))
	}
	if len(untouched) > 0 {
		a.note("these differed from commit %.12s when they were copied, and as the box did not touch them the branch lacks that difference: %s", cmp.Or(began, base), named(untouched))
	}
	if len(inSubmodules) > 0 && !a.Checkout && a.Request.Patch == "" {
		a.Complete = false
		a.note("a branch cannot hold changes inside submodules, which --checkout or --patch bring back: %s", named(inSubmodules))
	}
	return edits, nil
}

// treeOfWorkspace lists the part of a commit that was copied.
func (a *applying) treeOfWorkspace(commit string) (map[string]treeEntry, error) {
	whole, err := a.history.tree(commit)
	part := map[string]treeEntry{}
	for name, entry := range whole {
		if name, inside := strings.CutPrefix(name, a.prefix()); inside {
			part[name] = entry
		}
	}
	return part, err
}

func inSubmodule(tree map[string]treeEntry, name string) bool {
	for parent := range parents(name) {
		if tree[parent].mode == modeSubmodule {
			return true
		}
	}
	return false
}
