package remote

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/workers/guest/wire"
	"github.com/berthworks/berth/workers/provider"
)

const (
	maxWord   = 128
	maxNotes  = 16
	maxChecks = 64
	maxListed = 65536
)

var errMalformed = errors.New("the node gave a malformed answer")

// refusals are the codes that a provider may choose. Others would have the leader or a client act on a node's word.
var refusals = []protocol.Code{
	protocol.CodeCannotEnforce, protocol.CodeCommandNotFound, protocol.CodeCommandNotRunnable, protocol.CodeDiskFull, protocol.CodeUserNotFound,
	protocol.CodeFileExists, protocol.CodeFileNotFound, protocol.CodeFileRefused, protocol.CodeHomeUnusable, protocol.CodeInvalidRequest,
	protocol.CodeIsolationUnavailable, protocol.CodeLimitReached, protocol.CodeProviderFailed, protocol.CodeProviderUnknown,
	protocol.CodeQuotaExceeded, protocol.CodeRequestTooLarge, protocol.CodeRestorePointFailed, protocol.CodeSnapshotNotFound,
	protocol.CodeImageForbidden, protocol.CodeImageInUse, protocol.CodeImageInvalid, protocol.CodeImageNotFound,
	protocol.CodeUnknownRoute, protocol.CodeUploadNotFound,
}

// fault keeps of an error only its sentinel, and words that are fit to store.
type fault struct {
	text string
	is   error
}

func (f fault) Error() string { return f.text }
func (f fault) Unwrap() error { return f.is }

// Tame makes an error that has come over a link fit to act on, store and show.
func Tame(err error) error {
	if err == nil {
		return nil
	}
	if refusal, refused := errors.AsType[*protocol.Error](err); refused {
		return tameRefusal(refusal)
	}
	tamed := fault{text: wire.Printable(err.Error())}
	for _, known := range slices.Concat(sentinels, []error{nodelink.ErrCut, context.Canceled, context.DeadlineExceeded}) {
		if errors.Is(err, known) {
			tamed.is = known
		}
	}
	return tamed
}

func tameRefusal(told *protocol.Error) *protocol.Error {
	tamed := &protocol.Error{Code: told.Code, Message: wire.Printable(told.Message), Remedy: cmp.Or(wire.Printable(told.Remedy), "see the node's server.log")}
	if !slices.Contains(refusals, told.Code) {
		tamed.Code = protocol.CodeProviderFailed
	}
	return tamed
}

// tamedReader lets only the true end pass as io.EOF.
type tamedReader struct{ from io.Reader }

func (r tamedReader) Read(into []byte) (int, error) {
	n, err := r.from.Read(into)
	if err == nil || err == io.EOF {
		return n, err
	}
	return n, Tame(err)
}

func isWord(text string) bool {
	return len(text) <= maxWord && !strings.ContainsFunc(text, func(c rune) bool { return c <= ' ' || c > '~' })
}

func isTime(t time.Time) bool { return t.UTC().Year() >= 1 && t.UTC().Year() <= 9999 }

// checked returns an answer if the call succeeded and the answer is sound.
func checked[T any](answer T, err error, sound bool) (none T, _ error) {
	switch {
	case err != nil:
		return none, err
	case !sound:
		return none, errMalformed
	}
	return answer, nil
}

func soundStatus(s provider.Status) bool {
	return isWord(s.Boot) && (s.State == provider.Running || s.State == provider.Paused || s.State == provider.Asleep)
}

func soundRefs(refs []provider.Ref) bool {
	return len(refs) <= maxListed && !slices.ContainsFunc(refs, func(ref provider.Ref) bool {
		return ref.Box == "" || ref.Life < 0 || !isWord(ref.Box) || !isWord(ref.Installation) || !isWord(ref.Incarnation) || strings.Contains(ref.Box, "/")
	})
}

func checkResult(r provider.Result, err error) (provider.Result, error) {
	sound := wire.SoundEnding(r.PID, r.ExitCode, r.Signal) && isTime(r.Started) && isTime(r.Ended) && !r.Ended.Before(r.Started)
	for _, output := range []*provider.Output{&r.Stdout, &r.Stderr} {
		if sound = sound && int64(len(output.Head)) == min(output.Size, provider.CaptureLimit); len(output.Head) == 0 {
			output.Head = nil
		}
	}
	if r.NotStarted != nil {
		r.NotStarted = tameRefusal(r.NotStarted)
		sound = sound && slices.Contains([]protocol.Code{protocol.CodeCommandNotFound, protocol.CodeCommandNotRunnable, protocol.CodeUserNotFound}, r.NotStarted.Code)
	}
	r.Started, r.Ended = r.Started.UTC(), r.Ended.UTC()
	return checked(r, err, sound)
}

func tameChecks(checks []protocol.Check) []protocol.Check {
	checks = checks[:min(len(checks), maxChecks)]
	for i, c := range checks {
		if c.Status != protocol.CheckOK && c.Status != protocol.CheckLimited {
			c.Status = protocol.CheckFailed
		}
		checks[i] = protocol.Check{Name: wire.Printable(c.Name), Status: c.Status, Detail: wire.Printable(c.Detail), Remedy: wire.Printable(c.Remedy)}
	}
	return checks
}
