//go:build unix

package changes_test

import (
	"path/filepath"
	"runtime"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/changes"
	"github.com/berthworks/berth/internal/want"
)

var checkout = changes.Request{Checkout: true}

func TestCheckoutMergesIntoTheWorkingFiles(t *testing.T) {
	for _, setup := range []string{someFiles, repository} {
		s := newScene(t, setup+"mkdir -p old/er; touch old/er/x", ".")
		s.inBox(everyKind + "rm -r old; mkdir gone; touch gone/inside")
		const meanwhile = "echo 21 >> a; echo c >> b; touch mine; "
		s.here(meanwhile + "chmod 600 a")
		applied, _ := s.apply(checkout)
		want.Equal(t, applied.Patch, "")
		again, _ := s.apply(checkout)
		want.Equal(t, again, applied)
		want.Equal(t, s.here(describe), s.inBox(meanwhile+describe))
		want.Equal(t, s.here("ls -l a | cut -c1-10"), "-rw-------")
	}
}

func TestNamesThatAreNotUTF8AreMergedLikeAnyOthers(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("this system may refuse such names")
	}
	const odd = `o=$(printf 'caf\351'); `
	for _, setup := range []string{someFiles, repository} {
		s := newScene(t, setup+odd+`mkdir -p $o/$o plain/$o; touch $o/$o/$o plain/$o/x $o.folder $o.gone; echo a > $o.edited`, ".")
		s.inBox(odd + `rm -r $o plain $o.folder $o.gone; mkdir $o.folder; touch $o plain $o.folder/$o; echo b >> $o.edited`)
		s.apply(checkout)
		want.Equal(t, s.here(describe), s.inBox(describe))
	}
}

func TestAConflictNamesItsFilesAndChangesNothing(t *testing.T) {
	s := newScene(t, repository+"mkdir e; touch e/x; printf '\\0' > bin", ".")
	outside := t.TempDir()
	s.inBox("echo box >> a; echo box >> b; rm gone; echo box > new; echo box >> bin; touch fine d/through; rm -r e; touch e; mkdir data; touch data/x")
	s.here("echo me >> a; rm b; echo me >> gone; echo me > new; echo me >> bin; rm -r d; ln -s " + outside + " d; touch e/mine; mkdir data")
	t.Setenv("BERTH_HOME", filepath.Join(s.dir, "data"))
	want.Contains(t, s.refused(checkout, protocol.CodeApplyConflict), `"a" (changed on both sides), "b" (deleted here, changed in the box), `+
		`"bin" (changed on both sides), "d/through" (a file or link stands where its folder would be), `+
		`"data/x" (it would change git's or berth's own data), "e" (a folder with other files stands there), `+
		`"gone" (changed here, deleted in the box), "new" (added on both sides)`)
}

func TestALateFailureTakesTheCheckoutBack(t *testing.T) {
	s := newScene(t, repository+"touch .git/refs/heads/fix.lock", ".")
	s.inBox(everyKind)
	before := s.here(describe)
	_, err := s.load().Apply(changes.Request{Branch: "fix", Patch: filepath.Join(s.dir, "out"), Checkout: true})
	want.Contains(t, want.Code(t, err, protocol.CodeGitFailed).Message, "fix.lock")
	want.Equal(t, s.here(describe), before)
}
