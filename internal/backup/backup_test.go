package backup

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func check(file []byte) (protocol.Backup, error) {
	r, err := NewReader(bytes.NewReader(file))
	if err != nil {
		return protocol.Backup{}, err
	}
	return r.Drain(Discard{})
}

func sample(t *testing.T) []byte {
	var file bytes.Buffer
	w := NewWriter(&file, Header{Commit: 2, Hash: fmt.Sprintf("%x", sha256.Sum256([]byte("second")))})
	for _, ending := range []error{nil, Lost("planted")} {
		want.NoError(t, w.Item(Item{Saved, "a"}, func(to io.Writer) error {
			_, _ = io.WriteString(to, "content")
			return ending
		}))
	}
	want.NoError(t, w.Commit([]byte("first")))
	want.NoError(t, w.Commit([]byte("second")))
	want.NoError(t, w.Finish(nil))
	return file.Bytes()
}

func TestACutOrAFlipAtAnyByteIsRefused(t *testing.T) {
	file := sample(t)
	summary, err := check(file)
	want.NoError(t, err)
	want.Equal(t, fmt.Sprint(summary.Commits, summary.Saved, summary.Missing, summary.Size), fmt.Sprint("2 1 [{saved a planted}] ", len(file)))
	refused := func(file []byte) {
		t.Helper()
		_, err := check(file)
		want.Code(t, err, protocol.CodeBackupDamaged)
	}
	for at := range file {
		refused(file[:at])
		flipped := slices.Clone(file)
		flipped[at] ^= 1 << (at % 8)
		refused(flipped)
	}
	refused(append(slices.Clone(file), 0))
	data := bytes.Index(file, []byte("content")) - frameHead
	refused(slices.Concat(file[:data], file[data+frameHead+len("content")+frameTail:]))
}
