package berth_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/backup"
	"github.com/berthworks/berth/internal/want"
)

// commitsOf is the backup.Sink that keeps the log.
type commitsOf struct {
	backup.Discard
	stored [][]byte
}

func (c *commitsOf) Commit(_ uint64, stored []byte) error {
	c.stored = append(c.stored, slices.Clone(stored))
	return nil
}

// forge writes a backup whose checksums and digest are right, with the log of another.
func forge(t *testing.T, file []byte, change func(w *backup.Writer, log [][]byte) *protocol.Error) []byte {
	reader, err := backup.NewReader(bytes.NewReader(file))
	want.NoError(t, err)
	var log commitsOf
	want.NoError(t, failure(reader.Drain(&log)))
	var forged bytes.Buffer
	w := backup.NewWriter(&forged, reader.Header)
	gaveUp := change(w, log.stored)
	for _, stored := range log.stored {
		want.NoError(t, w.Commit(stored))
	}
	want.NoError(t, w.Finish(gaveUp))
	return forged.Bytes()
}

func frame(frameType byte, content string) []byte {
	framed := append(binary.BigEndian.AppendUint32([]byte{frameType}, uint32(len(content))), content...)
	return binary.BigEndian.AppendUint32(framed, crc32.ChecksumIEEE(framed))
}

func TestABadBackupIsRefusedAndLeavesTheHomeEmpty(t *testing.T) {
	n := startNode(t, berth.Config{})
	t.Cleanup(n.dropAllSaved)
	n.sh(n.boot(protocol.BootRequest{Name: "dev"}).ID, "head -c 20000 /dev/urandom | tee work; mkdir locked; touch locked/file; chown 7 locked 2>/dev/null; chmod 0 locked")
	n.remove("dev")
	file, _ := n.backUp()
	dir := filepath.Join(t.TempDir(), "home")
	refused := func(code protocol.Code, words string, file []byte) {
		t.Helper()
		want.Contains(t, want.Code(t, failure(berth.Restore(n.ctx, dir, bytes.NewReader(file))), code).Message, words)
		left, err := os.ReadDir(dir)
		want.NoError(t, err)
		want.Equal(t, len(left), 0)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 4 {
		flipped, at := slices.Clone(file), random.IntN(len(file))
		flipped[at] ^= 1 << random.IntN(8)
		refused(protocol.CodeBackupDamaged, "", flipped)
		refused(protocol.CodeBackupDamaged, "", file[:at])
	}
	const magic = "berth backup\n"
	refused(protocol.CodeBackupDamaged, "does not start", nil)
	refused(protocol.CodeBackupDamaged, "cut off", file[:len(file)-1])
	refused(protocol.CodeFormatTooNew, "format 2", append([]byte(magic), frame('H', `{"format":2,"commit":"other"}`)...))
	header := file[:len(magic)+5+int(binary.BigEndian.Uint32(file[len(magic)+1:]))+4]
	for _, item := range []string{`{"kind":"key","name":"../up"}`, `{"kind":"blob","name":"a/../../up"}`, `{"kind":"upload","name":"/up"}`, `{"kind":"token"}`} {
		refused(protocol.CodeBackupDamaged, "not allowed", slices.Concat(header, frame('I', item), frame('W', "")))
	}

	add := func(kind backup.Kind, contents ...string) []byte {
		return forge(t, file, func(w *backup.Writer, _ [][]byte) *protocol.Error {
			for _, content := range contents {
				want.NoError(t, w.Item(backup.Item{Kind: kind, Name: "a"}, func(to io.Writer) error { return failure(io.WriteString(to, content)) }))
			}
			return nil
		})
	}
	refused(protocol.CodeBackupDamaged, "twice", add(backup.Key, "1", "2"))
	refused(protocol.CodeBackupDamaged, "a key of", add(backup.Key, strings.Repeat("k", 1<<20)))
	refused(protocol.CodeBackupDamaged, "malformed", add(backup.Saved, `{"type":"symlink","name":"d29ya3NwYWNl","value":"Lw=="}`+"\n"))
	refused(protocol.CodeBackupDamaged, "planted", forge(t, file, func(*backup.Writer, [][]byte) *protocol.Error {
		return protocol.Errorf(protocol.CodeInternal, "none", "planted")
	}))
	rewrite := func(from, to string) []byte {
		return forge(t, file, func(_ *backup.Writer, log [][]byte) *protocol.Error {
			log[0] = bytes.Replace(log[0], []byte(from), []byte(to), 1)
			return nil
		})
	}
	refused(protocol.CodeBackupDamaged, "at commit 1", rewrite(`"main"`, `"mine"`))
	refused(protocol.CodeFormatTooNew, "commit 1", rewrite(`"format":1`, `"format":2`))

	want.Code(t, failure(berth.Restore(n.ctx, n.config.Home, bytes.NewReader(file))), protocol.CodeHomeInUse)
	want.NoError(t, failure(berth.Restore(n.ctx, dir, bytes.NewReader(rewrite("", "")))))
	want.Code(t, failure(berth.Restore(n.ctx, dir, bytes.NewReader(file))), protocol.CodeHomeNotEmpty)
}
