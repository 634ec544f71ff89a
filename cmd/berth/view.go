package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
)

var errDetached = errors.New("detached")

// leftRunning is the outcome of a client that has gone from a terminal whose command may well go on.
type leftRunning struct{ error }

func (l leftRunning) Unwrap() error { return l.error }

// inTerminal runs a terminal's command, or joins it, and returns its exit. The label is what the user calls the box.
func (a *app) inTerminal(ctx context.Context, c *client.Client, r protocol.TerminalRequest, label string, interrupt *interrupts) error {
	r.Cols, r.Rows = windowSize()
	if colours, set := os.LookupEnv("COLORTERM"); set {
		r.Env = append([]string{"COLORTERM=" + colours}, r.Env...)
	}
	opened, err := c.OpenTerminal(a.keyed(ctx, "/exec"), r)
	if err != nil {
		return err
	}
	result, err := a.view(ctx, c, opened, interrupt)
	if err == nil {
		if r.Holder == "" && a.err.terminal && !a.json {
			a.mentionClosing(ctx, c, opened.Box)
		}
		return a.exitOfProgram(ctx, c, result, r.Args)
	}
	if code := protocol.CodeOf(err); !a.json && code != protocol.CodeForbidden && code != protocol.CodeBoxNotFound && code != protocol.CodeUnauthenticated {
		_ = a.err.linef("berth: detached, and the command goes on; return with `berth term %s %s`", label, opened.Name)
	}
	switch {
	case errors.Is(err, errDetached):
		err = &exit{}
	case errors.Is(err, syscall.EPIPE):
		err = &exit{status: statusSignalBase + int(syscall.SIGPIPE)}
	case protocol.CodeOf(err) == "" && !errors.As(err, new(caught)):
		err = protocol.Errorf(protocol.CodeTransferFailed, "check what berth's output is connected to", "%v", err)
	}
	return leftRunning{err}
}

// mentionClosing tells someone who has come back to a `run -t` where its work has gone.
func (a *app) mentionClosing(ctx context.Context, c *client.Client, id string) {
	if box, _ := c.Box(ctx, id); box.State == protocol.BoxRemoving || box.State == protocol.BoxRemoved {
		_ = a.err.linef("berth: the box has ended; if its workspace has changed, `berth diff %s` shows how", labelOf(box))
	}
}

// view gives this process's terminal over to one in a box. A signal only detaches: to the command, Ctrl-C comes as a key.
func (a *app) view(ctx context.Context, c *client.Client, opened protocol.Terminal, interrupt *interrupts) (protocol.Exec, error) {
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	defer interrupt.forward(func(number int) { leave(caught(number)) })()
	quit := make(chan os.Signal, 1)
	signal.Notify(quit, syscall.SIGQUIT)
	defer signal.Stop(quit)
	resized := make(chan struct{}, 1)
	watchWindow(ctx, func() {
		select {
		case resized <- struct{}{}:
		default:
		}
	})
	local := openTTY(a.out, func() { leave(errDetached) })
	defer local.close()

	// Aside, since a write to a terminal that has stopped cannot be interrupted.
	var result protocol.Exec
	viewed := make(chan error, 1)
	go func() {
		var err error
		result, err = c.View(ctx, opened, client.Viewer{Input: local, Output: local, Size: windowSize, Resized: resized, Lost: local.lost})
		viewed <- err
	}()
	select {
	case err := <-viewed:
		if err == nil || ctx.Err() == nil {
			return result, err
		}
	case <-quit:
		leave(caught(syscall.SIGQUIT))
	case <-ctx.Done():
	}
	return protocol.Exec{}, context.Cause(ctx)
}
