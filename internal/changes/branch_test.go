//go:build unix

package changes_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/changes"
	"github.com/berthworks/berth/internal/want"
)

var toFix = changes.Request{Branch: "fix"}

func TestTheBranchHoldsTheCommitsAndThenWhatWasUncommitted(t *testing.T) {
	for name, c := range map[string]struct{ setup, copied, inBox string }{
		"ordinary": {repository, ".", ""},
		"detached": {repository, ".", "git checkout -q --detach; "},
		"sha256":   {"git init -q --object-format=sha256; " + repository, ".", ""},
		"shallow":  {"mkdir o; cd o; " + repository + "git commit -qm 2 --allow-empty; git clone -q --depth 1 \"file://$PWD\" ../c", "c", ""},
		"partial":  {"mkdir o; cd o; " + repository + "echo 2 >> b; git commit -qam 2; git config uploadpack.allowFilter true; git clone -q --filter=blob:none \"file://$PWD\" ../c", "c", ""},
		"worktree": {"mkdir o; cd o; " + repository + "git worktree add -qb w '../w:\"x'", `w:"x`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, c.setup, c.copied)
			made := s.inBox(c.inBox + "echo c > c; git add c; git commit -qm second; git gc -q; git rev-parse HEAD")
			s.inBox(everyKind)
			const checkout = `git rev-parse HEAD; cksum < "$(git rev-parse --git-path index)"; ` + describe
			before := s.here(checkout)
			applied, notes := s.apply(changes.Request{})
			want.Equal(t, notes, "")
			want.Equal(t, applied, changes.Applied{Branch: "berth/fix", Commit: s.here("git rev-parse berth/fix"), Complete: true})
			want.Equal(t, s.here(checkout), before)
			want.Equal(t, s.here("git fsck; git log -1 --format='%P %an' berth/fix"), made+" berth")
			want.Equal(t, s.here("git checkout -q berth/fix; "+describe), s.inBox(describe))
		})
	}
}

func TestRepeatingIsHarmlessAndAnythingElseConflicts(t *testing.T) {
	s := newScene(t, repository+"git config user.name Bo; git config user.email bo@example.com; git branch berth", ".")
	s.inBox("echo c >> b")
	t.Setenv("GIT_AUTHOR_DATE", "2020-01-01T00:00:00Z")
	first, _ := s.apply(toFix)
	want.Equal(t, s.here("git log -1 --format=%an fix"), "Bo")
	t.Setenv("GIT_AUTHOR_DATE", "2021-01-01T00:00:00Z")
	again, _ := s.apply(toFix)
	want.Equal(t, again, first)

	s.inBox("echo d >> b")
	want.Contains(t, s.refused(changes.Request{Branch: "fix", Patch: "out", Checkout: true}, protocol.CodeApplyConflict), `"fix" exists`)
	s.refused(changes.Request{Branch: "main"}, protocol.CodeApplyConflict)
	s.refused(changes.Request{}, protocol.CodeApplyConflict)
	s.refused(changes.Request{Branch: "a..b"}, protocol.CodeInvalidRequest)
}

func TestEditsThatWereUncommittedAtTheStartComeOnlyWithTheBoxsOwn(t *testing.T) {
	s := newScene(t, repository+"echo mine >> a; echo mine >> b; rm gone; touch notes", ".")
	s.inBox("echo box >> b; git rm -q --cached d/x; git commit -qm untrack")
	_, notes := s.apply(toFix)
	want.Equal(t, s.here("git diff --name-status main fix; git show fix:b"), "M\tb\nD\td/x\nb\nmine\nbox")
	want.Contains(t, notes, `with the box's: "b"`)
	want.Contains(t, notes, `lacks that difference: "a", "gone", "notes"`)
}

func TestOtherBranchesStashesAndARewrittenHistoryAreNotLost(t *testing.T) {
	s := newScene(t, repository, ".")
	s.inBox(`git checkout -qb 'try/$x'; git commit -qm try --allow-empty; git tag -a v1 -m v1; git checkout -q main
		echo 1 >> b; git stash -q; echo 2 >> b; git stash -q; git commit -q --amend -m reworded`)
	applied, notes := s.apply(toFix)
	want.Equal(t, len(applied.OtherBranches), 3)
	want.Equal(t, s.here("git rev-parse fix fix-try--x fix-stash fix-stash-1"), s.inBox("git rev-parse HEAD 'try/$x' stash@{0} stash@{1}"))
	want.Contains(t, notes, "rewrote")
	want.Contains(t, notes, `not the tags: "v1"`)
}

func TestARepositoryWithoutCommits(t *testing.T) {
	s := newScene(t, "git init -q; "+someFiles, ".")
	s.inBox("rm gone; touch new")
	s.refused(changes.Request{Branch: "main"}, protocol.CodeApplyConflict)
	s.apply(toFix)
	want.Equal(t, s.here("git ls-tree -r --name-only fix | xargs"), ".gitignore a b d/x new")
	made := s.inBox("git add -A; git commit -qm root; git rev-parse HEAD")
	applied, _ := s.apply(changes.Request{})
	want.Equal(t, applied.Commit, made)
}

func TestASubFolderIsAppliedInItsPlace(t *testing.T) {
	s := newScene(t, repository, "d")
	s.inBox("echo y >> x; touch new out.log; git init -q; git add x; git commit -qm own")
	applied, _ := s.apply(toFix)
	want.Equal(t, s.here("git diff --name-status main fix; git rev-parse fix^"), "A\td/new\nM\td/x\n"+s.here("git rev-parse main"))
	want.Equal(t, applied.OtherBranches, []changes.Branch{{Name: "fix-main", Commit: s.inBox("git rev-parse HEAD"), From: "refs/heads/main"}})
}

func TestABoxThatBeganEmptyAndClonedTheRepository(t *testing.T) {
	s := newScene(t, repository, ".")
	s.start.Reset()
	made := s.inBox("git commit -qm second --allow-empty; echo c >> b; rm gone; git rev-parse HEAD")
	s.apply(toFix)
	want.Equal(t, s.here("git diff --name-status main fix; git rev-parse fix^"), "M\tb\nD\tgone\n"+made)
}

func TestWorkInASubmoduleIsReported(t *testing.T) {
	s := newScene(t, "mkdir lib top; cd lib; "+repository+"cd ../top; git init -q; git submodule -q add ../lib sub; git commit -qm top", "top")
	s.inBox("touch new; echo c >> sub/b")
	applied, notes := s.apply(toFix)
	want.Equal(t, applied.Complete, false)
	want.Contains(t, notes, `inside submodules, which --checkout or --patch bring back: "sub/b"`)
	want.Equal(t, s.here("git diff --name-only main fix"), "new")
	applied, _ = s.apply(changes.Request{Branch: "fix", Checkout: true})
	want.Equal(t, applied.Complete, true)
	want.Equal(t, s.here("cat sub/b"), "b\nc")
	s.inBox("git -C sub commit -qam inner")
	want.Contains(t, s.load().Notes[0], `".git/modules/sub"`)
}

func TestNeitherTheBoxsNorTheUsersHooksAndFiltersRun(t *testing.T) {
	mark := filepath.Join(t.TempDir(), "ran")
	arm := `printf '#!/bin/sh\ntouch ` + mark + `\n' > .git/trap; chmod +x .git/trap; mkdir -p .git/hooks
		for hook in reference-transaction post-checkout post-commit post-index-change; do cp .git/trap .git/hooks/$hook; done
		for key in core.fsmonitor filter.x.clean filter.x.smudge diff.x.textconv diff.external merge.x.driver; do git config $key "$PWD/.git/trap"; done
		git config core.autocrlf true; `
	s := newScene(t, repository+arm, ".")
	s.inBox(arm + `echo '* text filter=x diff=x merge=x' > .gitattributes; printf 'x\r\n' > crlf; echo 21 >> a; mkdir .GIT 'git~1'; touch .GIT/config 'git~1/x'; ln -s ../.. up`)
	s.here("(echo 0; seq 20) > a")
	applied, notes := s.apply(changes.Request{Branch: "fix", Patch: "out", Checkout: true})
	want.Equal(t, applied.Complete, false)
	want.Contains(t, notes, `such names: ".GIT/config", "git~1/x"`)
	want.Contains(t, notes, `out of the folder: "up"`)
	want.Equal(t, s.here("git cat-file -s fix:crlf; wc -c < crlf | xargs; test ! -e .GIT"), "3\n3")
	_, err := os.Stat(mark)
	want.Equal(t, os.IsNotExist(err), true)
	s.here("git branch armed; test -e " + mark)
}

func TestUnsoundObjectsDoNotEnterTheRepository(t *testing.T) {
	const commitTree = `git update-ref HEAD $(git commit-tree -p HEAD -m bad $tree)`
	const object = `path() { echo .git/objects/$(git rev-parse $1 | sed 's,..,&/,'); }; echo c > c; echo e > e; git add c e; git commit -qm more; `
	for name, script := range map[string]string{
		"a .git in a tree": `tree=$(printf '040000 tree %s\t.Git\n' $(git rev-parse HEAD:d) | git mktree); ` + commitTree,
		"a forged object":  object + "cp -f $(path HEAD:e) $(path HEAD:c)",
		"a missing commit": object + "rm -f $(path HEAD)",
		"alternates":       object + "mv .git/objects .git/moved; mkdir -p .git/objects/info; echo $PWD/.git/moved > .git/objects/info/alternates; git fsck",
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, repository, ".")
			s.inBox(script + "; echo c >> b")
			want.Contains(t, s.refused(toFix, protocol.CodeGitFailed), "damaged or unsafe")
			applied, _ := s.apply(changes.Request{Patch: "out"})
			want.Equal(t, applied.Complete, false)
		})
	}
}

func TestADotGitThatPointsElsewhereIsNotFollowed(t *testing.T) {
	for _, point := range []string{"echo gitdir: $to > .git", "ln -s $to .git"} {
		s := newScene(t, repository, ".")
		s.inBox("git commit -qm hidden --allow-empty; to=" + t.TempDir() + "/git; mv .git $to; touch new; " + point)
		_, notes := s.apply(toFix)
		want.Contains(t, notes, "not followed")
		want.Equal(t, s.here("git rev-parse fix^; git diff --name-only main fix"), s.here("git rev-parse main")+"\nnew")
	}
}

func TestNewObjectsAreLimitedOnBothSides(t *testing.T) {
	packed, each := *changes.MaxPackBytes, *changes.MaxObjectBytes
	want.Equal(t, []int64{packed, each}, []int64{16 << 30, 1536 << 20})
	t.Cleanup(func() { *changes.MaxPackBytes, *changes.MaxObjectBytes = packed, each })
	const object = 2 << 20
	s := newScene(t, repository, ".")
	s.inBox(fmt.Sprintf("head -c %d /dev/zero > big; git add big; git commit -qm big; git rm -q big; git commit -qm less", object))

	*changes.MaxObjectBytes = object - 1
	want.Contains(t, s.refused(toFix, protocol.CodeGitFailed), "over limit")
	*changes.MaxObjectBytes, *changes.MaxPackBytes = object+4096, 0
	var size int64
	_, err := fmt.Sscanf(s.refused(toFix, protocol.CodeGitFailed), "the box's new git objects have %d bytes", &size)
	want.NoError(t, err)
	*changes.MaxPackBytes = size - 1
	s.refused(toFix, protocol.CodeGitFailed)
	*changes.MaxPackBytes = size
	s.apply(toFix)
	want.Equal(t, s.here("git cat-file -s fix^:big"), fmt.Sprint(object))
}
