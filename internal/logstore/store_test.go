package logstore

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/want"
)

func openAt(t *testing.T, dir string, anchored uint64) (*Store, error) {
	return Open(t.Context(), Config{Dir: dir, Anchored: anchored, OnDiskFull: func() {}, Logger: slog.New(slog.DiscardHandler)})
}

// threeCommits returns a closed store, and the path and bytes of its one block file.
func threeCommits(t *testing.T) (dir, path string, block []byte) {
	dir = t.TempDir()
	store, err := openAt(t, dir, 0)
	want.NoError(t, err)
	for n := range uint64(3) {
		want.NoError(t, store.Append(t.Context(), n+1, fmt.Appendf(nil, "commit %d", n+1)))
	}
	want.NoError(t, store.Close())
	path = filepath.Join(streamDir(dir), "msgs", "1.blk")
	block, err = os.ReadFile(path)
	want.NoError(t, err)
	return dir, path, block
}

func TestEveryFlippedByteIsFoundAndCostsOnlyItsCommit(t *testing.T) {
	dir, path, block := threeCommits(t)
	for offset := range block {
		flipped := bytes.Clone(block)
		flipped[offset] ^= 1 << (offset % 8)
		want.NoError(t, os.WriteFile(path, flipped, 0o600))
		hit := uint64(offset/(len(block)/3) + 1)

		_, err := openAt(t, dir, 3)
		want.Contains(t, want.Code(t, err, protocol.CodeLogDamaged).Message, fmt.Sprintf("at commit %d:", hit))
		saved := 0
		_, err = Salvage(dir)(func(record engine.Record) error {
			saved++
			want.Equal(t, record.Number == hit, false)
			want.Equal(t, string(record.Stored), fmt.Sprintf("commit %d", record.Number))
			return nil
		})
		want.NoError(t, err)
		want.Equal(t, saved, 2)
		after, _ := os.ReadFile(path)
		want.Equal(t, after, flipped)
	}
}

func TestAWriteThatWasCutOffIsDamageOnlyIfItWasAcknowledged(t *testing.T) {
	dir, path, block := threeCommits(t)
	want.NoError(t, os.WriteFile(path, block[:len(block)-5], 0o600))
	want.NoError(t, os.Remove(indexPath(dir))) // as before the first clean stop
	_, err := openAt(t, dir, 3)
	want.Code(t, err, protocol.CodeLogDamaged)

	store, err := openAt(t, dir, 2)
	want.NoError(t, err)
	defer store.Close()
	want.NoError(t, store.Append(t.Context(), 3, []byte("again")))
	want.NoError(t, store.Check(3))
}

func TestAStreamThatCannotBeLoadedIsNotReplaced(t *testing.T) {
	dir, path, block := threeCommits(t)
	want.NoError(t, os.WriteFile(filepath.Join(streamDir(dir), "meta.inf"), []byte("{"), 0o600))
	_, err := openAt(t, dir, 3)
	want.Code(t, err, protocol.CodeLogDamaged)
	after, _ := os.ReadFile(path)
	want.Equal(t, after, block)
}

func TestTheLogSyncsEveryWriteAndOnlyGrows(t *testing.T) {
	dir, _, _ := threeCommits(t)
	store, err := openAt(t, dir, 3)
	want.NoError(t, err)
	defer store.Close()
	info, err := store.server.Jsz(&server.JSzOptions{})
	want.NoError(t, err)
	want.Equal(t, info.Config.SyncAlways, true)

	js, _ := jetstream.New(store.conn)
	stream, err := js.Stream(t.Context(), StreamName)
	want.NoError(t, err)
	for what, err := range map[string]error{
		"a purge": stream.Purge(t.Context()), "a delete": stream.DeleteMsg(t.Context(), 1),
		"a taken place": store.Append(t.Context(), 3, nil), "a gap": store.Append(t.Context(), 5, nil),
	} {
		if err == nil {
			t.Errorf("%s was accepted", what)
		}
	}
}
