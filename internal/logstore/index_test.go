package logstore

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

// grow appends commits of that size, stops cleanly, and returns the index that JetStream has saved.
func grow(t *testing.T, dir string, commits, size int) []byte {
	store, err := openAt(t, dir, 0)
	want.NoError(t, err)
	last, err := store.Last(t.Context())
	want.NoError(t, err)
	for n := range uint64(commits) {
		want.NoError(t, store.Append(t.Context(), last+n+1, bytes.Repeat([]byte{'x'}, size)))
	}
	want.NoError(t, store.Close())
	saved, err := os.ReadFile(indexPath(dir))
	want.NoError(t, err)
	return saved
}

func TestAnIndexIsCaughtUpToWhatJetStreamWouldHaveSaved(t *testing.T) {
	dir := t.TempDir()
	const large = 500 << 10
	var earlier [][]byte
	for _, step := range []struct{ commits, size int }{{1, 10}, {2, 10}, {20, large}, {1, 10}, {20, large}} {
		latest := grow(t, dir, step.commits, step.size)
		for _, stale := range earlier {
			want.NoError(t, os.WriteFile(indexPath(dir), stale, 0o600))
			current, isSaved := currentIndex(dir)
			want.Equal(t, current, latest)
			want.Equal(t, isSaved, false)
		}
		earlier = append(earlier, latest)
	}
	blocks, _ := listBlocks(dir)
	want.Equal(t, len(blocks), 3)

	var warnings bytes.Buffer
	store, err := Open(t.Context(), Config{Dir: dir, Logger: slog.New(slog.NewTextHandler(&warnings, nil))})
	want.NoError(t, err)
	want.NoError(t, store.Append(t.Context(), 45, []byte("next")))
	records, err := store.Read(t.Context(), 44, 2)
	want.NoError(t, err)
	want.Equal(t, len(records[0].Stored), large)
	want.NoError(t, store.Close())
	want.Equal(t, warnings.String(), "") // JetStream says so when it reads the whole log

	want.NoError(t, os.Truncate(blocks[0].path, 1000))
	current, _ := currentIndex(dir)
	want.Equal(t, current, nil)
}

func TestAnIndexIsNotCaughtUpOverDamage(t *testing.T) {
	dir := t.TempDir()
	stale := grow(t, dir, 2, 10)
	grow(t, dir, 2, 10)
	path := filepath.Join(streamDir(dir), "msgs", "1.blk")
	block, err := os.ReadFile(path)
	want.NoError(t, err)
	one := len(block) / 4
	damaged := map[string][]byte{
		"a cut write": block[:len(block)-5], "less than the index knew": block[:one], "a gap": slices.Concat(block[:2*one], block[3*one:]),
		"rubbish in between": slices.Concat(block[:3*one], []byte{0}, block[3*one:]), "nothing": nil,
	}
	for offset := 2 * one; offset < len(block); offset++ {
		flipped := bytes.Clone(block)
		flipped[offset] ^= 1
		damaged[fmt.Sprint("a flipped byte at ", offset)] = flipped
	}
	want.NoError(t, os.WriteFile(indexPath(dir), stale, 0o600))
	for what, data := range damaged {
		want.NoError(t, os.WriteFile(path, data, 0o600))
		if current, _ := currentIndex(dir); current != nil {
			t.Errorf("the index was caught up over %s", what)
		}
	}

	want.NoError(t, os.WriteFile(path, damaged["a gap"], 0o600))
	_, err = openAt(t, dir, 4)
	want.Code(t, err, protocol.CodeLogDamaged)
	after, _ := os.ReadFile(indexPath(dir))
	want.Equal(t, after, stale)
}

// FuzzIndex wants a changed index refused.
func FuzzIndex(f *testing.F) {
	whole := index{blocks: []summary{{1, 900, 1, 7, 1e18, 1e18 + 5}, {2, 80, 8, 8, 1e18 + 9, 1e18 + 9}}}.encode()
	f.Add(uint8(0), uint8(0), []byte{})
	for at := range uint8(len(whole)) {
		f.Add(at, uint8(1), []byte{0xff})
	}
	f.Fuzz(func(t *testing.T, at, cut uint8, insert []byte) {
		from := min(int(at), len(whole))
		changed := slices.Concat(whole[:from], insert, whole[min(from+int(cut), len(whole)):])
		_, ok := decodeIndex(changed)
		want.Equal(t, ok, bytes.Equal(changed, whole))
	})
}
