package worktree

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/berthworks/berth/internal/worktree/git"
)

// ignoreRules says what git ignores in one working tree. A repository inside it has rules of its own.
type ignoreRules struct {
	dir, prefix string
	ignored     map[string]bool // by name in the archive; nil until git has been asked
}

func (r *ignoreRules) ignores(name string) bool { return r.ignored[name] || r.ignored[r.prefix+"."] }

func (r *ignoreRules) load(run git.Runner) error {
	// Names must come back as the file system spells them.
	names, err := run.Records("", "-c", "core.precomposeUnicode=false", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
	r.ignored = make(map[string]bool, len(names))
	for _, name := range names {
		r.ignored[r.prefix+strings.TrimSuffix(name, "/")] = true
	}
	return err
}

// loadWithoutRepository lends the folder an empty repository, unless git has been asked already.
func (r *ignoreRules) loadWithoutRepository() (err error) {
	if r.ignored != nil {
		return nil
	}
	scratch, err := git.NewScratch("")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, scratch.Remove()) }()
	if err := scratch.Init(".", "sha1"); err != nil {
		return err
	}
	return r.load(git.Private(context.Background(), r.dir).With("GIT_DIR="+string(scratch), "GIT_WORK_TREE="+r.dir))
}

// rulesAbove returns the rules for a top folder that is no repository itself.
func rulesAbove(dir string) (*ignoreRules, error) {
	rules := &ignoreRules{dir: dir}
	run := git.User(context.Background(), dir)
	if inside, err := InRepository(run, dir); err != nil || !inside {
		return rules, err
	}
	return rules, rules.load(run)
}

// InRepository reports whether dir is part of a repository's working tree. A folder that the repository ignores is not,
// such as any project below a home that is itself a repository. Run runs git in dir.
func InRepository(run git.Runner, dir string) (bool, error) {
	for above := dir; ; above = filepath.Dir(above) {
		if _, err := os.Lstat(filepath.Join(above, ".git")); err == nil {
			break
		} else if above == filepath.Dir(above) {
			return false, nil
		}
	}
	where, err := run.Line("rev-parse", "--is-inside-work-tree", "--show-prefix")
	switch inside, prefix, _ := strings.Cut(where, "\n"); {
	case git.NoRepository(err):
		return false, nil
	case err != nil || inside != "true":
		return false, err
	case prefix == "":
		return true, nil
	}
	if _, err = run.Line("check-ignore", "-q", "."); git.Said(err, 1) {
		return true, nil
	}
	return false, err
}
