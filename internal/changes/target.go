package changes

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/berthworks/berth/internal/worktree"
	"github.com/berthworks/berth/internal/worktree/git"
)

// target is the user's repository.
type target struct {
	git.Runner
	top    string
	prefix string // from top to the copied folder: empty, or ending in a slash
	common string // its .git, or that of its main worktree
	format string
	head   string // empty before the first commit
}

func findTarget(ctx context.Context, dir string) (*target, error) {
	if dir == "" {
		return nil, nil
	}
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	t := &target{Runner: git.User(ctx, dir)}
	if inside, err := worktree.InRepository(t.Runner, dir); err != nil || !inside {
		return nil, err
	}
	// One question each, since a path may hold a line break.
	for question, answer := range map[string]*string{
		"--show-toplevel": &t.top, "--show-prefix": &t.prefix, "--git-common-dir": &t.common, "--show-object-format": &t.format,
	} {
		if *answer, err = t.Line("rev-parse", "--path-format=absolute", question); err != nil {
			return nil, err
		}
	}
	// In a sub-folder, index-pack would put the pack in a new .git there.
	t.Runner = git.User(ctx, t.top)
	if t.head, err = t.Line("rev-parse", "--quiet", "--verify", "HEAD^{commit}"); err != nil && !git.Said(err, 1) {
		return nil, err
	}
	return t, nil
}

// lend lets the object store in a temporary folder read the target's objects.
func (t *target) lend(scratch git.Scratch, objects string) error {
	return scratch.Write(objects+"/info/alternates", quoted(filepath.Join(t.common, "objects"))+"\n")
}

// refs returns the ids of its refs, by full name.
func (t *target) refs() (map[string]string, error) {
	listing, err := t.Output("", "for-each-ref", "--format=%(objectname) %(refname)")
	ids := map[string]string{}
	for line := range strings.Lines(listing) {
		id, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		ids[name] = id
	}
	return ids, err
}

// identity returns the user as an "AUTHOR" or "COMMITTER" with the present time, or nothing if git would have to guess.
func (t *target) identity(role string) (string, error) {
	identity, err := t.Line("-c", "user.useConfigOnly=true", "var", "GIT_"+role+"_IDENT")
	if git.Said(err, 128) {
		return "", nil
	}
	return identity, err
}

// readIfThere returns nothing for a missing file.
func readIfThere(path ...string) (string, error) {
	text, err := os.ReadFile(filepath.Join(path...))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return string(text), err
}
