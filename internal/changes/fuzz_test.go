package changes

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/testimage"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/worktree/git"
)

func readWorkspace(t *testing.T, archive []byte) (*Work, *snapshot, error) {
	w := &Work{ctx: t.Context(), scratch: git.Scratch(t.TempDir())}
	var err error
	w.spool, err = newSpool(w.scratch.Path("spool"))
	want.NoError(t, err)
	t.Cleanup(func() { _ = w.spool.file.Close() })
	s, err := w.read(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }, false)
	return w, s, err
}

// FuzzWorkspace wants no file of a box's archive to lie outside the workspace, in a repository's data or behind a link.
func FuzzWorkspace(f *testing.F) {
	testfuzz.AddScripts(f)
	f.Fuzz(func(t *testing.T, script string) {
		_, s, err := readWorkspace(t, testfuzz.Site{}.Archive(t, script))
		if testfuzz.Refused(t, err) {
			return
		}
		for name := range s.files {
			steps := strings.Split(name, "/")
			for i, step := range steps {
				if slices.Contains([]string{"", ".", "..", ".git"}, step) || s.files[path.Join(steps[:i]...)].exists() {
					t.Fatalf("it holds %q", name)
				}
			}
		}
	})
}

// FuzzRefs wants nothing but ids to be taken from a box's refs, since they are handed to git.
func FuzzRefs(f *testing.F) {
	id := strings.Repeat("a", 40)
	f.Add("ref: refs/heads/a\n", id+" refs/heads/a\n^"+id, id, id+" "+id+" a\n"+id+" --all b\n", "")
	f.Add("ref: HEAD", "--all refs/a", "ref: refs/b", "", "objectFormat = sha256")
	f.Fuzz(func(t *testing.T, head, packed, loose, stash, config string) {
		var entries []testimage.Entry
		for name, text := range map[string]string{"HEAD": head, "packed-refs": packed, "refs/b": loose, "shallow": loose, "logs/refs/stash": stash, "config": config} {
			entries = append(entries, testimage.File(".git/"+name, text))
		}
		w, s, err := readWorkspace(t, testimage.Pack(entries))
		want.NoError(t, err)
		r, err := w.parseRefs(s)
		want.NoError(t, err)
		for _, found := range slices.Concat(slices.Collect(maps.Values(r.ids)), r.shallow, []string{cmp.Or(r.head, id)}) {
			want.Equal(t, isID(found), true)
		}
	})
}
