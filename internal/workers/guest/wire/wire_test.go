package wire

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"unicode"
	"unicode/utf8"

	"github.com/berthworks/berth/events/protocol"
)

// versionOne is what running boxes speak. A change that breaks it strands them at the next upgrade.
var versionOne = []struct {
	text    string
	message any
}{
	{`{"version":1,"call":"start","exec":"e1","command":{"boot":"b1","args":["/w=="],"env":["QT1i"],"dir":"ZA==","timeoutNs":5,"streamed":true,"streamedInput":true,"input":"aQ=="}}`,
		&Request{Version: 1, Call: CallStart, Exec: "e1", Command: &Command{
			Boot: "b1", Args: [][]byte{{0xff}}, Env: [][]byte{[]byte("A=b")}, Dir: []byte("d"), Timeout: 5, Streamed: true, StreamedInput: true, Input: []byte("i")}}},
	{`{"version":1,"call":"cancel","exec":"e1","cancel":{"signal":2,"graceNs":7,"abandon":true}}`,
		&Request{Version: 1, Call: CallCancel, Exec: "e1", Cancel: &Cancel{Signal: 2, Grace: 7, Abandon: true}}},
	{`{"version":1,"call":"write-file","path":"Zg==","mode":420}`, &Request{Version: 1, Call: CallWriteFile, Path: []byte("f"), Mode: 0o644}},
	{`{}`, &Reply{}},
	{`{"fault":{"kind":"refused","reason":"why"}}`, &Reply{Fault: &Fault{Kind: FaultRefused, Reason: "why"}}},
	{`{"hello":{"version":1,"boot":"b1","paused":true}}`, &Reply{Hello: &Hello{Version: 1, Boot: "b1", Paused: true}}},
	{`{"file":{"kind":"file","size":1,"mode":2,"modTimeUnixNs":3}}`, &Reply{File: &File{Kind: protocol.FileRegular, Size: 1, Mode: 2, ModTime: 3}}},
	{`{"result":{"exitCode":1,"signal":2,"timedOut":true,"outOfMemory":true,"notStarted":{"kind":"not-found"},"startedUnixNs":3,"endedUnixNs":4,` +
		`"stdout":{"size":5,"sha256":"AQ=="},"stderr":{"size":6,"sha256":"Ag=="}}}`,
		&Reply{Result: &Result{ExitCode: 1, Signal: 2, TimedOut: true, OutOfMemory: true, NotStarted: &Fault{Kind: FaultNotFound}, Started: 3, Ended: 4,
			Stdout: Output{5, []byte{1}}, Stderr: Output{6, []byte{2}}}}},
}

func TestVersionOneKeepsItsForm(t *testing.T) {
	for _, c := range versionOne {
		want := string([]byte{byte(len(c.text)), byte(len(c.text) >> 8), 0, 0}) + c.text
		if got, err := Encode(c.message, len(c.text)); err != nil || string(got) != want {
			t.Errorf("got  %q, %v\nwant %q", got, err, want)
		}
		r, decoded := strings.NewReader(want+"next"), reflect.New(reflect.TypeOf(c.message).Elem()).Interface()
		if err := Read(r, decoded, len(c.text)); err != nil || !reflect.DeepEqual(decoded, c.message) || r.Len() != len("next") {
			t.Errorf("%s was read as %+v, %v, leaving %d bytes", c.text, decoded, err, r.Len())
		}

		_, err := Encode(c.message, len(c.text)-1)
		if readErr := Read(strings.NewReader(want), decoded, len(c.text)-1); !errors.Is(err, ErrTooLarge) || !errors.Is(readErr, ErrTooLarge) {
			t.Errorf("past the limit: %v and %v", err, readErr)
		}
	}
	words := []any{
		CallHello, CallPause, CallResume, CallStart, CallStream, CallWait, CallCancel, CallForget, CallStat, CallReadFile, CallWriteFile, CallReadTree, CallWriteTree,
		FaultTooNew, FaultBadRequest, FaultOtherBoot, FaultNoExec, FaultStillRunning, FaultTooManyExecs, FaultNotFound, FaultRefused, FaultDiskFull,
	}
	for i, want := range strings.Fields(`hello pause resume start stream wait cancel forget stat read-file write-file read-tree write-tree
		too-new bad-request other-boot no-exec still-running too-many-execs not-found refused disk-full`) {
		if got := reflect.ValueOf(words[i]).String(); got != want {
			t.Errorf("%q has become %q", want, got)
		}
	}
}

func bodyOf(pieces ...[]byte) []byte {
	var sent bytes.Buffer
	body := BodyWriter{To: &sent}
	for _, piece := range pieces {
		_, _ = body.Write(piece)
	}
	_ = body.End()
	return sent.Bytes()
}

func TestABodyMakesTheRoundTrip(t *testing.T) {
	content := make([]byte, 2*maxChunk+10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	from := bytes.NewReader(append(bodyOf(content[:3], nil, content[3:]), "next"...))
	if got, err := io.ReadAll(&BodyReader{From: iotest.HalfReader(from)}); err != nil || !bytes.Equal(got, content) || from.Len() != len("next") {
		t.Errorf("read %d bytes and left %d: %v", len(got), from.Len(), err)
	}
}

func TestACutBodyIsNeverWhole(t *testing.T) {
	whole := bodyOf([]byte("one"), []byte("two"))
	for cut := range whole {
		if _, err := io.ReadAll(&BodyReader{From: bytes.NewReader(whole[:cut])}); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("cut at %d: %v", cut, err)
		}
	}
}

func addDamaged(f *testing.F, whole []byte, copies int) {
	f.Add(whole)
	random := rand.New(rand.NewPCG(1, uint64(len(whole))))
	for range copies {
		damaged := bytes.Clone(whole)
		damaged[random.IntN(len(damaged))] = byte(random.Uint32())
		f.Add(damaged)
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range versionOne {
		addDamaged(f, appendChunk(nil, []byte(c.text)), 15)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		const limit = 512
		for _, message := range []any{new(Request), new(Reply)} {
			r := bytes.NewReader(input)
			err := Read(r, message, limit)
			if errors.Is(err, io.EOF) || len(input)-r.Len() > lengthSize+limit {
				t.Fatalf("after %d bytes: %v", len(input)-r.Len(), err)
			}
			if err != nil {
				continue
			}
			once, err := Encode(message, MaxRequest)
			again := reflect.New(reflect.TypeOf(message).Elem()).Interface()
			if err = errors.Join(err, Read(bytes.NewReader(once), again, MaxRequest)); err != nil || !reflect.DeepEqual(again, message) {
				t.Fatalf("%+v came back as %+v, %v", message, again, err)
			}
		}
	})
}

func FuzzBodyReader(f *testing.F) {
	addDamaged(f, bodyOf([]byte("one"), []byte("and two")), 60)
	f.Fuzz(func(t *testing.T, input []byte) {
		from := bytes.NewReader(input)
		got, err := io.ReadAll(&BodyReader{From: from})
		if read := input[:len(input)-from.Len()]; err == nil && (!bytes.HasSuffix(read, make([]byte, lengthSize)) || len(got) > len(read)-lengthSize) {
			t.Fatalf("%q passed for the whole body %q", read, got)
		}
	})
}

func FuzzPrintable(f *testing.F) {
	for _, text := range []string{"plain words", "\x1b]52;c;eA==\a", "a\u009b\u202eb\r\n", "\xff\xfe", strings.Repeat("é", 2*maxText)} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		clean := Printable(text)
		isUnsafe := func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf) }
		if !utf8.ValidString(clean) || utf8.RuneCountInString(clean) > maxText || strings.ContainsFunc(clean, isUnsafe) || Printable("ok" + text)[:2] != "ok" {
			t.Fatalf("%q became %q", text, clean)
		}
	})
}
