//go:build unix

package changes_test

import (
	"archive/tar"
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/changes"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/worktree/gittest"
)

func TestThePatchTurnsTheStartIntoTheWorkspace(t *testing.T) {
	for name, c := range map[string]struct{ setup, copied string }{
		"no repository": {someFiles, "."},
		"uncommitted":   {repository + "echo mine >> a; echo new > new", "."},
		"sub-folder":    {"git init -q; mkdir sub; cd sub; " + someFiles, "sub"},
		"sha256":        {"git init -q --object-format=sha256; " + someFiles, "."},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, c.setup, c.copied)
			s.inBox(everyKind)
			applied, _ := s.apply(changes.Request{Patch: "out"})
			want.Equal(t, applied.Branch, "")
			s.here("git apply '" + applied.Patch + "'")
			want.Equal(t, s.here(describe), s.inBox(describe))
		})
	}
}

func TestTheSummaryIsAgainstTheStartAndCountsWhatIsIgnored(t *testing.T) {
	s := newScene(t, repository+"echo mine >> b; echo new > new; echo secret > .git/info/exclude", ".")
	s.inBox(`printf 'a\nnew\nout/\n!keep.log\n' >> .gitignore; echo 21 >> a; printf '\0' > new; mkdir out; touch out/1 out/2 x.log keep.log secret forced.log
		git add -f forced.log; git commit -qm 'Force it'`)
	work := s.load()
	want.NoError(t, work.CountLines())
	want.Equal(t, listed(work), "m:.gitignore m:a a:forced.log a:keep.log m:new")
	want.Equal(t, work.Ignored, 4)
	want.Equal(t, work.Files[1], changes.File{Path: "a", Status: "modified", OldMode: "100644", Mode: "100644", Insertions: 1})
	want.Equal(t, work.Files[4].Binary, true)
	want.Equal(t, len(work.Commits), 1)
	made := work.Commits[0]
	want.Equal(t, made.ID+made.Author+made.Subject, s.inBox("git rev-parse HEAD")+"Ana <ana@example.com>Force it")
}

func TestAPlainFolderGetsAPatchThatReplacesNothing(t *testing.T) {
	s := newScene(t, someFiles, ".")
	applied, _ := s.apply(changes.Request{})
	want.Equal(t, applied, changes.Applied{Complete: true})

	s.inBox("echo c >> b; git init -q; git add -A; git commit -qm own")
	applied, notes := s.apply(changes.Request{Branch: "fix"})
	want.Contains(t, notes, "no branch was made")
	want.Equal(t, applied.Complete, false)
	patch, err := os.ReadFile("berth-fix.patch")
	want.NoError(t, err)
	want.Contains(t, string(patch), "\n+c\n")
	s.apply(changes.Request{})
	s.inBox("echo d >> b")
	_, err = s.load().Apply(changes.Request{})
	want.Code(t, err, protocol.CodeApplyConflict)
}

func archiveOf(t *testing.T, headers ...tar.Header) []byte {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, header := range headers {
		if want.NoError(t, archive.WriteHeader(&header)); header.Size > 0 {
			return out.Bytes()
		}
	}
	want.NoError(t, archive.Close())
	return out.Bytes()
}

func TestBadArchivesAreRefused(t *testing.T) {
	gittest.Isolate(t)
	load := func(workspace []byte) error {
		_, err := changes.Load(t.Context(), changes.Source{Start: opener(nil), Workspace: opener(workspace)})
		return err
	}
	for _, archive := range [][]byte{
		nil, bytes.Repeat([]byte("x"), 2000), archiveOf(t, tar.Header{Name: "a"})[:512], archiveOf(t, tar.Header{Name: "a", Size: 9}),
		archiveOf(t, tar.Header{Name: "a/../../x"}), archiveOf(t, tar.Header{Name: "/x"}),
		archiveOf(t, tar.Header{Name: "a", Typeflag: tar.TypeSymlink, Linkname: "b"}, tar.Header{Name: "a/x"}),
		archiveOf(t, tar.Header{Name: "a", Typeflag: tar.TypeLink, Linkname: "../x"}),
	} {
		want.Code(t, load(archive), protocol.CodeTransferFailed)
	}
	for _, header := range []tar.Header{{Name: strings.Repeat("a/", 201) + "a"}, {Name: strings.Repeat("a", 5000)}, {Name: "a", Size: 1 << 40}} {
		want.Code(t, load(archiveOf(t, header)), protocol.CodeLimitReached)
	}
	t.Setenv("PATH", "")
	want.Code(t, load(archiveOf(t)), protocol.CodeGitFailed)
}
