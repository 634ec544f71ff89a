//go:build unix

package changes_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/changes"
	"github.com/berthworks/berth/internal/tartree"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/worktree"
	"github.com/berthworks/berth/internal/worktree/gittest"
)

const (
	someFiles  = "seq 20 > a; echo b > b; echo gone > gone; mkdir d; echo x > d/x; echo '*.log' > .gitignore; "
	repository = "git init -q; " + someFiles + "git add -A; git commit -qm first; "
	// everyKind makes every kind of change to someFiles.
	everyKind = `sed 's/^1$/one/' a > t; mv t a; rm gone; chmod +x b; rm -r d; ln -s a d; mkdir -p 'n é'; printf '\0\1\377' > 'n é/bin'
		printf 'x\r\ny\r\n' > crlf; : > empty; echo odd > "$(printf ':o"d\nd*')"; `
	// describe prints the names, modes and bytes of a folder's files.
	describe = `find . -name .git -prune -o -type l -exec echo link {} \; -exec readlink {} \; -o -type f -exec cksum {} \; -perm -100 -print -o -type d -print | sort`
)

// scene is a folder of the user's, and a box that began as a copy of it.
type scene struct {
	*testing.T
	dir, box string
	start    bytes.Buffer
}

// newScene runs setup in a new folder, and copies the part of it named copied.
func newScene(t *testing.T, setup, copied string) *scene {
	t.Helper()
	top := gittest.Isolate(t)
	gittest.Sh(t, top, setup)
	s := &scene{T: t, dir: filepath.Join(top, copied), box: t.TempDir()}
	want.NoError(t, worktree.Pack(&s.start, s.dir))
	want.NoError(t, tartree.Unpack(bytes.NewReader(s.start.Bytes()), s.box))
	t.Chdir(t.TempDir())
	return s
}

func (s *scene) here(script string) string  { s.Helper(); return gittest.Sh(s, s.dir, script) }
func (s *scene) inBox(script string) string { s.Helper(); return gittest.Sh(s, s.box, script) }

func opener(archive []byte) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }
}

func (s *scene) load() *changes.Work {
	s.Helper()
	var now bytes.Buffer
	want.NoError(s, tartree.Pack(&now, s.box))
	work, err := changes.Load(s.Context(), changes.Source{Box: "fix", Dir: s.dir, Start: opener(s.start.Bytes()), Workspace: opener(now.Bytes())})
	want.NoError(s, err)
	s.Cleanup(func() { want.NoError(s, work.Close()) })
	return work
}

func (s *scene) apply(r changes.Request) (applied changes.Applied, notes string) {
	s.Helper()
	work := s.load()
	applied, err := work.Apply(r)
	want.NoError(s, err)
	return applied, strings.Join(work.Notes, "\n")
}

// refused wants an apply to fail and to change nothing, in .git or outside it.
func (s *scene) refused(r changes.Request, code protocol.Code) (message string) {
	s.Helper()
	const all = "find . -type f -exec cksum {} + | sort; find . | sort"
	before := s.here(all)
	_, err := s.load().Apply(r)
	message = want.Code(s, err, code).Message
	want.Equal(s, s.here(all), before)
	written, err := os.ReadDir(".")
	want.NoError(s, err)
	want.Equal(s, len(written), 0)
	return message
}

func listed(work *changes.Work) string {
	var files []string
	for _, f := range work.Files {
		files = append(files, f.Status[:1]+":"+f.Path)
	}
	return strings.Join(files, " ")
}
