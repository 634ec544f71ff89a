package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/timespan"
)

const (
	runHolder = "run"
	// runLease is how long a box outlives a client that was killed.
	runLease = 15 * time.Second
)

func (a *app) runCommand() *cobra.Command {
	flags := boxFlags{request: protocol.BootRequest{Holder: runHolder, LeaseMs: runLease.Milliseconds(), HolderExtends: true}}
	exec := execFlags{ExecRequest: protocol.ExecRequest{Holder: runHolder, Detach: true}}
	command := &cobra.Command{
		Use:   "run -- CMD [ARG...]",
		Short: "Run a command in a new box, and remove the box",
		Long: "Boot a box, run a command in it, and remove the box. A workspace that has changed is kept for diff, apply and undelete.\n" +
			"With -t the box stays until the command ends, even if this client does not, and `berth term` returns to it.\n\n" + exitStatusHelp,
		Example: "  berth run -- sh -c 'echo hello'\n  berth run --copy . --name fix -- make fix\n  berth run --copy . --tool some-agent -t -- some-agent\n  berth run -i --memory 512m --timeout 10m -- python3 - < script.py",
		Args:    takes(1, -1),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			boot, err := a.bootRequest(ctx, c, flags)
			if err != nil {
				return withStatus(statusBerthFailed, err)
			}
			ctx, interrupt := watchInterrupts(ctx)
			defer interrupt.stop()
			exec.Args = args
			return interrupt.exit(a.runInNewBox(ctx, c, boot, exec, interrupt))
		}),
	}
	flags.add(command.Flags())
	addExecFlags(command.Flags(), &exec)
	command.Flags().Var(parsed[int64]{&flags.request.LeaseMs, parseMillis}, "lease", "how long the box outlives this client if it is killed, without -t, as a `DURATION` (default 15s)")
	return command
}

func (a *app) runInNewBox(ctx context.Context, c *client.Client, boot protocol.BootRequest, exec execFlags, interrupt *interrupts) error {
	// The command is stored, and its stream connected, while the box boots.
	boot.NoWait = true
	box, err := c.Boot(a.keyed(ctx, "/boot"), boot)
	if err != nil {
		return err
	}
	stopRenewing := renewLease(ctx, c, box.ID, time.Duration(boot.LeaseMs)*time.Millisecond)
	exec.Box = box.ID
	if err = a.awaitPull(ctx, c, boot, box, interrupt); err == nil {
		err = a.runInBox(ctx, c, exec, labelOf(box), interrupt)
	}
	stopRenewing()
	if errors.As(err, new(leftRunning)) {
		return err // the attachment lasts until the command ends
	}
	if code := protocol.CodeOf(err); code == protocol.CodeServerNotRunning || code == protocol.CodeServerUnreachable {
		return err // the lease removes the box once the server is back
	}
	// As a rule the command's end has done this already, and it only waits for the box to go.
	box, detachErr := c.Detach(a.keyed(ctx, "/detach"), protocol.DetachRequest{Box: box.ID, Holder: runHolder})
	if detachErr != nil && ctx.Err() == nil {
		// The command's status is still the one that matters, and the lease removes the box.
		a.report(detachErr)
	}
	if box.State == protocol.BoxFailed && box.Error != nil {
		return box.Error
	}
	if box.State == protocol.BoxRemoving && box.Error != nil {
		a.report(box.Error)
	}
	if box.RestorePoint != "" && a.err.terminal && !a.json {
		_ = a.err.linef("berth: the workspace has changed and is kept: see `berth diff %s`", labelOf(box))
	}
	return err
}

func renewLease(ctx context.Context, c *client.Client, box string, lease time.Duration) (stop func()) {
	return timespan.Repeat(ctx, lease/4, func(ctx context.Context) {
		// If the box has gone, the command's result says why.
		_ = c.Heartbeat(ctx, protocol.HeartbeatRequest{Box: box, Holder: runHolder})
	})
}
