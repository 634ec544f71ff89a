package terminal_test

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/berthworks/berth/internal/terminal"
	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
)

// FuzzRecording wants whatever a box has recorded to come out as lines of JSON whose time never goes back.
func FuzzRecording(f *testing.F) {
	var r terminal.Recorder
	r.Add(time.Second, terminal.Frame{Type: terminal.Output, Payload: []byte("a\x1b]52;c;YQ==\a\xc3")})
	r.Add(0, terminal.Frame{Type: terminal.Resize, Payload: []byte{80, 0, 24, 0}})
	r.Add(-1, terminal.Frame{Type: terminal.Output, Payload: []byte("\xa9\"")})
	f.Add(r.Bytes())
	f.Fuzz(func(t *testing.T, recording []byte) {
		testfuzz.Frugal(t, len(recording))
		var cast bytes.Buffer
		want.NoError(t, terminal.WriteAsciicast(&cast, recording, terminal.Size{Cols: 80, Rows: 24}, time.Time{}))
		var latest float64
		for _, line := range slices.Collect(bytes.Lines(cast.Bytes()))[1:] {
			var at float64
			want.NoError(t, json.Unmarshal(line, &[]any{&at, new(string), new(string)}))
			want.Equal(t, at >= latest, true)
			latest = at
		}
	})
}
