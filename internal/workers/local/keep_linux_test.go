//go:build amd64 || arm64

package local

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/tartree"
	"github.com/berthworks/berth/workers/provider"
)

// archiveOf packs a folder for a Seed.
func archiveOf(t testing.TB, dir string) string {
	archive, err := os.Create(filepath.Join(t.TempDir(), "seed.tar"))
	must(t, err)
	must(t, errors.Join(tartree.Pack(archive, dir), archive.Close()))
	return archive.Name()
}

func deleteLater(t testing.TB, p *local, name string) string {
	t.Cleanup(func() { must(t, p.DeleteSaved(patient(t), name)) })
	return name
}

func TestASnapshotIsFaithful(t *testing.T) {
	system := systemFolder(t, &distributionFolders)
	writeFiles(t, system, map[string]os.FileMode{"deleted": 0o644, "replaced/old": 0o644})
	p := open(t)
	b := boot(t, p, provider.Spec{})
	b.sh(`set -e; mkdir -p in/shut; echo text > in/file; ln in/file twin; ln -s nowhere link; mkfifo pipe
		printf start > sparse; printf middle | dd of=sparse bs=1M seek=4000 conv=notrunc; truncate -s 100G sparse
		chown -h 1000:2000 in/file link pipe in/shut || :; chmod 6751 in/file; chmod 0 in/shut; touch -h -d @1000.5 link in
		cd "$1"; rm -r deleted replaced; mkdir replaced; touch replaced/new`, system)
	const describe = `find . "$1" -mindepth 1 -printf '%p %y %m %U:%G %n %T@ %l\n' | sort; cat twin; stat -c %s sparse
		dd if=sparse bs=1M skip=4000 count=1 | head -c 6; [ $(stat -c %b sparse) -lt 10000 ]`
	want := b.sh(describe, system)
	must(t, p.Snapshot(patient(t), b.ref, deleteLater(t, p, "copy")))
	boot(t, p, provider.Spec{Seed: provider.Seed{Saved: "copy"}}).wantOutput(describe, want, system)
}

func TestAWorkspaceThatCannotBeKeptStaysInItsBox(t *testing.T) {
	p := open(t)
	b := boot(t, p, provider.Spec{})
	b.sh("echo work > file; echo setting > /etc/file")
	must(t, os.Symlink("nowhere", filepath.Join(p.dir, savedFolder, "blocked")))
	_, err := p.RemoveKeeping(patient(t), b.ref, "blocked")
	wantRefusal(t, err, protocol.CodeRestorePointFailed, "--purge")
	boot(t, p, provider.Spec{Ref: b.ref}).wantOutput("cat file /etc/file", "work\nsetting\n")

	for _, name := range []string{"", "../boxes", "Upper", "a.partial"} {
		wantRefusal(t, p.DeleteSaved(patient(t), name), protocol.CodeInvalidRequest, "lower-case")
	}
}

func TestAnArchiveOfWhatIsRemovedMeanwhileFails(t *testing.T) {
	p := open(t)
	b := boot(t, p, provider.Spec{})
	b.sh("head -c 4000000 /dev/zero > first; touch second")
	archive, err := p.ReadWorkspace(patient(t), b.ref)
	must(t, err)
	defer archive.Close()
	_, err = archive.Read(make([]byte, 1))
	must(t, errors.Join(err, p.Remove(patient(t), b.ref)))
	if _, err := io.Copy(io.Discard, archive); !errors.Is(err, tartree.ErrUnsteady) {
		t.Errorf("the archive ended with %v", err)
	}
}
