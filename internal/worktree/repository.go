package worktree

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/berthworks/berth/internal/worktree/git"
)

// maxAlternates is how far git follows object stores that borrow from each other.
const maxAlternates = 5

// ofMainWorktree is what a linked worktree does not share with the main one, apart from files named like HEAD.
var ofMainWorktree = []string{
	"index", "logs/HEAD", "config.worktree", "info/sparse-checkout", "refs/bisect", "refs/worktree", "refs/rewritten",
	"rebase-merge", "rebase-apply", "sequencer",
}

// repository adds the .git that dir holds, in a form that works in a box, and returns the rules that hold below dir.
func (w *walker) repository(dir, prefix string, outer *ignoreRules) (*ignoreRules, error) {
	// Naming the repository through the ceiling keeps git's check of its owner, and its search from going further up.
	run := git.User(context.Background(), dir).With("GIT_CEILING_DIRECTORIES=" + filepath.Dir(dir))
	rules := &ignoreRules{dir: dir, prefix: prefix}
	dotGit, name := filepath.Join(dir, ".git"), prefix+".git"
	info, err := os.Lstat(dotGit)
	if err != nil {
		return outer, err
	}
	c := gitCopy{walker: w, name: name, seen: map[string]bool{}}
	switch err := rules.load(run); {
	case git.NoRepository(err) && info.IsDir():
		return outer, c.tree(dotGit, "", nil)
	case git.NoRepository(err):
		return outer, nil // it points to nothing
	case err != nil:
		return nil, err
	case info.IsDir():
		return rules, c.tree(dotGit, "", nil)
	case info.Mode().IsRegular() && w.pointsInside(dotGit):
		return rules, w.add(entry{name: name, path: dotGit})
	}
	return rules, c.gather(run)
}

// pointsInside reports whether a .git file names, by a relative path, a submodule's repository that is packed anyway.
func (w *walker) pointsInside(file string) bool {
	text, err := os.ReadFile(file)
	target := strings.TrimSpace(strings.TrimPrefix(string(text), "gitdir:"))
	if info, statErr := os.Lstat(filepath.Join(w.top, ".git")); err != nil || statErr != nil || !info.IsDir() || filepath.IsAbs(target) {
		return false
	}
	target = filepath.Join(filepath.Dir(file), target)
	_, err = os.Lstat(filepath.Join(target, "commondir"))
	return err != nil && strings.HasPrefix(target, filepath.Join(w.top, ".git", "modules")+string(filepath.Separator))
}

// gitCopy lays several folders over each other as one .git. The first to hold a name wins.
type gitCopy struct {
	*walker
	name     string
	seen     map[string]bool
	borrowed int
}

// gather makes a repository that stands alone out of one that lies elsewhere.
func (c gitCopy) gather(run git.Runner) error {
	own, err := run.Line("rev-parse", "--absolute-git-dir")
	if err != nil {
		return err
	}
	common, err := run.Line("rev-parse", "--path-format=absolute", "--git-common-dir")
	if err != nil {
		return err
	}
	// Submodules are gathered in their turn.
	apart := func(name string) bool {
		return slices.Contains([]string{"config", "config.worktree", "commondir", "gitdir", "locked", "modules"}, name)
	}
	if err := c.tree(own, "", apart); err != nil {
		return err
	}
	if own != common {
		err := c.tree(common, "", func(name string) bool {
			return apart(name) || slices.Contains(ofMainWorktree, name) || !strings.Contains(name, "/") && name == strings.ToUpper(name)
		})
		if err != nil {
			return err
		}
	}
	return errors.Join(c.config(common, "config"), c.config(own, "config.worktree"))
}

// config adds a configuration file without what says that the working tree is elsewhere, or that there is none.
func (c gitCopy) config(dir, name string) (err error) {
	text, err := os.ReadFile(filepath.Join(dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	scratch, err := git.NewScratch("")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, scratch.Remove()) }()
	if err := scratch.Write(name, string(text)); err != nil {
		return err
	}
	for _, key := range []string{"core.worktree", "core.bare"} {
		const notSet = 5
		if _, err := git.Private(context.Background(), string(scratch)).Line("config", "--file", name, "--unset-all", key); err != nil && !git.Said(err, notSet) {
			return err
		}
	}
	if text, err = os.ReadFile(scratch.Path(name)); err != nil {
		return err
	}
	return c.add(entry{name: c.name + "/" + name, text: text})
}

// tree adds dir as the part of the repository at that prefix, which is empty or ends in a slash.
func (c gitCopy) tree(dir, prefix string, skip func(name string) bool) error {
	children, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	if !c.seen[prefix] {
		c.seen[prefix] = true
		if err := c.add(entry{name: strings.TrimSuffix(c.name+"/"+prefix, "/"), kind: fs.ModeDir, path: dir + string(filepath.Separator) + "."}); err != nil {
			return err
		}
	}
	for _, child := range children {
		name, path := prefix+child.Name(), filepath.Join(dir, child.Name())
		switch {
		case skip != nil && skip(name), c.seen[name], !travels(child.Type()):
		case name == "worktrees", !child.IsDir() && strings.HasSuffix(name, ".lock"): // these speak of this machine
		case strings.HasSuffix("/"+name, "/objects/info/alternates"):
			err = c.borrow(path, strings.TrimSuffix(name, "info/alternates"))
		case child.IsDir() && c.home.Is(path):
		case child.IsDir():
			err = c.tree(path, name+"/", skip)
		default:
			c.seen[name] = true
			err = c.add(entry{name: c.name + "/" + name, kind: child.Type(), path: path})
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// borrow adds the object stores that an alternates file lists, since a box cannot see them.
func (c gitCopy) borrow(list, prefix string) error {
	text, err := os.ReadFile(list)
	if c.borrowed++; err != nil || c.borrowed > maxAlternates {
		return err
	}
	for line := range strings.Lines(string(text)) {
		store := strings.TrimRight(line, "\r\n")
		if unquoted, err := strconv.Unquote(store); err == nil {
			store = unquoted
		}
		if store == "" || store[0] == '#' {
			continue
		}
		if !filepath.IsAbs(store) {
			store = filepath.Join(list, "..", "..", store)
		}
		// Its indexes of all packs and commits describe that store alone.
		err := c.tree(store, prefix, func(name string) bool {
			return strings.Contains(name, "multi-pack-index") || strings.Contains(name, "commit-graph")
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
