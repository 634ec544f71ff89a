package service

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/workers/provider"
)

// resultWait is how long a client is kept after the guest's side of its stream has ended. As a rule the result follows
// at once; if not, the client connects again.
const resultWait = time.Second

var errGuestLeft = errors.New("the stream from the box ended before the command did")

// CheckStream refuses an exec that has no stream for the caller, so that a door can say so before it changes protocol.
func (s *Service) CheckStream(ctx context.Context, caller Caller, id string) error {
	var row box.Exec
	err := s.Engine.Read(ctx, func(v *state.View) (err error) {
		row, err = box.ControlExec(v, caller.Actor, id)
		return err
	})
	if err == nil && row.Request.LeaseMs == 0 {
		return protocol.Errorf(protocol.CodeInvalidRequest, "read its captured output with "+protocol.OpExecGet, "exec %s was not started with a stream", id)
	}
	return err
}

// Stream relays frames between a client and a command, and keeps the command's lease alive meanwhile. It ends by sending
// the result, once that is in the log, and then closes client. CheckStream comes first.
func (s *Service) Stream(ctx context.Context, caller Caller, id string, client provider.Stream) error {
	var group sync.WaitGroup
	defer group.Wait()
	defer client.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	// A client that comes back late has no time to wait for the first periodic heartbeat.
	heartbeat := box.ExecHeartbeat{Exec: id}
	group.Go(func() { _, _ = engine.Do[any](ctx, s.Engine, engine.Request{Actor: caller.Actor, Command: heartbeat}) })
	defer s.keepAlive(ctx, caller, heartbeat)()

	input := make(chan protocol.Frame)
	group.Go(func() { cancel(receiveInput(ctx, client, input)) })
	relayCtx, stopRelay := context.WithCancel(ctx)
	defer stopRelay()
	relayed := make(chan struct{})
	group.Go(func() {
		defer close(relayed)
		s.relay(relayCtx, id, input, client)
		select {
		case <-time.After(resultWait):
			cancel(errGuestLeft)
		case <-relayCtx.Done():
		}
	})

	row, err := s.awaitExec(ctx, id)
	if err != nil {
		return errors.Join(err, context.Cause(ctx))
	}
	stopRelay()
	select {
	case <-relayed: // so that no output comes after the result
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	result, err := json.Marshal(s.describeExec(row))
	if err != nil {
		return err
	}
	return client.Send(protocol.Frame{Kind: protocol.FrameResult, Data: result})
}

func receiveInput(ctx context.Context, client provider.Stream, input chan<- protocol.Frame) error {
	for {
		frame, err := client.Receive()
		if err != nil {
			return err
		}
		if frame.Kind != protocol.FrameStdin && frame.Kind != protocol.FrameStdinEnd && frame.Kind != protocol.FrameAck {
			return protocol.ErrBadFrame
		}
		select {
		case input <- frame:
		case <-ctx.Done():
			return nil
		}
	}
}

// relay copies frames both ways until either side fails. It holds one frame at a time, so a slow reader slows the writer.
func (s *Service) relay(ctx context.Context, id string, input <-chan protocol.Frame, client provider.Stream) {
	guest, err := s.Boxes.Stream(ctx, id)
	if err != nil {
		return
	}
	var group sync.WaitGroup
	defer group.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = guest.Close() })
	group.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case frame := <-input:
				if guest.Send(frame) != nil {
					return
				}
			}
		}
	})
	for {
		frame, err := guest.Receive()
		// Only the server may tell a result.
		fromCommand := frame.Kind == protocol.FrameStdout || frame.Kind == protocol.FrameStderr || frame.Kind == protocol.FrameAck
		if err != nil || !fromCommand || client.Send(frame) != nil {
			return
		}
	}
}
