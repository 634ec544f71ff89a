package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
)

func addHolderFlag(command *cobra.Command, holder *string) {
	command.Flags().StringVar(holder, "as", "", "the name of the `HOLDER`")
	_ = command.MarkFlagRequired("as") // it fails only for an unknown flag
}

func (a *app) attachCommand() *cobra.Command {
	var r protocol.AttachRequest
	command := &cobra.Command{
		Use:     "attach BOX --as HOLDER",
		Short:   "Attach to a box, or renew the attachment",
		Long:    "Attach to a box for the length of a lease, and wake it. Attaching again renews the lease.",
		Example: "  berth attach dev --as editor --lease 8h",
		Args:    takes(1, 1), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			r.Box = args[0]
			box, err := c.Attach(a.keyed(ctx, ""), r)
			if err != nil {
				return err
			}
			return a.answerState(box)
		}),
	}
	addHolderFlag(command, &r.Holder)
	command.Flags().Var(parsed[int64]{&r.LeaseMs, parseMillis}, "lease", "how long the attachment lasts unless renewed, as a `DURATION` (default 1h)")
	return command
}

func (a *app) detachCommand() *cobra.Command {
	var r protocol.DetachRequest
	command := &cobra.Command{
		Use:   "detach BOX --as HOLDER",
		Short: "End an attachment to a box",
		Long: `End an attachment to a box. The end of the last one closes the box, once its commands have ended:
it is destroyed if that holder booted it, and paused if the holder joined it later or the box has an idle window.`,
		Example: "  berth detach dev --as editor",
		Args:    takes(1, 1), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			r.Box = args[0]
			box, err := c.Detach(a.keyed(ctx, ""), r)
			if err != nil {
				return err
			}
			return a.answerState(box)
		}),
	}
	addHolderFlag(command, &r.Holder)
	command.Flags().BoolVar(&r.Remove, "rm", false, "destroy the box if this is its last holder")
	return command
}

func (a *app) answerState(box protocol.Box) error {
	return a.answer(box, func() error { return a.printState(box) })
}

func (a *app) printState(box protocol.Box) error {
	if holders := holdersOf(box); holders != "" {
		return a.out.linef("%s is %s, with %s attached", labelOf(box), box.State, holders)
	}
	if box.RestorePoint != "" {
		return a.out.linef("%s is %s; its workspace is kept for `berth undelete`", labelOf(box), box.State)
	}
	return a.out.linef("%s is %s", labelOf(box), box.State)
}
