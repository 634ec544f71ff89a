package client

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/workers/guest/wire"
	"github.com/berthworks/berth/workers/provider"
)

// Start implements provider.Execs.
func (b *Box) Start(ctx context.Context, cmd provider.Command) error {
	_, err := b.ask(ctx, startRequest(cmd))
	return err
}

// StartAwaited is Start, but asks for the result in the same call, for a box that is far away. The Wait that follows then
// needs no round trip. Only the latest start is remembered.
func (b *Box) StartAwaited(ctx context.Context, cmd provider.Command) error {
	request := startRequest(cmd)
	request.ThenWait = true
	c, _, err := b.accepted(ctx, request)
	if err != nil {
		return err
	}
	c.ignoreCtx()
	if earlier := b.awaited.Swap(c); earlier != nil {
		_ = earlier.Close()
	}
	return nil
}

func (b *Box) takeAwaited(id string) *call {
	if c := b.awaited.Load(); c != nil && c.request.Exec == id && b.awaited.CompareAndSwap(c, nil) {
		return c
	}
	return nil
}

func startRequest(cmd provider.Command) wire.Request {
	call := wire.CallStart
	if cmd.Terminal != nil {
		call = wire.CallStartTerminal
	} else if cmd.Process != nil {
		call = wire.CallStartProcess
	}
	return wire.Request{Call: call, Exec: cmd.ID, Command: &wire.Command{
		Boot: cmd.Boot, Args: asBytes(cmd.Args), Env: asBytes(cmd.Env), Dir: []byte(cmd.Dir), User: cmd.User, Timeout: cmd.Timeout,
		Path: asBytes(cmd.Path), CPUTime: cmd.CPUTime, Streamed: cmd.Streamed, StreamedInput: cmd.StreamedInput, Input: cmd.Input,
		Terminal: (*wire.Terminal)(cmd.Terminal), Process: (*wire.Process)(cmd.Process),
	}}
}

// Cancel implements provider.Execs. With a Grace it returns once the signal is sent, and otherwise once all are dead.
func (b *Box) Cancel(ctx context.Context, id string, how provider.Cancellation) error {
	cancel := wire.Cancel{Signal: how.Signal, Grace: how.Grace, Abandon: how.Abandon}
	_, err := b.ask(ctx, wire.Request{Call: wire.CallCancel, Exec: id, Cancel: &cancel})
	return err
}

// Forget implements provider.Execs.
func (b *Box) Forget(ctx context.Context, id string) error {
	if c := b.takeAwaited(id); c != nil {
		_ = c.Close()
	}
	_, err := b.ask(ctx, wire.Request{Call: wire.CallForget, Exec: id})
	return err
}

// Wait implements provider.Execs.
func (b *Box) Wait(ctx context.Context, id string) (provider.Result, error) {
	if c := b.takeAwaited(id); c != nil {
		c.ctx, c.ignoreCtx = ctx, context.AfterFunc(ctx, func() { _ = c.conn.Close() })
		if result, err := c.result(); err == nil {
			return result, nil
		} // or else the guest still has it
	}
	c, err := b.begin(ctx, wire.Request{Call: wire.CallWait, Exec: id})
	if err != nil {
		return provider.Result{}, err
	}
	return c.result()
}

// result ends the call.
func (c *call) result() (provider.Result, error) {
	defer c.Close()
	reply, err := c.reply()
	if err != nil {
		return provider.Result{}, err
	}
	told := reply.Result
	if told == nil || !wire.SoundEnding(told.PID, told.ExitCode, told.Signal) || told.Started < 0 || told.Ended < told.Started {
		return provider.Result{}, errMalformed
	}
	result := provider.Result{
		PID: told.PID, ExitCode: told.ExitCode, Signal: told.Signal, TimedOut: told.TimedOut, OutOfCPUTime: told.OutOfCPUTime, OutOfMemory: told.OutOfMemory,
		NotStarted: notStarted(told.NotStarted), Started: time.Unix(0, told.Started).UTC(), Ended: time.Unix(0, told.Ended).UTC(),
	}
	if result.Stdout, err = c.output(told.Stdout); err != nil {
		return provider.Result{}, err
	}
	if result.Stderr, err = c.output(told.Stderr); err != nil {
		return provider.Result{}, err
	}
	return result, nil
}

func (c *call) output(told wire.Output) (provider.Output, error) {
	head, err := io.ReadAll(io.LimitReader(&wire.BodyReader{From: c.in}, provider.CaptureLimit+1))
	if err != nil {
		return provider.Output{}, c.broken(err)
	}
	if len(told.SHA256) != sha256.Size || int64(len(head)) != min(told.Size, provider.CaptureLimit) {
		return provider.Output{}, errMalformed
	}
	output := provider.Output{Size: told.Size, SHA256: [sha256.Size]byte(told.SHA256)}
	if len(head) > 0 {
		output.Head = head
	}
	return output, nil
}

func notStarted(fault *wire.Fault) *protocol.Error {
	switch {
	case fault == nil:
		return nil
	case fault.Kind == wire.FaultNoUser:
		return errNoUser()
	case fault.Kind == wire.FaultNotFound:
		return protocol.Errorf(protocol.CodeCommandNotFound,
			"check the program's name, and that it is installed in the box; give a line for a shell to sh -c", "%s", wire.Printable(fault.Reason))
	}
	return protocol.Errorf(protocol.CodeCommandNotRunnable,
		"check that the program is executable and that the working folder exists", "%s", wire.Printable(fault.Reason))
}

// Stream implements provider.Execs. The context covers connecting only. The guest keeps the stream open until the exec
// is forgotten or another Stream displaces it.
func (b *Box) Stream(ctx context.Context, id string) (provider.Stream, error) {
	c, _, err := b.accepted(ctx, wire.Request{Call: wire.CallStream, Exec: id})
	if err != nil {
		return nil, err
	}
	c.ignoreCtx()
	return &stream{call: c}, nil
}

type stream struct {
	*call
	encoded []byte
}

func (s *stream) Send(frame protocol.Frame) error {
	s.encoded = frame.Append(s.encoded[:0])
	_, err := s.conn.Write(s.encoded)
	return err
}

func (s *stream) Receive() (protocol.Frame, error) {
	frame, err := protocol.ReadFrame(s.in)
	if err != nil {
		return protocol.Frame{}, err
	}
	if !wire.SoundFrame(frame) {
		return protocol.Frame{}, fmt.Errorf("%w: a box may not send kind %d", protocol.ErrBadFrame, frame.Kind)
	}
	return frame, nil
}

func asBytes(texts []string) [][]byte {
	all := make([][]byte, len(texts))
	for i, text := range texts {
		all[i] = []byte(text)
	}
	return all
}

func errNoUser() *protocol.Error {
	return protocol.Errorf(protocol.CodeUserNotFound, "name one that is in the box's /etc/passwd, or boot the box with --user user", "the box has no such user")
}
