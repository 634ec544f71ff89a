package berth_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/backup"
	"github.com/berthworks/berth/internal/want"
)

// longBackup writes the backup of a log with one published event in each commit.
func longBackup(t testing.TB, to io.Writer, commits uint64) {
	now := time.Now().UTC()
	chain := func(visit func(stored []byte)) (hash string) {
		for n := uint64(1); n <= commits; n++ {
			stored, err := json.Marshal(events.Commit{Format: 1, Number: n, Incarnation: "first", Epoch: 1, Previous: hash, Time: now, Events: []events.Event{{
				ID: ulid.ULID{}.String(), Position: n, Type: "turn-end", Version: 1, Subject: events.PublishedPrefix + "all", Revision: n,
				Time: now, Actor: "admin", Data: []byte(`{"turn":1}`),
			}}})
			want.NoError(t, err)
			visit(stored)
			sum := sha256.Sum256(stored)
			hash = hex.EncodeToString(sum[:])
		}
		return hash
	}
	w := backup.NewWriter(to, backup.Header{Commit: commits, Position: commits, Hash: chain(func([]byte) {})})
	chain(func(stored []byte) { want.NoError(t, w.Commit(stored)) })
	want.NoError(t, w.Finish(nil))
}

func TestALogOfSeveralLoadWindowsIsRestored(t *testing.T) {
	var file bytes.Buffer
	longBackup(t, &file, 2500)
	n, _ := restoredNode(t, berth.Config{}, file.Bytes())
	replay, err := n.Replay(n.ctx)
	want.NoError(t, err)
	want.Equal(t, replay.Equal && replay.Events > 2500, true)
}

func BenchmarkBackupOfAMillionCommits(b *testing.B) {
	file, err := os.Create(filepath.Join(b.TempDir(), "backup"))
	want.NoError(b, err)
	defer file.Close()
	longBackup(b, file, 1_000_000)
	for b.Loop() {
		dir, began := b.TempDir(), time.Now()
		report, err := berth.Restore(b.Context(), dir, io.NewSectionReader(file, 0, 1<<62))
		want.NoError(b, err)
		b.ReportMetric(time.Since(began).Seconds(), "s/restore")
		b.ReportMetric(float64(report.Backup.Size>>20), "MiB")

		server, err := berth.Start(b.Context(), berth.Config{Home: dir})
		want.NoError(b, err)
		c, err := client.New(client.Options{Home: dir})
		want.NoError(b, err)
		began = time.Now()
		want.NoError(b, failure(c.Backup(b.Context(), io.Discard)))
		b.ReportMetric(time.Since(began).Seconds(), "s/backup")
		c.Close()
		want.NoError(b, server.Close())
	}
}
