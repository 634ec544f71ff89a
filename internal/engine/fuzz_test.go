package engine

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/internal/engine/chain"
	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
)

// FuzzCommit wants a commit to be refused with a code or to follow its head. Exports, which only split it, must find the same events.
func FuzzCommit(f *testing.F) {
	const head = `{"format":1,"number":1,"previous":"","time":"2026-01-01T00:00:00Z",`
	for _, seed := range []string{
		head + `"events":[{"position":1,"type":"box.attached","version":1,"box":"b","data":{"holder":"}"}},{"position":2,"type":"other","version":9,"data":[]}]}`,
		head + `"loss":{"throughPosition":7}}`, head + `"events":[{"position":2}]}`, `{"format":2,"events":3}`, `null`, `{"time":"` + strings.Repeat("a", 5000) + `"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		testfuzz.Frugal(t, len(stored))
		commit, next, err := chain.Head{}.Follow(stored)
		if testfuzz.Refused(t, err) {
			return
		}
		want.Equal(t, []any{next.Number, next.Hash}, []any{uint64(1), chain.Hash(stored)})
		_, err = chain.Payloads(commit)
		testfuzz.Refused(t, err)
		// Splitting relies on the spelling that berth writes.
		written, err := json.Marshal(commit)
		if err != nil {
			return
		}
		var s splitter
		parts, err := s.split(Record{Number: 1, Stored: written})
		want.Equal(t, []any{len(parts), err}, []any{len(commit.Events), nil})
		for i, part := range parts {
			var event events.Event
			want.NoError(t, json.Unmarshal(part, &event))
			want.Equal(t, []any{event.Position, s.concerns(part, "b")}, []any{commit.Events[i].Position, event.Box == "b"})
		}
	})
}
