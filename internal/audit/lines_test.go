package audit_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/audit"
	"github.com/berthworks/berth/internal/rebuild"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/want"
)

// released returns an export that an earlier berth wrote. Those files are never made again.
func released(t testing.TB, name string) string {
	text, err := os.ReadFile("../../fixtures/exports/" + name)
	want.NoError(t, err)
	return string(text)
}

func TestExportsOfFormat1StillVerifyAndReplay(t *testing.T) {
	key, err := audit.ParseKey(released(t, "format1.pub"))
	want.NoError(t, err)
	all, receipt := split(released(t, "format1-all.jsonl")), split(released(t, "format1-receipt.jsonl"))
	earlier := checkpointOf(t, split(released(t, "format1-checkpoint.txt")))
	verified(t, all, audit.Options{Key: key, Extends: earlier})
	report := verified(t, receipt, audit.Options{Key: key, Extends: earlier})
	want.Equal(t, []any{report.Commands[0].Args, *report.Commands[0].ExitCode}, []any{[]string{"sh", "-c", "echo é > work; exit 3"}, 3})
	for boxes, export := range map[int][]string{1: receipt, 3: all} {
		replay, err := rebuild.From(joined(export), key)
		want.NoError(t, err)
		want.Equal(t, []any{replay.Equal, len(replay.Boxes)}, []any{true, boxes})
	}
}

func TestAReplayDiffersFromALedgerThatTheEventsDoNotGive(t *testing.T) {
	s := newServer(t)
	s.work(1)
	before := verified(t, s.export(protocol.ExportRequest{}), audit.Options{}).Ledger
	s.Must(attach("a"))
	lines := s.export(protocol.ExportRequest{})
	closing := &lines[len(lines)-1]
	*closing = strings.Replace(*closing, verified(t, lines, audit.Options{}).Ledger, before, 1)
	replay, err := rebuild.From(joined(resigned(lines, s.privateKey())), s.key())
	want.NoError(t, err)
	want.Equal(t, replay.Equal, false)
}

func wide(order binary.ByteOrder) func(string) string {
	return func(text string) string {
		encoded, _ := binary.Append(nil, order, utf16.Encode([]rune("\ufeff"+text)))
		return string(encoded)
	}
}

func TestAFileAsPeopleSaveItVerifiesLikeACleanOne(t *testing.T) {
	clean := released(t, "format1-receipt.jsonl")
	wanted := verified(t, split(clean), audit.Options{})
	for _, save := range []func(string) string{
		func(text string) string { return "\ufeff" + text },
		func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		func(text string) string { return "\n" + strings.ReplaceAll(text, "\n", " \n\n") },
		strings.TrimSpace,
		wide(binary.LittleEndian), wide(binary.BigEndian),
	} {
		report, err := audit.Verify(strings.NewReader(save(clean)), audit.Options{})
		want.NoError(t, err)
		want.Equal(t, report, wanted)
		key, err := audit.ReadKey(strings.NewReader(save(released(t, "format1.pub"))))
		want.NoError(t, err)
		earlier, err := audit.ReadCheckpoint(strings.NewReader(save(released(t, "format1-checkpoint.txt"))))
		want.NoError(t, err)
		verified(t, split(clean), audit.Options{Key: key, Extends: earlier})
	}
	s := newServer(t)
	s.Must(box.Publish{Type: "beyond-16-bits", Data: []byte(`"🚢"`)})
	_, err := audit.Verify(strings.NewReader(wide(binary.LittleEndian)(strings.Join(s.export(protocol.ExportRequest{}), "\r\n"))), audit.Options{})
	want.NoError(t, err)

	spaced := slices.Insert(split(clean), 1, "", "")
	spaced[4] += "x"
	want.Contains(t, refused(t, spaced, audit.Options{}, protocol.CodeExportInvalid), "line 5, ")
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte("x"), len(p))), nil }

func TestWhatIsNoExportIsToldWhy(t *testing.T) {
	lines := split(released(t, "format1-receipt.jsonl"))
	var pretty bytes.Buffer
	want.NoError(t, json.Indent(&pretty, []byte(lines[0]), "", "  "))
	for text, cause := range map[string]string{
		"":                                    "empty",
		pretty.String():                       "pretty-printed",
		"[" + strings.Join(lines, ",") + "]":  "reformatted",
		strings.Join(lines[1:], "\n"):         "the opening line is missing",
		`{"id":"01","position":1}`:            "`berth events`",
		released(t, "format1-checkpoint.txt"): "a key or a checkpoint",
		"\x1f\x8b\x08":                        "compressed",
		"hello":                               "not an export",
	} {
		want.Contains(t, refused(t, split(text), audit.Options{}, protocol.CodeExportInvalid), cause)
	}
	_, err := audit.Verify(io.MultiReader(joined(lines[:3]), endless{}), audit.Options{})
	want.Contains(t, want.Code(t, err, protocol.CodeExportInvalid).Message, "line 4, position")
	refused(t, []string{strings.Replace(lines[0], `"format":1`, `"format":2`, 1)}, audit.Options{}, protocol.CodeFormatTooNew)
}

func TestAFailedReadIsNotTakenForTampering(t *testing.T) {
	text := released(t, "format1-receipt.jsonl")
	for _, size := range []int{0, 100, len(text) / 2, len(text)} {
		_, err := audit.Verify(io.MultiReader(strings.NewReader(text[:size]), iotest.ErrReader(errPlanted)), audit.Options{})
		want.Equal(t, err, errPlanted)
	}
}

// FuzzVerify wants nothing but the same lines to pass under the key. It then signs whatever it was given, as a dishonest
// server could, and wants no event or command line to pass that the log does not have.
func FuzzVerify(f *testing.F) {
	s := newServer(f)
	s.work(2)
	key, private := s.key(), s.privateKey()
	whole, receipt := s.export(protocol.ExportRequest{}), s.export(ofBox("a"))
	stored := storedIn(f, whole)
	f.Add(false, uint16(0), uint16(0), "")
	f.Add(true, uint16(2000), uint16(3), `"lost":true,`)
	f.Add(true, uint16(300), uint16(1), "\n")
	f.Fuzz(func(t *testing.T, oneBox bool, offset, cut uint16, insert string) {
		original := whole
		if oneBox {
			original = receipt
		}
		text := strings.Join(original, "\n")
		from := int(offset) % len(text)
		forged := split(text[:from] + insert + text[min(from+int(cut), len(text)):])
		if _, err := audit.Verify(joined(forged), audit.Options{Key: key}); err == nil {
			want.Equal(t, strings.Fields(strings.TrimPrefix(strings.Join(forged, "\n"), "\ufeff")), strings.Fields(text))
		} else if protocol.CodeOf(err) == "" {
			t.Fatalf("%v has no code", err)
		}
		forged = resigned(forged, private)
		if report, err := audit.Verify(joined(forged), audit.Options{Key: key}); err == nil {
			for position, event := range storedIn(t, forged) {
				want.Equal(t, event, stored[position])
			}
			for _, command := range report.Commands {
				want.Equal(t, command.Args == nil || slices.Equal(command.Args, []string{"echo", "word0"}), true)
			}
		}
	})
}

// storedIn reads the events' bytes with another decoder than the verifier's.
func storedIn(t testing.TB, lines []string) map[uint64]string {
	stored := map[uint64]string{}
	for _, line := range lines {
		var fields map[string]json.RawMessage
		if position := positionOf(line); position != 0 {
			want.NoError(t, json.Unmarshal([]byte(line), &fields))
			stored[position] = string(fields["event"])
		}
	}
	return stored
}
