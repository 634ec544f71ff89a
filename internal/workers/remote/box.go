package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/terminal"
	"github.com/berthworks/berth/internal/workers/guest/wire"
	"github.com/berthworks/berth/workers/provider"
)

// ErrFoundAsleep is what Connect would have answered, from the Start of a Box that ForExec gave: the command has not run.
var ErrFoundAsleep = fmt.Errorf("%w", provider.ErrAsleep)

var errClosed = errors.New("the connection to the box was closed")

// box is only a name: the other end connects anew for each call.
type box struct {
	p     *Provider
	ref   provider.Ref
	open  context.Context
	close context.CancelFunc

	// note is set in one that ForExec gave.
	note    jsontext.Value
	running atomic.Pointer[running]
}

// running is a call that has started a command, and will tell its result.
type running struct {
	id     string
	stream *nodelink.Stream
}

func (p *Provider) box(ref provider.Ref) *box {
	b := &box{p: p, ref: ref}
	b.open, b.close = context.WithCancel(context.Background())
	return b
}

// ForExec is Connect for one command, which then takes a single round trip. Start reports what Connect would have, and
// Wait gets its result unasked. The note is for Config.Around.
func (p *Provider) ForExec(ref provider.Ref, note any) (_ provider.Box, err error) {
	b := p.box(ref)
	b.note, err = json.Marshal(note)
	return b, err
}

func (b *box) Close() error {
	b.close()
	return nil
}

// during returns a context that also ends with the box.
func (b *box) during(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	if b.open.Err() != nil {
		cancel()
	}
	ignore := context.AfterFunc(b.open, cancel)
	return ctx, func() {
		ignore()
		cancel()
	}
}

func (b *box) explain(err error) error {
	if errors.Is(err, context.Canceled) && b.open.Err() != nil {
		return errClosed
	}
	return err
}

func (b *box) ask(ctx context.Context, m method, r request, answer any) error {
	ctx, done := b.during(ctx)
	defer done()
	r.Ref = b.ref
	return b.explain(b.p.ask(ctx, m, r, answer))
}

// begin returns a stream that outlasts ctx, once opening has succeeded on it.
func (b *box) begin(ctx context.Context, m method, r request, opening func(*nodelink.Stream) error) (*nodelink.Stream, error) {
	ctx, done := b.during(ctx)
	defer done()
	r.Ref = b.ref
	stream, err := b.p.open(ctx, m, r)
	if err != nil {
		return nil, b.explain(err)
	}
	if err = Tame(opening(stream)); err == nil && !stream.Outlive() {
		err = ctx.Err()
	}
	if err != nil {
		_ = stream.Close()
		return nil, b.explain(err)
	}
	return stream, nil
}

func accepted(stream *nodelink.Stream) error { return stream.Await(nil) }

func (b *box) Start(ctx context.Context, cmd provider.Command) error {
	packed, m := commandOf(cmd), callStart
	if packed.size() > maxBody {
		return protocol.Errorf(protocol.CodeRequestTooLarge, "pass large input as a stream or a file", "the request to the box is over %d MiB", maxBody>>20)
	}
	if b.note != nil {
		m = callRun
	}
	var answer started
	stream, err := b.begin(ctx, m, request{Note: b.note}, func(stream *nodelink.Stream) error {
		_ = stream.Send(packed) // the answer says why it failed
		return stream.Await(&answer)
	})
	if err != nil {
		return err
	}
	if answer.FoundAsleep {
		err = ErrFoundAsleep
	}
	if err != nil || m == callStart {
		_ = stream.Close()
		return err
	}
	context.AfterFunc(b.open, func() { _ = stream.Close() })
	b.running.Store(&running{cmd.ID, stream})
	return nil
}

func (b *box) Wait(ctx context.Context, id string) (result provider.Result, err error) {
	r := b.running.Load()
	if r == nil || r.id != id || !b.running.CompareAndSwap(r, nil) {
		err = b.ask(ctx, callWait, request{Exec: id}, &result)
		return checkResult(result, err)
	}
	defer r.stream.Close()
	defer context.AfterFunc(ctx, func() { _ = r.stream.Close() })()
	if err = Tame(r.stream.Await(&result)); err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	return checkResult(result, err)
}

func (b *box) Cancel(ctx context.Context, id string, how provider.Cancellation) error {
	return b.ask(ctx, callCancel, request{Exec: id, Cancel: cancellation{how.Signal, int64(how.Grace), how.Abandon}}, nil)
}

func (b *box) Forget(ctx context.Context, id string) error {
	return b.ask(ctx, callForget, request{Exec: id}, nil)
}

func (b *box) Stream(ctx context.Context, id string) (provider.Stream, error) {
	opening, unasked := accepted, b.note != nil
	if unasked {
		opening = func(*nodelink.Stream) error { return nil }
	}
	p, err := b.pipe(ctx, callStream, request{Exec: id}, opening)
	if err != nil {
		return nil, err
	}
	if unasked {
		p.accept = func() error { return Tame(accepted(p.stream)) }
	}
	return &frames{pipe: p}, nil
}

// pipe returns one that lasts as long as the box.
func (b *box) pipe(ctx context.Context, m method, r request, opening func(*nodelink.Stream) error) (*pipe, error) {
	stream, err := b.begin(ctx, m, r, opening)
	if err != nil {
		return nil, err
	}
	ignore := context.AfterFunc(b.open, func() { _ = stream.Close() })
	return &pipe{stream: stream, release: func() { ignore() }}, nil
}

type frames struct {
	*pipe
	encoded []byte
}

func (f *frames) Send(frame protocol.Frame) error {
	f.encoded = frame.Append(f.encoded[:0])
	_, err := f.Write(f.encoded)
	return err
}

func (f *frames) Receive() (protocol.Frame, error) {
	frame, err := protocol.ReadFrame(f.pipe)
	if err == nil && !wire.SoundFrame(frame) {
		return protocol.Frame{}, fmt.Errorf("%w: a node may not send kind %d", protocol.ErrBadFrame, frame.Kind)
	}
	return frame, err
}

func (b *box) Stat(ctx context.Context, path string) (file protocol.FileInfo, _ error) {
	err := b.ask(ctx, callStat, request{Path: []byte(path)}, &file)
	return checked(file, err, wire.SoundStat(file) && isTime(file.ModTime))
}

func (b *box) ReadFile(ctx context.Context, path string) (io.ReadCloser, error) {
	return b.download(ctx, callReadFile, request{Path: []byte(path)})
}

func (b *box) ReadTree(ctx context.Context, path string) (io.ReadCloser, error) {
	return b.download(ctx, callReadTree, request{Path: []byte(path)})
}

func (b *box) download(ctx context.Context, m method, r request) (io.ReadCloser, error) {
	ctx, done := b.during(ctx)
	r.Ref = b.ref
	content, err := b.p.download(ctx, m, r)
	if err != nil {
		done()
		return nil, b.explain(err)
	}
	return readCloser{content, func() error {
		defer done()
		return content.Close()
	}}, nil
}

func (b *box) WriteFile(ctx context.Context, path string, mode uint32, content io.Reader) error {
	return b.upload(ctx, callWriteFile, request{Path: []byte(path), Mode: mode}, content, nil)
}

func (b *box) WriteTree(ctx context.Context, path string, archive io.Reader) error {
	return b.upload(ctx, callWriteTree, request{Path: []byte(path)}, archive, nil)
}

func (b *box) upload(ctx context.Context, m method, r request, content io.Reader, answer any) error {
	ctx, done := b.during(ctx)
	defer done()
	r.Ref = b.ref
	stream, err := b.p.open(ctx, m, r)
	if err != nil {
		return b.explain(err)
	}
	return b.explain(exchange(stream, answer, func() error { return sending(ctx, content)(stream) }))
}

func (b *box) tunnel(ctx context.Context, m method, r request) (provider.Tunnel, error) {
	p, err := b.pipe(ctx, m, r, accepted)
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (b *box) Dial(ctx context.Context, port uint16) (provider.Tunnel, error) {
	return b.tunnel(ctx, callDial, request{Port: port})
}

func (b *box) OpenSync(ctx context.Context) (provider.Tunnel, error) {
	return b.tunnel(ctx, callSync, request{})
}

func (b *box) Listening(ctx context.Context) (ports []uint16, _ error) {
	err := b.ask(ctx, callListening, request{}, &ports)
	return checked(ports, err, wire.SoundPorts(ports))
}

func (b *box) Terminal(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	stream, err := b.begin(ctx, callTerminal, request{Exec: id}, accepted)
	if err != nil {
		return nil, err
	}
	return &pipe{stream: stream}, nil
}

func (b *box) Recording(ctx context.Context, id string) (recording []byte, _ error) {
	err := b.ask(ctx, callRecording, request{Exec: id}, &recording)
	return checked(recording, err, len(recording) <= terminal.MaxRecording)
}
