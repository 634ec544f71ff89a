package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
)

type plainNames struct {
	Discard
	t *testing.T
}

func (p plainNames) Item(item Item, _ io.Reader) error {
	if item.Kind != AuditKey && (!filepath.IsLocal(item.Name) || strings.ContainsAny(item.Name, `.\:`)) {
		p.t.Fatalf("the sink is given the name %q", item.Name)
	}
	return nil
}

// FuzzFrames gives each line its checksum and the file its digest, as a forger would. The first byte is the frame's type.
func FuzzFrames(f *testing.F) {
	header := fmt.Sprintf(`H{"format":1,"commit":1,"hash":"%x"}`+"\n", sha256.Sum256([]byte("a")))
	for _, seed := range []string{
		"I{\"kind\":\"blob\",\"name\":\"a/b\"}\nDdata\nW\nI{\"kind\":\"key\",\"name\":\"k\"}\nLwhy\nCa", `I{"kind":"saved","name":"../a"}`, "Ca\nCa", "Fnull", "Ca\nE",
	} {
		f.Add(header+seed, uint16(0), []byte{})
	}
	f.Add(header+"Ca", uint16(len(magic)+1), []byte{0xff, 0xff})
	f.Fuzz(func(t *testing.T, frames string, at uint16, overwrite []byte) {
		testfuzz.Frugal(t, len(frames))
		var file bytes.Buffer
		w := &Writer{out: bufio.NewWriter(&file), digest: sha256.New()}
		want.NoError(t, w.write([]byte(magic)))
		commits := uint64(0)
		for line := range strings.FieldsFuncSeq(frames, func(c rune) bool { return c == '\n' }) {
			if want.NoError(t, w.frame(line[0], []byte(line[1:]))); line[0] == frameCommit {
				commits++
			}
		}
		want.NoError(t, w.Finish(nil))
		given := bytes.Clone(file.Bytes())
		copy(given[int(at)%len(given):], overwrite)

		r, err := NewReader(bytes.NewReader(given))
		var summary protocol.Backup
		if err == nil {
			summary, err = r.Drain(plainNames{t: t})
		}
		if _, gaveUp := errors.AsType[Failed](err); !gaveUp && !testfuzz.Refused(t, err) {
			want.Equal(t, []any{given, summary.Commits, summary.Size}, []any{file.Bytes(), commits, int64(len(given))})
		}
	})
}
