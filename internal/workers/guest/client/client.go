// Package client is the host's side of the guest protocol: a provider.Box over any way of dialing a guest.
//
//	box := client.New(func(ctx context.Context) (io.ReadWriteCloser, error) { return unixsock.Dial(ctx, path) })
//
// The guest is untrusted. All that it says is bounded and checked here, and its words never choose an error's code.
package client

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"syscall"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/wire"
	"github.com/berthworks/berth/workers/provider"
)

// firstVersion is what every call so far needs of a guest.
const firstVersion = 1

var (
	errClosed    = errors.New("the connection to the box was closed")
	errMalformed = errors.New("the box gave a malformed answer")
)

// Dial opens a new connection to a guest. Closing the connection must interrupt its reads and writes.
type Dial func(ctx context.Context) (io.ReadWriteCloser, error)

// Box reaches one guest, with a connection for each call.
type Box struct {
	dial    Dial
	open    context.Context
	close   context.CancelFunc
	awaited atomic.Pointer[call]
}

var _ provider.Box = (*Box)(nil)

// New returns a Box without dialing.
func New(dial Dial) *Box {
	open, cancel := context.WithCancel(context.Background())
	return &Box{dial: dial, open: open, close: cancel}
}

// Close interrupts the calls in flight.
func (b *Box) Close() error {
	b.close()
	return nil
}

// Hello asks the guest about itself.
func (b *Box) Hello(ctx context.Context) (wire.Hello, error) {
	reply, err := b.ask(ctx, wire.Request{Call: wire.CallHello})
	if err != nil {
		return wire.Hello{}, err
	}
	if reply.Hello == nil {
		return wire.Hello{}, errMalformed
	}
	return *reply.Hello, nil
}

// SetPaused has the guest stop or continue the box's processes by signals, for where nothing can freeze them.
func (b *Box) SetPaused(ctx context.Context, paused bool) error {
	request := wire.Request{Call: wire.CallResume}
	if paused {
		request.Call = wire.CallPause
	}
	_, err := b.ask(ctx, request)
	return err
}

// call is one connection. It is cut when its context ends or its Box is closed.
type call struct {
	request     wire.Request
	ctx         context.Context
	box         *Box
	conn        io.ReadWriteCloser
	in          *bufio.Reader
	ignoreCtx   func() bool
	ignoreClose func() bool
}

func (b *Box) begin(ctx context.Context, request wire.Request) (*call, error) {
	request.Version = firstVersion
	encoded, err := wire.Encode(request, wire.MaxRequest)
	if err != nil {
		return nil, protocol.Errorf(protocol.CodeRequestTooLarge, "pass large input as a stream or a file",
			"the request to the box is over %d MiB", wire.MaxRequest>>20)
	}
	if b.open.Err() != nil {
		return nil, errClosed
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	conn, err := b.dial(ctx)
	if err != nil {
		return nil, err
	}
	cut := func() { _ = conn.Close() }
	c := &call{
		request: request, ctx: ctx, box: b, conn: conn, in: bufio.NewReader(conn),
		ignoreCtx: context.AfterFunc(ctx, cut), ignoreClose: context.AfterFunc(b.open, cut),
	}
	if _, err := conn.Write(encoded); err != nil {
		_ = c.Close()
		return nil, c.broken(err)
	}
	return c, nil
}

// accepted begins a call and reads its first reply.
func (b *Box) accepted(ctx context.Context, request wire.Request) (*call, wire.Reply, error) {
	c, err := b.begin(ctx, request)
	if err != nil {
		return nil, wire.Reply{}, err
	}
	reply, err := c.reply()
	if err != nil {
		_ = c.Close()
		return nil, wire.Reply{}, err
	}
	return c, reply, nil
}

func (b *Box) ask(ctx context.Context, request wire.Request) (wire.Reply, error) {
	c, reply, err := b.accepted(ctx, request)
	if err == nil {
		_ = c.Close()
	}
	return reply, err
}

func (c *call) Close() error {
	c.ignoreCtx()
	c.ignoreClose()
	_ = c.conn.Close()
	return nil
}

func (c *call) reply() (wire.Reply, error) {
	var reply wire.Reply
	if err := wire.Read(c.in, &reply, wire.MaxReply); err != nil {
		return wire.Reply{}, c.broken(err)
	}
	if reply.Fault != nil {
		return wire.Reply{}, refusal(c.request, *reply.Fault)
	}
	return reply, nil
}

// broken explains a failed read or write.
func (c *call) broken(err error) error {
	switch {
	case c.ctx.Err() != nil:
		return c.ctx.Err()
	case c.box.open.Err() != nil:
		return errClosed
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno // without the socket's path, since the error may be stored for ever
	}
	// Not wrapped: a decoder's error may quote the guest, and must not pass for the end of a body.
	return fmt.Errorf("%s call to the box: %s", c.request.Call, wire.Printable(err.Error()))
}

func refusal(request wire.Request, fault wire.Fault) error {
	reason := wire.Printable(fault.Reason)
	if request.Path != nil {
		if err := fileRefusal(string(request.Path), fault.Kind, reason); err != nil {
			return err
		}
	}
	switch {
	case fault.Kind == wire.FaultTooNew:
		return protocol.Errorf(protocol.CodeCannotEnforce, "start a new box", "the box was booted by a berth too old for this request")
	case fault.Kind == wire.FaultOtherBoot && request.Command != nil:
		return provider.ErrOtherBoot
	case fault.Kind == wire.FaultNoExec && request.Exec != "":
		return provider.ErrNoExec
	case fault.Kind == wire.FaultTooManyExecs && request.Exec != "":
		return protocol.Errorf(protocol.CodeLimitReached, "wait for some of them to end, or use another box", "the box has too many commands")
	case fault.Kind == wire.FaultNoMeter && request.Command != nil:
		return protocol.Errorf(protocol.CodeCannotEnforce, "leave the limit out, or run `berth doctor`", "the box has no cgroup to count processor time with")
	case fault.Kind == wire.FaultBadRequest:
		return protocol.Errorf(protocol.CodeInvalidRequest, "correct the request", "the box refused the request: %s", reason)
	}
	return fmt.Errorf("the box refused the %s call: %s %s", request.Call, wire.Printable(string(fault.Kind)), reason)
}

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
