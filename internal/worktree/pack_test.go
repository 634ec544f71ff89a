//go:build unix

package worktree_test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/tartree"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/worktree"
	"github.com/berthworks/berth/internal/worktree/gittest"
)

const (
	listFiles = `find . -name .git -prune -o ! -type d -print | cut -c3- | sort | xargs`
	commitAll = "git add -A; git commit -qm first; "
)

func copyOf(t *testing.T, dir string) string {
	t.Helper()
	var archive bytes.Buffer
	want.NoError(t, worktree.Pack(&archive, dir))
	box := t.TempDir()
	want.NoError(t, tartree.Unpack(&archive, box))
	return box
}

func TestPackLeavesOutWhatGitIgnores(t *testing.T) {
	const rules = `printf '\357\273\277*.log\r\n!keep.log\r\nbuild/\r\n' > .gitignore; mkdir -p build a/b/build; echo /x > a/.gitignore
		touch x a.log keep.log build/o a/x a/y a/b/x a/b/c.log a/b/build/o; `
	for name, c := range map[string]struct{ script, copied, files string }{
		"no repository":      {rules, ".", ".gitignore a/.gitignore a/b/x a/y keep.log x"},
		"only a nested file": {"mkdir a; echo x > a/.gitignore; touch x a/x a/y", ".", "a/.gitignore a/y x"},
		"tracked and excluded": {rules + "git init -q; touch build/p; git add -f a.log build/o; echo y > .git/info/exclude",
			".", ".gitignore a.log a/.gitignore a/b/x build/o keep.log x"},
		"untracked sub-folder": {rules + "git init -q", "a", ".gitignore b/x y"},
		"tracked sub-folder":   {rules + "git init -q; git add -f a/b/c.log", "a/b", "c.log x"},
		"ignored sub-folder":   {rules + "git init -q; touch build/b.log", "build", "b.log o"},
		"all of a sub-folder":  {rules + "git init -q; mkdir logs; touch logs/a.log", "logs", ""},
		"nested repository": {"git init -q; echo '*.log' > .gitignore; git init -q v/in; echo o > v/in/.gitignore; touch v/a.log v/in/o v/in/a.log",
			".", ".gitignore v/in/.gitignore v/in/a.log"},
		"dangling .git": {"echo gitdir: /nowhere > .git; echo o > .gitignore; touch o p", ".", ".gitignore p"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := gittest.Isolate(t)
			gittest.Sh(t, dir, c.script)
			want.Equal(t, gittest.Sh(t, copyOf(t, filepath.Join(dir, c.copied)), listFiles), c.files)
		})
	}
}

func TestARepositoryWorksWithoutWhatLayOutsideIt(t *testing.T) {
	const origin = "git init -q lib; cd lib; echo l > l; " + commitAll + "cd ..; git init -q main; cd main; echo f > f; git submodule -q add ../lib sub; " + commitAll
	for name, c := range map[string]struct{ script, copied, branch, inner string }{
		"superproject":     {"touch .git/index.lock", "main", "main", "sub"},
		"submodule":        {"", "main/sub", "main", "."},
		"linked worktree":  {"git worktree add -q ../side; cd ../side; git submodule -q update --init; touch ../main/.git/MERGE_HEAD", "side", "side", "sub"},
		"of a bare one":    {"git clone -q --bare . ../bare; git -C ../bare worktree add -q ../side", "side", "side", "."},
		"borrowed objects": {"git clone -q --shared . ../one; git clone -q --shared ../one ../two", "two", "main", "."},
		"linked .git":      {"cd ../lib; mv .git ../apart; ln -s ../apart .git", "lib", "main", "."},
	} {
		t.Run(name, func(t *testing.T) {
			dir := gittest.Isolate(t)
			gittest.Sh(t, dir, origin+c.script)
			gittest.Sh(t, filepath.Join(dir, c.copied), "touch new")
			box := copyOf(t, filepath.Join(dir, c.copied))
			gittest.Sh(t, dir, "rm -rf ./*")
			want.Equal(t, gittest.Sh(t, box, "git fsck; git branch --show-current; git status --short"), c.branch+"\n?? new")
			want.Equal(t, gittest.Sh(t, box, commitAll+"git log -1 --format=%p | wc -w"), "1")
			want.Equal(t, gittest.Sh(t, filepath.Join(box, c.inner), "git fsck; git rev-parse --show-prefix; git status --short"), "")
		})
	}
}

func TestPackKeepsBytesModesAndLinksAndNeedsNoGitForAPlainFolder(t *testing.T) {
	dir := gittest.Isolate(t)
	long := strings.Repeat("é", 100)
	gittest.Sh(t, dir, `mkdir empty data; touch data/admin.token; mkfifo pipe; ln -s /etc out; echo x > `+long+`
		i=0; while [ $i -lt 300 ]; do i=$((i+1)); echo $i > f$i; done; chmod 751 f1; head -c 3000001 /dev/urandom > f20`)
	t.Setenv("BERTH_HOME", filepath.Join(dir, "data"))
	path := os.Getenv("PATH")
	t.Setenv("PATH", "")
	box := copyOf(t, dir)
	want.Code(t, worktree.Pack(io.Discard, filepath.Join(dir, "data")), protocol.CodeFileRefused)
	t.Setenv("PATH", path)

	const describe = "ls; readlink out; ls -l f1 | cut -c1-10; cksum f* " + "é*"
	gittest.Sh(t, dir, "rm -r pipe data")
	want.Equal(t, gittest.Sh(t, box, describe), gittest.Sh(t, dir, describe))

	var archive bytes.Buffer
	want.NoError(t, worktree.Pack(&archive, dir))
	first, err := tar.NewReader(&archive).Next()
	want.NoError(t, err)
	want.Equal(t, first.Format, tar.FormatUSTAR)
}

func TestPackSaysWhyItFails(t *testing.T) {
	dir := gittest.Isolate(t)
	gittest.Sh(t, dir, "touch .gitignore; mkdir -p deep/"+strings.Repeat("d/", 201))
	want.Code(t, worktree.Pack(io.Discard, filepath.Join(dir, "missing")), protocol.CodeFileNotFound)
	want.Code(t, worktree.Pack(io.Discard, filepath.Join(dir, ".gitignore")), protocol.CodeFileRefused)
	want.Code(t, worktree.Pack(io.Discard, filepath.Join(dir, "deep")), protocol.CodeLimitReached)
	r, w := io.Pipe()
	want.NoError(t, r.Close())
	want.Equal(t, worktree.Pack(w, filepath.Join(dir, "deep/d/d/d")), io.ErrClosedPipe)
	t.Setenv("PATH", "")
	want.Code(t, worktree.Pack(io.Discard, dir), protocol.CodeGitFailed)
}

func BenchmarkPack10000Files(b *testing.B) {
	dir := gittest.Isolate(b)
	for i := range 10000 {
		folder := filepath.Join(dir, fmt.Sprint(i/100))
		want.NoError(b, os.MkdirAll(folder, 0o755))
		want.NoError(b, os.WriteFile(filepath.Join(folder, fmt.Sprint(i)), make([]byte, 1000), 0o644))
	}
	pack := func(b *testing.B) {
		for b.Loop() {
			want.NoError(b, worktree.Pack(io.Discard, dir))
		}
	}
	b.Run("cp", func(b *testing.B) {
		for b.Loop() {
			gittest.Sh(b, b.TempDir(), "cp -r '"+dir+"' copy")
		}
	})
	b.Run("plain", pack)
	gittest.Sh(b, dir, "git init -q; echo '*.log' > .gitignore")
	b.Run("repository", pack)
}
