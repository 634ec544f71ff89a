package logstore

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/reread"
	"github.com/berthworks/berth/internal/want"
)

func firstBlock(dir string) string { return filepath.Join(streamDir(dir), "msgs", "1.blk") }

// flip changes a bit of that commit in the file.
func flip(t testing.TB, path string, number uint64) {
	t.Helper()
	data, err := os.ReadFile(path)
	want.NoError(t, err)
	at := bytes.Index(data, commitNumbered(number))
	want.Equal(t, at > 0, true)
	overwrite(t, path, at, []byte{data[at] ^ 1})
}

func flipInRecord(t testing.TB, path string, number uint64, offset int) {
	t.Helper()
	data, err := os.ReadFile(path)
	want.NoError(t, err)
	for at, record := range (block{stream: "BERTH_LOG", index: 1}).records(data) {
		if record.Number == number {
			overwrite(t, path, at.offset+offset, []byte{data[at.offset+offset] ^ 0x40})
			return
		}
	}
	t.Fatalf("commit %d is not in %s", number, path)
}

func overwrite(t testing.TB, path string, at int, data []byte) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	want.NoError(t, err)
	_, err = file.WriteAt(data, int64(at))
	want.NoError(t, errors.Join(err, file.Close()))
}

func (f *fleet) wasSetAside(i int) bool {
	_, err := os.Stat(filepath.Join(f.configs[i].Dir, asideDir))
	return err == nil
}

func (f *fleet) awaitHealed(i int, last uint64) {
	f.t.Helper()
	f.awaitFiles(i, last)
	eventually(f.t, "a sound replica", func() error {
		if r := f.replicas[i]; r.damaged.Load() || !r.running.Load().holdsLog {
			return errors.New("it stands back")
		}
		return f.replicas[i].Check(last)
	})
}

func filledFleet(t *testing.T, last uint64) *fleet {
	f := newFleet(t)
	fill(t, f.replicas[0], 1, last)
	for i := range f.replicas {
		f.awaitFiles(i, last)
	}
	return f
}

func TestAnyFlippedByteIsMendedToWhatItWas(t *testing.T) {
	dir, path, sound := threeCommits(t)
	other := t.TempDir()
	want.NoError(t, os.CopyFS(other, os.DirFS(dir)))
	// In a file of another number the same records have other checksums.
	moved := block{"BERTH_LOG", 7, filepath.Join(filepath.Dir(path), "7.blk")}
	want.NoError(t, os.Remove(path))
	want.NoError(t, os.WriteFile(moved.path, bytes.Repeat([]byte{0}, len(sound)), 0o600))
	mendAll := func() {
		flaws, err := surveyor{dir: dir}.flaws()
		want.NoError(t, err)
		want.Equal(t, len(flaws), 1)
		want.NoError(t, flaws[0].mend(func(from uint64) ([]byte, error) { return lend(other, from), nil }))
	}
	mendAll()
	want.NoError(t, check(dir, 1, 3))
	sound, _ = os.ReadFile(moved.path)
	for offset := range len(sound) / 3 * 2 {
		overwrite(t, moved.path, offset, []byte{sound[offset] ^ 1<<(offset%8)})
		mendAll()
		after, _ := os.ReadFile(moved.path)
		want.Equal(t, after, sound)
	}
}

func TestReplicasThatAreAllDamagedMendEachOther(t *testing.T) {
	t.Parallel()
	f := filledFleet(t, 30)
	leader := f.leader()
	flip(t, firstBlock(f.configs[leader].Dir), 5)
	want.Contains(t, want.Code(t, f.replicas[leader].Check(30), protocol.CodeLogDamaged).Message, "at commit 5:")
	f.awaitHealed(leader, 30)
	follower := (leader + 1) % 3
	flip(t, firstBlock(f.configs[follower].Dir), 6)
	f.replicas[follower].scrubDue.Reset(0)
	f.awaitHealed(follower, 30)

	for i, r := range f.replicas {
		want.NoError(t, r.Close())
		flip(t, firstBlock(f.configs[i].Dir), uint64(10*i+10))
	}
	for i := range f.replicas {
		if r := f.open(i); i == 0 {
			want.Equal(t, r.running.Load().holdsLog, false)
		}
	}
	for i := range f.replicas {
		f.awaitHealed(i, 30)
		want.Equal(t, f.wasSetAside(i), false)
	}
	fill(t, f.replicas[0], 31, 31)
	wantLog(t, f.replicas[0], 31)
}

func TestAReplicaIsEmptiedOnlyOnceTheOthersHaveAllThatItHad(t *testing.T) {
	t.Parallel()
	f := filledFleet(t, 10)
	attract(t, f.replicas[0])
	want.NoError(t, f.replicas[2].Close())
	fill(t, f.replicas[0], 11, 20)
	f.awaitFiles(1, 20)

	// Commits 11 to 20 are on servers 0 and 1 alone. Server 1 crashes with a flipped bit in its Raft log.
	image := t.TempDir()
	want.NoError(t, os.CopyFS(image, os.DirFS(f.configs[1].Dir)))
	f.replicas[1].halt()
	f.configs[1].Dir = image
	blocks, err := listBlocksOf(raftDirs(image)[0])
	want.NoError(t, err)
	flip(t, blocks[len(blocks)-1].path, 12)
	damaged := f.open(1)
	want.Equal(t, damaged.running.Load().holdsLog, false)
	eventually(t, "a route", func() error { _, err := damaged.Last(t.Context()); return err })
	if refusal := damaged.rejoin(t.Context()).Error(); refusal != "no sound server leads" { // as after a stall
		want.Contains(t, refusal, "too few of the other replicas")
	}
	want.Equal(t, f.wasSetAside(1), false)

	f.open(2)
	fill(t, damaged, 21, 25)
	f.awaitHealed(1, 25)
	want.Equal(t, f.wasSetAside(1), true)
	f.awaitReplicas(1, 3)
	want.NoError(t, f.replicas[0].Close())
	fill(t, damaged, 26, 26)
	wantLog(t, damaged, 26)
}

func TestALeaderThatHasLostCommitsHandsOverAndIsFetchedAgain(t *testing.T) {
	t.Parallel()
	const last = 30
	f := newFleet(t)
	r := f.replicas[0]
	attract(t, r)
	fill(t, r, 1, last)
	f.awaitFiles(0, last)
	want.NoError(t, r.Close())
	r = f.open(0)
	f.awaitReplicas(0, 3)
	attract(t, r)

	// A flipped bit in a record's length makes JetStream cut the file off there.
	flipInRecord(t, firstBlock(r.config.Dir), 20, 2)
	eventually(t, "the loss", func() error {
		runtime.GC() // the cache is held weakly
		_, _ = r.readFromPeer(t.Context(), "s0", 1, last)
		if !f.wasSetAside(0) {
			return errors.New("not set aside")
		}
		return nil
	})
	wantLog(t, r, last)
	fill(t, r, last+1, last+5)
	for i := range f.replicas {
		f.awaitHealed(i, last+5)
		want.Equal(t, f.wasSetAside(i), i == 0)
	}
}

func TestAFollowerThatCatchesUpFromADamagedLeaderEndsUpWhole(t *testing.T) {
	t.Parallel()
	// With a bad checksum the leader refuses to send the commit. With a bad length it cuts its file off there.
	for name, offset := range map[string]int{"checksum": recordHeaderSize + 1, "length": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := filledFleet(t, 5)
			r := f.replicas[0]
			attract(t, r)
			want.NoError(t, f.replicas[2].Close())
			fill(t, r, 6, 30)
			f.awaitFiles(0, 30)
			// After a restart these commits are neither in the Raft log nor in memory.
			want.NoError(t, r.Close())
			r = f.open(0)
			eventually(t, "the lead", func() error {
				if err := r.Attract(t.Context()); err != nil || r.Leads() {
					return err
				}
				return errNoQuorum
			})
			flipInRecord(t, firstBlock(r.config.Dir), 20, offset)
			runtime.GC() // the file's cache is held weakly

			f.open(2)
			fill(t, r, 31, 35)
			for i := range f.replicas {
				f.awaitHealed(i, 35)
			}
			want.Equal(t, f.wasSetAside(1), false)
			wantLog(t, r, 35)
		})
	}
}

func TestTwoCondemnedServersThatLeaveAtOnceDoNotWaitForEachOther(t *testing.T) {
	t.Parallel()
	f := filledFleet(t, 5)
	attract(t, f.replicas[0])
	for _, r := range f.replicas[1:] {
		r.stopTending()
		r.condemn(errors.New("a test says so"))
	}
	for _, r := range f.replicas[1:] {
		want.NoError(t, r.leave(t.Context()))
	}
	var tending sync.WaitGroup
	t.Cleanup(tending.Wait)
	for _, r := range f.replicas[1:] {
		tending.Go(func() { r.tend(t.Context()) })
	}
	for i := 1; i < 3; i++ {
		f.awaitHealed(i, 5)
		want.Equal(t, f.wasSetAside(i), true)
	}
	fill(t, f.replicas[0], 6, 6)
	wantLog(t, f.replicas[0], 6)
}

func TestAReaderGetsWhatOneReplicaLacksOrHasWrongFromAnother(t *testing.T) {
	t.Parallel()
	f := filledFleet(t, 30)
	want.NoError(t, f.replicas[1].Close())
	// Commit 20 is wrong here, under a checksum that fits.
	path := firstBlock(f.configs[1].Dir)
	data, err := os.ReadFile(path)
	want.NoError(t, err)
	wrong := block{stream: "BERTH_LOG", index: 1, path: path}
	for at, record := range wrong.records(data) {
		if record.Number == 20 {
			record.Stored[0] = 'C'
			want.NoError(t, flaw{wrong, 19, at.offset, at.length}.mend(func(uint64) ([]byte, error) { return data[at.offset:], nil }))
		}
	}
	r := f.open(1)
	r.stopTending()
	flip(t, path, 10)
	eventually(t, "the local replica to answer, without commit 10", func() error {
		runtime.GC()
		if records, err := r.readFromPeer(t.Context(), "s1", 1, 30); len(records) != 29 {
			return fmt.Errorf("%d commits: %w", len(records), err)
		}
		return nil
	})

	records, err := r.Read(t.Context(), 1, 30)
	want.NoError(t, err)
	want.Equal(t, len(records), 9)
	want.Equal(t, len(r.suspicion), 1)
	records, err = r.Read(t.Context(), 10, 1)
	want.NoError(t, err)
	want.Equal(t, records[0].Stored, commitNumbered(10))

	var answers []string
	for rejected := range 4 {
		records, err := r.Read(reread.After(t.Context(), rejected), 20, 1)
		want.NoError(t, err)
		answers = append(answers, string(records[0].Stored[:1]))
	}
	want.Equal(t, answers, []string{"C", "C", "c", "c"})
}
