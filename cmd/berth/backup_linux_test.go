package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/hostfs"
	"github.com/berthworks/berth/internal/want"
)

// ordinaryUser is nobody if the test runs as root.
func ordinaryUser(t *testing.T) *user {
	dir, err := os.MkdirTemp("", "berth-user-")
	want.NoError(t, err)
	t.Cleanup(func() { want.NoError(t, hostfs.RemoveAll(filepath.Dir(dir), dir)) })
	u := userIn(t, dir)
	if os.Getuid() == 0 {
		const nobody = 65534
		u.creds = &syscall.Credential{Uid: nobody, Gid: nobody}
		want.NoError(t, os.Chown(dir, nobody, nobody))
	}
	return u
}

func (u *user) restore(backup string) outcome {
	command := u.command("restore", "-")
	command.Stdin = strings.NewReader(backup)
	return outcomeOf(command)
}

func TestSavedFilesGoFromRootToAnOrdinaryUserAndBack(t *testing.T) {
	needBoxes(t)
	u := newUser(t)
	u.must("run", "--name", "dev", "--", "sh", "-c", "mkdir d; echo work > d/file; chown 7:7 d/file 2>/dev/null; chmod 0 d")
	for _, next := range []*user{ordinaryUser(t), newUser(t)} {
		got := next.restore(u.must("backup", "-"))
		want.Equal(t, got.stderr, "")
		u.must("rm", "--purge", "dev")
		u = next
	}
	u.must("undelete", "dev")
	want.Equal(t, u.must("exec", "dev", "--", "sh", "-c", "stat -c %u:%a d; echo more >> d/file; cat d/file"), "0:0\nwork\nmore\n")
}

func TestARestoreThatIsKilledTakesEffectWholeOrNotAtAll(t *testing.T) {
	needBoxes(t)
	original := newUser(t)
	original.must("run", "--name", "dev", "--", "touch", "work")
	backup := original.must("backup", "-")
	for _, point := range []string{"restore.unpacked", "restore.built", "restore.moving"} {
		u, points := newUser(t), t.TempDir()
		want.NoError(t, os.WriteFile(filepath.Join(points, "armed"), []byte(point), 0o600))
		u.env = []string{"BERTH_CRASHPOINTS=" + points}
		want.Equal(t, u.restore(backup).status, -1)
		u.env = nil
		switch point {
		case "restore.unpacked":
			u.refused(protocol.CodeBoxNotFound, "show", "dev")
		case "restore.built":
			want.Equal(t, u.restore(backup).stderr, "")
		default:
			u.must("undelete", "dev")
		}
		left, _ := filepath.Glob(filepath.Join(u.home, ".berth-*"))
		want.Equal(t, left, nil)
	}
}

func TestARestoredCopyBesideTheOriginalHarmsNoneOfItsBoxes(t *testing.T) {
	needBoxes(t)
	original, restored, project := newUser(t), newUser(t), t.TempDir()
	want.NoError(t, os.WriteFile(filepath.Join(project, "file"), []byte("before\n"), 0o644))
	original.must("run", "--name", "old", "--copy", project, "--", "sh", "-c", "echo after > file")
	live := []string{"removed", "adopted", "left"}
	for _, name := range live {
		original.must("up", name, "--as", "editor")
		// Only a box whose processes have gone on keeps this.
		original.must("exec", name, "--", "touch", "/dev/shm/alive")
	}
	file := filepath.Join(t.TempDir(), "backup")
	summary := decode[protocol.Backup](t, original.must("backup", "--json", file))
	info, err := os.Stat(file)
	want.NoError(t, err)
	want.Equal(t, [2]int64{info.Size(), int64(info.Mode())}, [2]int64{summary.Size, 0o600})
	original.refused(protocol.CodeFileRefused, "backup", file)
	original.refused(protocol.CodeFileNotFound, "backup", file+"s/none")
	original.must("backup", "--force", file)
	beside, _ := os.ReadDir(filepath.Dir(file))
	want.Equal(t, len(beside), 1)
	original.refused(protocol.CodeHomeInUse, "restore", file)
	restored.refused(protocol.CodeFileRefused, "restore", project)
	want.Equal(t, decode[protocol.Restored](t, restored.must("restore", "--json", file)).UnknownBoxes, len(live))

	want.Contains(t, restored.must("diff", "old"), "-before\n+after\n")
	restored.must("apply", "old", "--patch", filepath.Join(project, "patch"))
	original.must("undelete", "old")
	original.must("exec", "old", "--", "touch", "/dev/shm/alive")
	restored.must("undelete", "old")
	restored.must("exec", "old", "--", "sh", "-c", "echo copy > file")
	restored.must("rm", "old")
	restored.refused(protocol.CodeBoxNotAdopted, "exec", "left", "--", "true")
	restored.must("rm", "--purge", "removed")
	want.Equal(t, restored.must("adopt", "adopted"), "adopted is gone\n")
	restored.must("server", "stop")
	restored.must("gc", "--force")
	want.Contains(t, restored.must("why", "left"), "belongs to the original")
	restored.must("replay")

	for _, name := range append(live, "old") {
		original.must("exec", name, "--", "test", "-e", "/dev/shm/alive")
	}
	want.Equal(t, original.must("exec", "old", "--", "cat", "file"), "after\n")
	original.wantOnlyWhatTheLedgerHolds(decode[[]protocol.Box](t, original.must("ls", "--all", "--json")))
}
