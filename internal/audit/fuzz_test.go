package audit_test

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"github.com/berthworks/berth/internal/audit"
	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
)

// FuzzKeptFiles reads what an auditor has kept as a key and as a checkpoint.
func FuzzKeptFiles(f *testing.F) {
	for _, name := range []string{"format1.pub", "format1-checkpoint.txt"} {
		kept, err := os.ReadFile(testenv.InRepository(f, "fixtures/exports/"+name))
		want.NoError(f, err)
		f.Add(kept)
		f.Add(testfuzz.AsWindowsSaves(string(kept)))
		f.Add(fmt.Appendf(nil, `{"key":%q,"checkpoint":%[1]q}`, kept))
	}
	f.Fuzz(func(t *testing.T, kept []byte) {
		testfuzz.Frugal(t, len(kept))
		if key, err := audit.ReadKey(bytes.NewReader(kept)); !testfuzz.Refused(t, err) {
			again, err := audit.ParseKey(key.String())
			want.NoError(t, err)
			want.Equal(t, again.KeyHash(), key.KeyHash())
		}
		if checkpoint, err := audit.ReadCheckpoint(bytes.NewReader(kept)); !testfuzz.Refused(t, err) {
			want.Equal(t, int64(checkpoint.Position()) > 0, true)
		}
	})
}
