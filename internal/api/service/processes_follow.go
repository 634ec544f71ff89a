package service

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/engine"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/terminal"
)

// followRetry is the wait before a box is asked again that did not let a running process be followed.
const followRetry = 100 * time.Millisecond

// Follower is told a process's pid, and then its output. That of a terminal comes without the clipboard's sequences.
type Follower struct {
	Started func(pid int) error
	Output  func(kind protocol.FrameKind, data []byte) error
}

// filtered returns a follower for a terminal's output.
func (f Follower) filtered() Follower {
	var filter terminal.Filter
	return Follower{Started: f.Started, Output: func(kind protocol.FrameKind, data []byte) error {
		if data = filter.Append(nil, data); len(data) == 0 {
			return nil
		}
		return f.Output(kind, data)
	}}
}

func errOutputLost() error {
	return protocol.Errorf(protocol.CodeUnavailable, "follow the process again if it still runs, or have it write to a file",
		"the process's output was cut off: it was not read for 30 seconds, or the box has stopped or is out of reach")
}

// follow ends early when the box stops running or the caller loses their right.
func (s *Service) follow(ctx context.Context, caller Caller, boxID string, p Process, fromStart bool, to Follower) (result protocol.Exec, _ error) {
	if p.Cols != 0 {
		to = to.filtered()
	}
	// It ends with the result, or else after watched has.
	running, finish := context.WithCancel(context.WithoutCancel(ctx))
	defer finish()
	var finished sync.Once
	var row box.Exec // set before finish is called
	check := func(v *state.View) error {
		exec, now, err := box.UseProcess(v, caller.Actor, p.Exec)
		if err != nil {
			return err
		}
		if exec.Result != nil {
			finished.Do(func() {
				row = exec
				finish()
			})
		} else if exec.Boot == "" {
			return nil // it waits for the box to wake
		}
		return now.Halted()
	}
	err := s.watching(ctx, engine.BoxScope(boxID), check, func(watched context.Context) error {
		defer context.AfterFunc(watched, finish)()
		followed, err := s.passOutput(watched, running, p.Exec, fromStart, to)
		if err == nil {
			<-running.Done()
		}
		if watched.Err() != nil {
			return context.Canceled
		} else if err != nil {
			return err
		}
		if result = s.describeExec(row); followed || result.Error != nil {
			return nil
		}
		return s.passCaptured(row, fromStart, to)
	})
	return result, err
}

// passOutput reports false if the result was in the log before the box could be asked.
func (s *Service) passOutput(ctx, running context.Context, exec string, fromStart bool, to Follower) (followed bool, _ error) {
	pid, output, err := s.Boxes.Follow(running, exec, fromStart)
	for err != nil {
		if running.Err() == nil && protocol.CodeOf(err) != "" {
			return false, err
		}
		select {
		case <-running.Done():
			return false, nil
		case <-time.After(followRetry):
			pid, output, err = s.Boxes.Follow(running, exec, fromStart)
		}
	}
	defer output.Close()
	defer context.AfterFunc(ctx, func() { _ = output.Close() })()
	for in, err := bufio.NewReader(output), to.Started(pid); ; {
		if err != nil {
			return true, err
		}
		var frame protocol.Frame
		switch frame, err = protocol.ReadFrame(in); {
		case errors.Is(err, io.EOF):
			return true, nil
		case err != nil || frame.Kind != protocol.FrameStdout && frame.Kind != protocol.FrameStderr:
			return true, errOutputLost()
		}
		err = to.Output(frame.Kind, frame.Data)
	}
}

// passCaptured stands in for the box when a command was quicker than its follower. The box holds one back long before it
// has written more than is captured.
func (s *Service) passCaptured(row box.Exec, fromStart bool, to Follower) error {
	if row.Result.PID == 0 {
		return protocol.Errorf(protocol.CodeExecInterrupted, "start it again", "the command was cancelled before it started")
	}
	if err := to.Started(row.Result.PID); err != nil || !fromStart {
		return err
	}
	exec, err := s.withOutput(row)
	if err != nil {
		return err
	}
	for i, output := range []protocol.Output{exec.Stdout, exec.Stderr} {
		if output.Truncated {
			return errOutputLost()
		}
		for piece := range slices.Chunk(output.Data, protocol.MaxFrameData) {
			if err := to.Output([]protocol.FrameKind{protocol.FrameStdout, protocol.FrameStderr}[i], piece); err != nil {
				return err
			}
		}
	}
	return nil
}
