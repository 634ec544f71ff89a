package runfolder

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"

	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
)

// FuzzStatus wants a status that a guest has written in part, or wrongly, to read as none.
func FuzzStatus(f *testing.F) {
	for _, seed := range []string{"\ufeff" + `{"phase":"ready"}` + "\r\n", `{"phase":"ready"`, `{"phase":1}`, ""} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		testfuzz.Frugal(t, len(text))
		folder := open(t, t.TempDir())
		want.NoError(t, folder.top.WriteFile(statusID+".json", text, 0o600))
		if status := folder.Status(); !reflect.ValueOf(status).IsZero() {
			want.Equal(t, json.Valid(bytes.TrimPrefix(text, []byte("\ufeff"))), true)
			want.NoError(t, folder.SetStatus(status))
			want.Equal(t, folder.Status(), status)
		}
	})
}
