package workers

import (
	"context"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/internal/workers/local"
	"github.com/berthworks/berth/workers/provider"
)

const content = "content"

func filled[T any]() (value T) {
	fill(reflect.ValueOf(&value).Elem(), 1)
	return value
}

// fill sets every field, to values that n tells from those of another argument.
func fill(v reflect.Value, n int) {
	for _, given := range []any{time.Date(2030, 1, n, 0, 0, 0, 0, time.UTC), netip.AddrFrom4([4]byte{127, 0, 0, byte(n)}), strings.NewReader(content), io.Discard, func(_, _ int64) {}} {
		if given := reflect.ValueOf(given); given.Type().AssignableTo(v.Type()) {
			v.Set(given)
			return
		}
	}
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(true)
	case reflect.String:
		v.SetString("text" + strconv.Itoa(n))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), n)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), n)
		if v.Type().Elem().Kind() == reflect.Uint8 {
			v.SetBytes([]byte(strconv.Itoa(n))) // which is JSON too, where that is wanted
		}
	case reflect.Array:
		fill(v.Index(0), n)
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key, n)
		fill(value, n)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				fill(v.Field(i), n)
			}
		}
	default:
		v.Set(reflect.ValueOf(n).Convert(v.Type()))
	}
}

func archiveOfSample(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "archive")
	want.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// failures are what ableProvider fails with, by the names of boxes.
var failures = map[string]error{
	"exists": fs.ErrExist, "deep": local.ErrTooDeep, "malformed": local.ErrMalformed, "unsaved": provider.ErrNoSaved, "stale": provider.ErrStale,
	"deaf": provider.ErrNotListening, "no-exec": provider.ErrNoExec, "other-boot": provider.ErrOtherBoot, "asleep": provider.ErrAsleep,
	"missing": provider.ErrNoBox, "refused": filled[*protocol.Error](),
}

func full[T any]() (T, error) { return filled[T](), nil }

// conversation says its content, and takes any.
type conversation struct {
	io.Reader
	io.Writer
}

func talk() (*conversation, error) { return &conversation{strings.NewReader(content), io.Discard}, nil }

func (*conversation) Close() error              { return nil }
func (*conversation) CloseWrite() error         { return nil }
func (*conversation) Send(protocol.Frame) error { return nil }

func (c *conversation) Receive() (protocol.Frame, error) {
	data := make([]byte, len(content))
	_, err := c.Read(data)
	return protocol.Frame{Kind: protocol.FrameStdout, Seq: 1, Data: data}, err
}

// oneChange has a second only once its call has ended.
type oneChange struct {
	ctx  context.Context
	told bool
}

func (*oneChange) Close() error { return nil }

func (c *oneChange) Next() (protocol.FileChange, error) {
	if c.told {
		<-c.ctx.Done()
	}
	c.told = true
	return filled[protocol.FileChange](), c.ctx.Err()
}

func drain(from io.Reader) error {
	_, err := io.Copy(io.Discard, from)
	return err
}

type (
	during = context.Context
	ref    = provider.Ref
	place  = provider.Place
)

// ableProvider has every optional interface, and sets every field of its answers.
type ableProvider struct{ provider.Networker }

func (ableProvider) ID() string                                               { return "able" }
func (ableProvider) Close() error                                             { return nil }
func (ableProvider) Abilities() provider.Abilities                            { return filled[provider.Abilities]() }
func (ableProvider) Check(during) []protocol.Check                            { return filled[[]protocol.Check]() }
func (ableProvider) Connect(_ during, r ref) (provider.Box, error)            { return ableBox{}, failures[r.Box] }
func (ableProvider) Pause(during, ref) error                                  { return nil }
func (ableProvider) Resume(_ during, r ref) error                             { return failures[r.Box] }
func (ableProvider) Probe(during, ref) (provider.Status, error)               { return full[provider.Status]() }
func (ableProvider) Remove(during, ref) error                                 { return nil }
func (ableProvider) List(during) ([]ref, error)                               { return full[[]ref]() }
func (ableProvider) Sleep(during, ref) error                                  { return nil }
func (ableProvider) Reshape(during, provider.Spec) error                      { return nil }
func (ableProvider) Measure(during, ref) (provider.Usage, error)              { return full[provider.Usage]() }
func (ableProvider) RemoveKeeping(during, ref, string) (bool, error)          { return true, nil }
func (ableProvider) Snapshot(during, ref, string) error                       { return nil }
func (ableProvider) ReadWorkspace(during, ref) (io.ReadCloser, error)         { return talk() }
func (ableProvider) ReadSaved(during, string) (io.ReadCloser, error)          { return talk() }
func (ableProvider) DeleteSaved(during, string) error                         { return nil }
func (ableProvider) Mark(during, ref, string, string) error                   { return nil }
func (ableProvider) Unchanged(during, ref, string) (bool, error)              { return true, nil }
func (ableProvider) Edit(during, ref, []provider.Edit) error                  { return nil }
func (ableProvider) Commit(during, ref, string) (string, error)               { return full[string]() }
func (ableProvider) DeleteImage(during, string) error                         { return nil }
func (ableProvider) Images(during) ([]provider.Image, error)                  { return full[[]provider.Image]() }
func (ableProvider) DeleteAllSaved(during) error                              { return nil }
func (ableProvider) ImportSaved(_ during, _ string, from io.Reader) error     { return drain(from) }
func (ableProvider) ReceiveSaved(_ during, _, _ string, from io.Reader) error { return drain(from) }

func (ableProvider) Boot(during, provider.Spec) (provider.Instance, error) {
	return full[provider.Instance]()
}

func (ableProvider) ExportSaved(_ during, _, _ string, to io.Writer) error {
	_, err := io.WriteString(to, content)
	return err
}

func (ableProvider) Pull(_ during, _ provider.ImageSource, progress func(done, total int64)) (string, error) {
	progress(1, 2)
	return full[string]()
}

type ableBox struct{}

func (ableBox) Close() error                                                 { return nil }
func (ableBox) Start(during, provider.Command) error                         { return nil }
func (ableBox) Stream(during, string) (provider.Stream, error)               { return talk() }
func (ableBox) Wait(during, string) (provider.Result, error)                 { return full[provider.Result]() }
func (ableBox) Cancel(during, string, provider.Cancellation) error           { return nil }
func (ableBox) Forget(during, string) error                                  { return nil }
func (ableBox) Stat(during, string) (protocol.FileInfo, error)               { return full[protocol.FileInfo]() }
func (ableBox) ReadFile(during, string) (io.ReadCloser, error)               { return talk() }
func (ableBox) ReadTree(during, string) (io.ReadCloser, error)               { return talk() }
func (ableBox) WriteFile(_ during, _ string, _ uint32, from io.Reader) error { return drain(from) }
func (ableBox) WriteTree(_ during, _ string, from io.Reader) error           { return drain(from) }
func (ableBox) Dial(during, uint16) (provider.Tunnel, error)                 { return talk() }
func (ableBox) Listening(during) ([]uint16, error)                           { return full[[]uint16]() }
func (ableBox) OpenSync(during) (provider.Tunnel, error)                     { return talk() }
func (ableBox) Terminal(during, string) (io.ReadWriteCloser, error)          { return talk() }
func (ableBox) Recording(during, string) ([]byte, error)                     { return full[[]byte]() }
func (ableBox) PIDs(during) (map[string]int, error)                          { return full[map[string]int]() }
func (ableBox) Steer(during, string, provider.Steering) error                { return nil }
func (ableBox) Describe(during, place) (protocol.FileInfo, error)            { return full[protocol.FileInfo]() }
func (ableBox) MakeFolder(during, place) (protocol.FileInfo, error)          { return full[protocol.FileInfo]() }
func (ableBox) Delete(during, place, bool) error                             { return nil }
func (ableBox) Fetch(during, place, bool) (io.ReadCloser, error)             { return talk() }

func (ableBox) Move(during, place, string) (protocol.FileInfo, error) {
	return full[protocol.FileInfo]()
}

func (ableBox) List(during, place, int, int, string) (protocol.FileList, error) {
	return full[protocol.FileList]()
}

func (ableBox) Store(_ during, _ place, _ provider.Storing, from io.Reader) (string, error) {
	return filled[string](), drain(from)
}

func (ableBox) Watch(ctx during, _ place, _, _ bool) (provider.Changes, error) {
	return &oneChange{ctx: ctx}, nil
}

func (ableBox) Follow(during, string, bool) (int, io.ReadCloser, error) {
	output, err := talk()
	return 2, output, err
}
