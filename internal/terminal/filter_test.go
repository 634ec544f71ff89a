package terminal_test

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/berthworks/berth/internal/terminal"
	"github.com/berthworks/berth/internal/vectors"
	"github.com/berthworks/berth/internal/want"
)

const skipped = `[\x00-\x06\x08-\x17\x19\x1c-\x1f\x7f]*`

var clipboardStart = regexp.MustCompile(`(\x1b\x07*` + skipped + `\]|\x{9d})(` + skipped + `0)*` + skipped + `5` + skipped + `2` + skipped + `[;\x07\x1b]`)

// usesClipboard looks at output as a UTF-8 terminal would that takes a stray byte for the character of that number.
func usesClipboard(output []byte) bool {
	var text strings.Builder
	for len(output) > 0 {
		r, size := utf8.DecodeRune(output)
		if size == 1 {
			r = rune(output[0])
		}
		text.WriteRune(r)
		output = output[size:]
	}
	return clipboardStart.MatchString(text.String())
}

func filtered(chunks ...[]byte) (out []byte) {
	var filter terminal.Filter
	for _, chunk := range chunks {
		out = filter.Append(out, chunk)
	}
	return out
}

func TestVectorsOutputFilter(t *testing.T) {
	type result struct {
		OutputHex            *string
		NoClipboardWrite     bool
		ForbiddenHex         []string
		PrefixHex, SuffixHex string
	}
	vectors.Run(t, "output-filter", func(t *testing.T, in struct{ ChunksHex []string }, wanted result) {
		var chunks [][]byte
		for _, chunk := range in.ChunksHex {
			chunks = append(chunks, unhex(t, chunk))
		}
		out := filtered(chunks...)
		if wanted.OutputHex != nil {
			want.Equal(t, string(out), string(unhex(t, *wanted.OutputHex)))
		}
		want.Equal(t, wanted.NoClipboardWrite && usesClipboard(out), false)
		for _, forbidden := range wanted.ForbiddenHex {
			want.Equal(t, bytes.Contains(out, unhex(t, forbidden)), false)
		}
		want.Equal(t, bytes.HasPrefix(out, unhex(t, wanted.PrefixHex)) && bytes.HasSuffix(out, unhex(t, wanted.SuffixHex)), true)
	})
}

var spellings = []string{
	"\x1b]52;c;eA==\a", "\x9d52;c;eA==\a", "\xc2\x9d052;c;eA==\x1b\\", "\x1b\r]5\x012;c;eA==\a", "\xe2\x9d52;c;eA==\a", "\xe0\x82\x9d52;c;eA==\a",
	"\x1b\x1b]52;;\a]52;c;eA==\a", "\xc2\x1b]52;;\a\x9d52;c;eA==\a", "\x1bPtmux;\x1b\x1b]52;c;eA==\a\x1b\\", "\x1b]" + strings.Repeat("0", 200) + "52;c;eA==\a",
}

func TestEachSpellingIsSeenAndLinksPass(t *testing.T) {
	for _, spelling := range spellings {
		want.Equal(t, usesClipboard([]byte(spelling)), true)
	}
	const harmless = "\x1b]8;;https://example.com/52\x1b\\link ❤ ”52;\x1b]8;;\x1b\\\x1b]520;x\a"
	want.Equal(t, string(filtered([]byte(harmless))), harmless)
	want.Equal(t, string(filtered([]byte("a\x1b]5522;type=write\x1b\\b\x1b]4294967348;c;eA==\ac"))), "abc")
}

func FuzzTheFilter(f *testing.F) {
	for _, spelling := range spellings {
		f.Add([]byte(spelling), uint8(0))
	}
	f.Fuzz(func(t *testing.T, output []byte, cut uint8) {
		out := filtered(output)
		if usesClipboard(out) {
			t.Fatalf("%q became %q", output, out)
		}
		want.Equal(t, string(filtered(slices.Collect(slices.Chunk(output, int(cut)+1))...)), string(out))
		if utf8.Valid(output) && !bytes.ContainsAny(output, "\x1b\u009d") {
			want.Equal(t, string(out), string(output))
		}
	})
}

func TestARecordingIsBoundedFilteredAndInWholeCharacters(t *testing.T) {
	var recorder terminal.Recorder
	write := func(at time.Duration, text string) {
		recorder.Add(at, terminal.Frame{Type: terminal.Output, Payload: []byte(text)})
	}
	write(time.Millisecond, "caf\xc3")
	write(time.Second, "\xa9\x1b]5")
	write(time.Second, "2;c;eA==\a")
	resize, _ := terminal.Size{Cols: 132, Rows: 40}.Frame()
	recorder.Add(2*time.Second, resize)
	for range 10 {
		write(3*time.Second, strings.Repeat("x", 1_000_000))
	}
	want.Equal(t, len(recorder.Bytes()) <= terminal.MaxRecording, true)

	var cast strings.Builder
	want.NoError(t, terminal.WriteAsciicast(&cast, recorder.Bytes(), terminal.Size{Cols: 80, Rows: 24}, time.Unix(5, 0)))
	lines := strings.Split(strings.TrimSpace(cast.String()), "\n")
	for _, line := range lines {
		want.Equal(t, json.Valid([]byte(line)), true)
	}
	want.Equal(t, append(lines[:4], lines[len(lines)-1]), []string{
		`{"version":2,"width":80,"height":24,"timestamp":5,"env":{"TERM":"xterm-256color"}}`,
		`[0.001000,"o","caf"]`, `[1.000000,"o","é"]`, `[2.000000,"r","132x40"]`, `[3.000000,"m","the recording is full"]`,
	})
}

func TestARecordingTakes8MiBWithRoomForItsMarker(t *testing.T) {
	const perFrame, last = 13, 8<<20 - 2*13
	for size, kept := range map[int]int{last: last + perFrame, last + 1: perFrame} {
		var recorder terminal.Recorder
		recorder.Add(0, terminal.Frame{Type: terminal.Output, Payload: make([]byte, size)})
		want.Equal(t, len(recorder.Bytes()), kept)
		recorder.Add(0, terminal.Frame{Type: terminal.Output, Payload: []byte("a")})
		want.Equal(t, len(recorder.Bytes()), map[int]int{last: 8 << 20, last + 1: perFrame}[size])
	}
}
