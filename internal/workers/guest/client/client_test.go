package client

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"unicode"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/wire"
	"github.com/berthworks/berth/workers/provider"
)

// faultyGuest gives one answer, whatever it is asked.
type faultyGuest struct{ io.Reader }

func (faultyGuest) Write(p []byte) (int, error) { return len(p), nil }
func (faultyGuest) Close() error                { return nil }

func answering(parts ...[]byte) *Box {
	return New(func(context.Context) (io.ReadWriteCloser, error) {
		return faultyGuest{bytes.NewReader(slices.Concat(parts...))}, nil
	})
}

func encode(reply wire.Reply) []byte {
	encoded, _ := wire.Encode(reply, wire.MaxRequest)
	return encoded
}

func fault(kind wire.FaultKind, reason string) []byte {
	return encode(wire.Reply{Fault: &wire.Fault{Kind: kind, Reason: reason}})
}

func body(content string) []byte {
	var sent bytes.Buffer
	w := wire.BodyWriter{To: &sent}
	_, _ = io.WriteString(w, content)
	_ = w.End()
	return sent.Bytes()
}

func result(stdout string, change func(*wire.Result)) []byte {
	r := wire.Result{Started: 1, Ended: 2, Stdout: wire.Output{Size: int64(len(stdout)), SHA256: make([]byte, 32)}, Stderr: wire.Output{SHA256: make([]byte, 32)}}
	change(&r)
	return slices.Concat(encode(wire.Reply{Result: &r}), body(stdout), body(""))
}

func TestImpossibleResultsAreRefused(t *testing.T) {
	if r, err := answering(result("out", func(*wire.Result) {})).Wait(t.Context(), "e"); err != nil || string(r.Stdout.Head) != "out" {
		t.Fatalf("a sound result: %+v, %v", r, err)
	}
	for name, answer := range map[string][]byte{
		"none":            encode(wire.Reply{}),
		"exit code":       result("", func(r *wire.Result) { r.ExitCode = 256 }),
		"signal":          result("", func(r *wire.Result) { r.Signal = -1 }),
		"times":           result("", func(r *wire.Result) { r.Ended = 0 }),
		"digest":          result("", func(r *wire.Result) { r.Stderr.SHA256 = []byte{1} }),
		"size":            result("out", func(r *wire.Result) { r.Stdout.Size = 2 }),
		"negative size":   result("", func(r *wire.Result) { r.Stdout.Size = -1 }),
		"too long a head": result(strings.Repeat("x", provider.CaptureLimit+1), func(*wire.Result) {}),
	} {
		if _, err := answering(answer).Wait(t.Context(), "e"); !errors.Is(err, errMalformed) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAnAwaitedStartSparesACallUnlessTheGuestHangsUp(t *testing.T) {
	started, ended := encode(wire.Reply{}), result("out", func(*wire.Result) {})
	for _, answers := range [][][]byte{{slices.Concat(started, ended)}, {started, ended}, {slices.Concat(started, ended[:9]), ended}} {
		box := New(func(context.Context) (io.ReadWriteCloser, error) {
			if len(answers) == 0 {
				return nil, errors.New("a call too many")
			}
			answer := answers[0]
			answers = answers[1:]
			return faultyGuest{bytes.NewReader(answer)}, nil
		})
		ctx, cancel := context.WithCancel(t.Context())
		err := box.StartAwaited(ctx, provider.Command{ID: "e"})
		cancel()
		if r, waitErr := box.Wait(t.Context(), "e"); err != nil || waitErr != nil || string(r.Stdout.Head) != "out" {
			t.Errorf("%+v, %v, %v", r, err, waitErr)
		}
	}
}

func TestABoxCannotForgeTheServersFrames(t *testing.T) {
	for _, kind := range []protocol.FrameKind{protocol.FrameResult, protocol.FrameStdin, protocol.FrameStdinEnd} {
		stream, err := answering(encode(wire.Reply{}), protocol.Frame{Kind: kind, Seq: 1}.Append(nil)).Stream(t.Context(), "e")
		if err == nil {
			_, err = stream.Receive()
		}
		if !errors.Is(err, protocol.ErrBadFrame) {
			t.Errorf("kind %d: %v", kind, err)
		}
	}
}

func readAll(ctx context.Context, b *Box) ([]byte, error) {
	file, err := b.ReadFile(ctx, "file")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

func TestADownloadIsWholeOnlyWithItsLastReply(t *testing.T) {
	ok := encode(wire.Reply{})
	whole := slices.Concat(ok, body("content"), ok)
	for cut := range len(whole) + 1 {
		if got, err := readAll(t.Context(), answering(whole[:cut])); (err == nil && string(got) == "content") != (cut == len(whole)) || errors.Is(err, io.EOF) {
			t.Errorf("cut at %d of %d: %q, %v", cut, len(whole), got, err)
		}
	}
	if _, err := readAll(t.Context(), answering(ok, body("cont"), fault(wire.FaultRefused, "it shrank"))); protocol.CodeOf(err) != protocol.CodeFileRefused {
		t.Errorf("a read that failed half way: %v", err)
	}
}

func TestAFaultCountsOnlyWhereItCanApply(t *testing.T) {
	for kind, want := range map[wire.FaultKind]protocol.Code{
		wire.FaultNotFound: protocol.CodeFileNotFound, wire.FaultDiskFull: protocol.CodeDiskFull, wire.FaultTooNew: protocol.CodeCannotEnforce,
		wire.FaultOtherBoot: "", wire.FaultNoExec: "", wire.FaultTooManyExecs: "", "box_gone": "",
	} {
		err := answering(fault(kind, "")).WriteFile(t.Context(), "file", 0o644, strings.NewReader("x"))
		if err == nil || protocol.CodeOf(err) != want || errors.Is(err, provider.ErrOtherBoot) || errors.Is(err, provider.ErrNoExec) {
			t.Errorf("%s for a write: got %v, want the code %q", kind, err, want)
		}
	}
}

func TestABrokenCallNamesNoPath(t *testing.T) {
	reset := &net.OpError{Op: "read", Net: "unix", Addr: &net.UnixAddr{Name: "/home/ana/guest.sock"}, Err: syscall.ECONNRESET}
	b := New(func(context.Context) (io.ReadWriteCloser, error) { return faultyGuest{iotest.ErrReader(reset)}, nil })
	if _, err := b.Hello(t.Context()); err == nil || strings.Contains(err.Error(), "ana") {
		t.Errorf("got %v", err)
	}
}

// FuzzAnswers gives each call the same bytes. What comes out must be within bounds and safe to print.
func FuzzAnswers(f *testing.F) {
	const escapes = "\x1b[2J\r\n"
	random := rand.New(rand.NewPCG(1, 1))
	for _, whole := range [][]byte{
		result("out", func(r *wire.Result) { r.ExitCode = 25 }),
		result("", func(r *wire.Result) { r.NotStarted = &wire.Fault{Reason: escapes + strings.Repeat("long", 1000)} }),
		encode(wire.Reply{File: &wire.File{Kind: protocol.FileRegular, Size: 1, Mode: 0o644}}),
		encode(wire.Reply{File: &wire.File{Kind: protocol.FileRegular, Mode: 0o4755}}),
		slices.Concat(encode(wire.Reply{}), body("content"), encode(wire.Reply{})),
		fault(wire.FaultRefused, escapes), fault(wire.FaultBadRequest, escapes), fault(escapes, escapes),
	} {
		f.Add(whole)
		for range 15 {
			damaged := bytes.Clone(whole)
			damaged[random.IntN(len(damaged))] = byte(random.Uint32())
			f.Add(damaged)
		}
	}
	f.Fuzz(func(t *testing.T, answer []byte) {
		b, ctx := answering(answer), t.Context()
		r, waitErr := b.Wait(ctx, "e")
		info, statErr := b.Stat(ctx, "file")
		_, readErr := readAll(ctx, b)
		if r.ExitCode < 0 || r.ExitCode > 255 || int64(len(r.Stdout.Head)) > r.Stdout.Size || info.Size < 0 || info.Mode > 0o777 {
			t.Errorf("it accepted %+v and %+v", r, info)
		}
		failures := []error{waitErr, statErr, readErr, b.Start(ctx, provider.Command{ID: "e"})}
		if r.NotStarted != nil {
			failures = append(failures, r.NotStarted)
		}
		for _, err := range failures {
			if err != nil && (strings.ContainsFunc(err.Error(), unicode.IsControl) || len([]rune(err.Error())) > 1200) {
				t.Errorf("an error says %q", err)
			}
		}
	})
}
