package main

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

// flipByteAt changes one bit of the log's file, where it first holds the text.
func (u *user) flipByteAt(text string) {
	blocks, _ := filepath.Glob(filepath.Join(u.home, "log", "jetstream", "*", "streams", "*", "msgs", "*.blk"))
	want.Equal(u.t, len(blocks), 1)
	file, err := os.OpenFile(blocks[0], os.O_RDWR, 0)
	want.NoError(u.t, err)
	defer file.Close()
	stored, err := os.ReadFile(blocks[0])
	want.NoError(u.t, err)
	offset := bytes.Index(stored, []byte(text))
	_, err = file.WriteAt([]byte{stored[offset] ^ 1}, int64(offset))
	want.NoError(u.t, err)
}

func TestAFlippedByteIsNamedAndRepairedWithALossRecord(t *testing.T) {
	t.Parallel()
	needBoxes(t)
	u := newUser(t)
	u.must("up", "dev")
	u.must("attach", "dev", "--as", "unlucky") // commit 5, event 7
	u.must("exec", "dev", "--", "sh", "-c", "echo kept > file")
	want.Equal(t, decode[protocol.Repair](t, u.must("repair", "--json")).Repaired, false)

	u.must("ls")
	u.flipByteAt("unlucky")
	want.Contains(t, u.refused(protocol.CodeLogDamaged, "replay").Message, "at commit 5:")
	want.Contains(t, u.try("doctor").stdout, "berth repair")
	u.must("server", "stop")
	refusal := u.refused(protocol.CodeLogDamaged, "ls")
	want.Contains(t, refusal.Message, "at commit 5:")
	want.Contains(t, refusal.Remedy, "berth repair")

	const loss = "lost: commit 5, with event 7\n"
	want.Contains(t, u.must("repair"), loss)
	kept, _ := filepath.Glob(filepath.Join(u.home, "damaged", "*", "log"))
	want.Equal(t, len(kept), 1)
	want.Equal(t, u.must("exec", "dev", "--", "cat", "file"), "kept\n")
	want.Contains(t, u.must("replay"), loss)
	want.Contains(t, u.must("events"), "log.repaired")
}

func TestALostLogIsNotTakenForANewHome(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.must("ls")
	u.must("server", "stop")
	for _, part := range []string{"log", "projections"} {
		want.NoError(t, os.RemoveAll(filepath.Join(u.home, part)))
	}
	want.Contains(t, u.refused(protocol.CodeLogDamaged, "ls").Message, "data was lost")
	u.must("repair")
	u.must("ls")
}

func fillDisk(t *testing.T, path string) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	want.NoError(t, err)
	defer file.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	want.Contains(t, err.Error(), "no space left")
}

func userOnSmallDisk(t *testing.T) (u *user, filler string) {
	disk := t.TempDir()
	want.NoError(t, syscall.Mount("small", disk, "tmpfs", 0, "size=160m"))
	t.Cleanup(func() { want.NoError(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	return userIn(t, disk), filepath.Join(disk, "filler")
}

func TestAFullDiskRefusesNewWorkAndLosesNothing(t *testing.T) {
	t.Parallel()
	if !inOwnNamespaces(t, 0) {
		return
	}
	u, filler := userOnSmallDisk(t)
	for _, name := range []string{"one", "two", "three"} {
		u.must("up", name)
	}
	fillDisk(t, filler)
	u.refused(protocol.CodeDiskFull, "up", "four")
	u.must("rm", "one")
	want.Equal(t, decode[protocol.ServerStatus](t, u.must("server", "status", "--json")).LowDisk, true)

	// The writer also takes what was released, and a box can still be removed.
	fillDisk(t, filler)
	u.must("rm", "two")

	// In the end nothing is left. Whatever was acknowledged until then must be kept.
	for i := 0; ; i++ {
		fillDisk(t, filler)
		args := []string{"detach", "two", "--as", "nobody", "--request-id", strconv.Itoa(i)}
		if u.try(args...).status != 0 {
			u.refused(protocol.CodeDiskFull, args...)
			break
		}
	}
	acknowledged := u.must("events", "--json")

	want.NoError(t, os.Remove(filler))
	u.must("up", "four")
	want.Contains(t, u.must("events", "--json"), acknowledged)
	want.Equal(t, decode[protocol.Replay](t, u.must("replay", "--json")).Equal, true)

	// A server also starts on a disk that filled up while it was down.
	u.must("server", "stop")
	fillDisk(t, filler)
	u.must("rm", "three", "four")
	u.wantOnlyWhatTheLedgerHolds(u.awaitLedger(ended))
}

func TestWithoutIsolationBootingIsRefusedAndDoctorExplains(t *testing.T) {
	t.Parallel()
	if !inOwnNamespaces(t, syscall.CLONE_NEWUSER) {
		return
	}
	// The limit belongs to this test's own user namespace.
	want.NoError(t, os.WriteFile("/proc/sys/user/max_user_namespaces", []byte("0"), 0))
	u := newUser(t)
	u.refused(protocol.CodeIsolationUnavailable, "run", "true")
	doctor := u.try("doctor")
	want.Equal(t, doctor.status, 1)
	_, fix, _ := strings.Cut(doctor.stdout, "fix:")
	want.Contains(t, fix, "max_user_namespaces")
	u.wantOnlyWhatTheLedgerHolds(u.awaitLedger(ended))
}

func TestLowDiskTakesRestorePointsButNotUnappliedWork(t *testing.T) {
	t.Parallel()
	if !inOwnNamespaces(t, 0) {
		return
	}
	u, filler := userOnSmallDisk(t)
	u.must("run", "--name", "copied", "--copy", t.TempDir(), "--", "sh", "-c", "echo work > file")
	u.must("run", "--name", "scratch", "--", "sh", "-c", "echo work > file")
	fillDisk(t, filler)
	c := u.impatientClient()
	defer c.Close()
	for _, err := range c.Events(u.ctx, protocol.EventsRequest{Type: "cleanup.done", Wait: true}) {
		want.NoError(t, err)
		break
	}
	want.Contains(t, u.refused(protocol.CodeNoRestorePoint, "diff", "scratch").Message, "the disk was nearly full")
	want.Contains(t, u.must("diff", "copied"), "+work")
	want.NoError(t, os.Remove(filler))
}

func TestAWorkspaceThatCannotBeKeptStopsTheDestruction(t *testing.T) {
	t.Parallel()
	needBoxes(t)
	u := newUser(t)
	u.must("up", "dev")
	u.must("exec", "dev", "--", "sh", "-c", "echo work > file")
	saved := filepath.Join(u.home, "local", "saved")
	want.NoError(t, os.Rename(saved, saved+".aside"))
	want.NoError(t, os.WriteFile(saved, nil, 0o600))
	u.refused(protocol.CodeRestorePointFailed, "rm", "dev")
	want.Contains(t, u.must("diff", "dev"), "+work")

	want.NoError(t, errors.Join(os.Remove(saved), os.Rename(saved+".aside", saved)))
	u.awaitLedger(ended)
	u.must("undelete", "dev")
	want.Equal(t, u.must("exec", "dev", "--", "cat", "file"), "work\n")
}
