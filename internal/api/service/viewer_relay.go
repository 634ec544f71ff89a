package service

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/terminal"
)

// passInput returns why the viewer's frames have ended.
func (v *viewer) passInput(ctx context.Context) error {
	var renewed time.Time
	for {
		frame, err := terminal.ReadFromViewer(v.in)
		if errors.Is(err, terminal.ErrMalformed) {
			return err
		} else if err != nil {
			return errViewerLeft
		}
		if restart := frame.Type == terminal.Restart; restart || frame.Type == terminal.Input && v.frozen.Load() {
			if err := v.do(ctx, box.TouchTerminal{Exec: v.exec, Restart: restart}); err != nil {
				return err
			}
		}
		// Once the guest has hung up, the viewer has only what is left of its lease in which to take the rest.
		if v.forward(ctx, frame) == nil && time.Since(renewed) > heartbeatGap {
			renewed = time.Now()
			go v.do(ctx, box.TerminalHeartbeat{Exec: v.exec, Connection: v.id}) //nolint:errcheck // the next makes up for it, and no key waits for it
		}
	}
}

// forward answers a Ping itself while the guest cannot, or the viewer would connect again and so undo a pause.
func (v *viewer) forward(ctx context.Context, frame terminal.Frame) error {
	if status := v.status.Load(); frame.Type == terminal.Ping && status == nil {
		return nil
	} else if frame.Type == terminal.Ping && v.frozen.Load() {
		return terminal.Write(v.client, *status)
	}
	select {
	case <-v.connected:
		return terminal.Write(v.guest, frame)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// passOutput returns nil when the guest says that the command has ended. Only the server may tell how.
func (v *viewer) passOutput(ctx, running context.Context, greeting terminal.Greeting) error {
	defer v.guest.Close()
	defer context.AfterFunc(ctx, func() { _ = v.guest.Close() })()
	defer context.AfterFunc(running, func() { time.AfterFunc(terminal.Silence, func() { v.cancel(errGuestLeft) }) })()
	if err := greeting.Send(v.guest); err != nil {
		return err
	}
	close(v.connected)
	for {
		frame, err := terminal.Read(v.guest)
		switch {
		case err != nil:
		case frame.Type == terminal.Output:
			v.shown, err = true, v.show(frame.Payload)
		case frame.Type == terminal.Status:
			if _, err = terminal.ParseAudience(frame.Payload); err == nil {
				v.status.Store(&frame)
				err = terminal.Write(v.client, frame)
			}
		case frame.Type == terminal.Restarting:
			err = terminal.Write(v.client, terminal.Frame{Type: terminal.Restarting})
		case frame.Type == terminal.Exit:
			return nil
		case frame.Type == terminal.Error:
			err = protocol.Errorf(protocol.CodeTerminalRefused, "connect again, or see `berth terminals`", "%s", terminal.Printable(frame.Payload))
		default:
			err = terminal.ErrMalformed
		}
		if errors.Is(err, terminal.ErrMalformed) {
			return protocol.Errorf(protocol.CodeTerminalRefused, "start its processes afresh with `berth restart`", "the box has broken the protocol of terminals")
		} else if err != nil {
			return err
		}
	}
}

func (v *viewer) show(output []byte) error {
	for piece := range slices.Chunk(output, outputPiece) {
		if v.filtered = v.filter.Append(v.filtered[:0], piece); len(v.filtered) > 0 {
			if err := terminal.Write(v.client, terminal.Frame{Type: terminal.Output, Payload: v.filtered}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (v *viewer) showCaptured(ctx context.Context, exec box.Exec) error {
	var unseals bool
	err := v.Engine.ReadLocal(ctx, func(view *state.View) error {
		unseals = box.ReaderFor(view, v.caller.Actor).Unseals(exec.Box, exec.Actor)
		return nil
	})
	if err != nil || !unseals {
		return err
	}
	output, err := v.captured(exec.Result.Stdout)
	if err != nil {
		return err
	}
	return v.show(output.Data)
}
