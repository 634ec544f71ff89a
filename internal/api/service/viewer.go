package service

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/ident"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/terminal"
)

const (
	// partingWait is how long a viewer has to take the reason why it is cut off, and the log to hear that it has left.
	partingWait = 2 * time.Second
	// heartbeatGap is the least time between two renewals of a connection's lease.
	heartbeatGap = time.Second
	// outputPiece leaves a frame room for what the filter adds.
	outputPiece = 256 << 10
)

var errViewerLeft = errors.New("the viewer has left")

// viewer is one connection to a terminal. It holds one frame at a time each way, and the guest does all the queueing.
type viewer struct {
	*Service
	caller   Caller
	exec, id string
	client   io.Writer
	in       *bufio.Reader
	cancel   context.CancelCauseFunc

	guest     io.ReadWriteCloser
	connected chan struct{} // closed once guest is set
	finished  chan box.Exec
	frozen    atomic.Bool                    // the box is not running
	status    atomic.Pointer[terminal.Frame] // the guest's latest

	filter   terminal.Filter
	filtered []byte
	shown    bool // the guest has sent it output
}

// ViewTerminal speaks the frame protocol with a client, from its Hello until it leaves or the command's result is in the
// log. The id comes from FindTerminal. The client must take each Write whole, also from two goroutines at once. Cut is to
// interrupt its reads and writes; closing it is left to the door.
func (s *Service) ViewTerminal(ctx context.Context, caller Caller, id string, client io.ReadWriter, cut func()) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { time.AfterFunc(partingWait, cut) })()
	v := &viewer{
		Service: s, caller: caller, exec: id, id: ident.New(), client: client, in: bufio.NewReader(client), cancel: cancel,
		connected: make(chan struct{}), finished: make(chan box.Exec, 1),
	}
	err := v.serve(ctx)
	if caller.Ended().Err() != nil {
		err = context.Cause(caller.Ended())
	}
	if errors.Is(err, terminal.ErrMalformed) {
		err = protocol.Errorf(protocol.CodeInvalidRequest, "see the frames in the manual's page on terminals", "%v", err)
	}
	if reason, coded := errors.AsType[*protocol.Error](err); coded {
		defer time.AfterFunc(partingWait, cut).Stop()
		_ = terminal.Write(client, terminal.ErrorFrame(reason.Error()))
	}
	return err
}

func (v *viewer) serve(ctx context.Context) error {
	greeting, err := v.greet(ctx)
	if err != nil {
		return err
	}
	if greeting.Flags&terminal.QueryOnly != 0 {
		audience, err := v.audience(ctx, v.exec)
		if err != nil {
			return protocol.Errorf(protocol.CodeUnavailable, "take the number of viewers for unknown", "the terminal gives no answer")
		}
		return terminal.Write(v.client, audience.Frame())
	}
	control := greeting.Flags&terminal.ControlOnly != 0
	before, err := engine.Do[box.Exec](ctx, v.Engine, engine.Request{Actor: v.caller.Actor, Command: box.JoinTerminal{Exec: v.exec, Connection: v.id, Control: control}})
	if err != nil {
		return err
	}
	ended := before
	if before.Result == nil {
		if ended, err = v.attend(ctx, before.Box, greeting); err != nil {
			return err
		}
	}
	if !v.shown && !before.Viewed && !control {
		// The command was quicker than its first viewer.
		if err := v.showCaptured(ctx, ended); err != nil {
			return err
		}
	}
	return terminal.Write(v.client, terminal.ExitFrame(exitStatusOf(ended.Result)))
}

// greet checks a token in the Hello, although the door has admitted the caller by another way.
func (v *viewer) greet(ctx context.Context) (greeting terminal.Greeting, err error) {
	var received terminal.Greeting
	read := make(chan error, 1)
	go func() {
		var err error
		received, err = terminal.ReadGreeting(v.in)
		read <- err
	}()
	select {
	case err = <-read:
		greeting = received
	case <-time.After(terminal.HelloWait):
		err = protocol.Errorf(protocol.CodeInvalidRequest, "send a Hello as the first frame", "no Hello came within %v", terminal.HelloWait)
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil || greeting.Token == "" {
		return greeting, err
	}
	if session, err := v.SignIn(ctx, greeting.Token); err != nil || session != v.caller.Session {
		return greeting, protocol.Errorf(protocol.CodeUnauthenticated, "leave it empty, or repeat the connection's own", "the token in the Hello is not the one that opened the connection")
	}
	greeting.Token = "" // it must not reach the box
	return greeting, nil
}

func (v *viewer) do(ctx context.Context, command rules.Command) error {
	_, err := engine.Do[any](ctx, v.Engine, engine.Request{Actor: v.caller.Actor, Command: command})
	return err
}

// attend relays frames for a connection that the ledger has, and returns the command once that has finished.
func (v *viewer) attend(ctx context.Context, boxID string, greeting terminal.Greeting) (_ box.Exec, err error) {
	defer func() { v.leave(ctx, err) }()
	running, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	go func() {
		defer stopWaiting()
		if err := v.watch(ctx, boxID); err != nil {
			v.cancel(err)
		}
	}()
	go func() { v.cancel(v.passInput(ctx)) }()

	// The viewer cannot be expected to be heard while the box boots or wakes.
	stopRenewing := v.keepAlive(running, v.caller, box.TerminalHeartbeat{Exec: v.exec, Connection: v.id})
	v.guest, err = v.Boxes.Terminal(running, v.exec)
	if stopRenewing(); err == nil {
		err = v.passOutput(ctx, running, greeting)
	}
	if ctx.Err() != nil {
		return box.Exec{}, context.Cause(ctx)
	} else if protocol.CodeOf(err) == protocol.CodeTerminalRefused {
		return box.Exec{}, err
	}
	wait := resultWait
	if err == nil {
		wait = terminal.Silence // the guest has told of the command's end, and gives its other viewers time
	}
	select {
	case ended := <-v.finished:
		return ended, nil
	case <-time.After(wait):
		return box.Exec{}, errGuestLeft
	case <-ctx.Done():
		return box.Exec{}, context.Cause(ctx)
	}
}

func (v *viewer) leave(ctx context.Context, why error) {
	left := events.TerminalLeft{Connection: v.id}
	switch protocol.CodeOf(cmp.Or(context.Cause(v.caller.Ended()), why)) {
	case protocol.CodeForbidden, protocol.CodeExecNotFound, protocol.CodeUnauthenticated:
		left.Reason = events.ReasonUnshared
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), partingWait)
	defer cancel()
	_ = v.do(ctx, box.LeaveTerminal{Exec: v.exec, Left: left}) // or else its lease does it
}

// watch returns when the command has finished, or with the reason why the viewer may not stay.
func (v *viewer) watch(ctx context.Context, boxID string) error {
	var exec box.Exec
	check := func(view *state.View) (done bool, err error) {
		var row box.Box
		if exec, row, err = box.UseTerminal(view, v.caller.Actor, v.exec); err == nil && !exec.Connected(v.id) {
			err = protocol.Errorf(protocol.CodeTerminalRefused, "connect again, and send a Ping every "+terminal.PingEvery.String(), "nothing came from this viewer for %v", box.StreamLease)
		}
		v.frozen.Store(!row.Ready())
		return exec.Result != nil, err
	}
	err := v.Engine.Await(ctx, engine.BoxScope(boxID), check)
	if err == nil {
		v.finished <- exec
	}
	return err
}

// exitStatusOf is the exit status that the command line gives for a result.
func exitStatusOf(result *events.ExecFinished) int {
	switch {
	case result.Error != nil && result.Error.Code == string(protocol.CodeCommandNotFound):
		return 127
	case result.Error != nil && result.Error.Code == string(protocol.CodeCommandNotRunnable):
		return 126
	case result.Error != nil:
		return 125
	case result.TimedOut || result.OutOfCPUTime:
		return 124
	case result.ExitCode != nil:
		return *result.ExitCode
	}
	return 128 + result.Signal
}
