package main

import (
	"context"
	"strconv"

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
		Short:   "Hold a box, or renew the hold",
		Long:    "Hold a box for the length of a lease, and wake it. Attaching again renews the lease.",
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
		Short: "End a hold on a box",
		Long: `End a hold on a box. The end of the last one closes the box, once its commands have ended:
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
		return a.out.linef("%s is %s, held by %s", labelOf(box), box.State, holders)
	}
	if box.RestorePoint != "" {
		return a.out.linef("%s is %s; its workspace is kept for `berth undelete`", labelOf(box), box.State)
	}
	return a.out.linef("%s is %s", labelOf(box), box.State)
}

func (a *app) rmCommand() *cobra.Command {
	var force, purge bool
	command := &cobra.Command{
		Use:   "rm BOX...",
		Short: "Destroy boxes",
		Long: `Destroy boxes, in whatever state they are. A box that has already ended is a success.
A workspace that has changed is kept for 30 days as a restore point, for undelete, diff and apply.`,
		Example: "  berth rm dev\n  berth rm --force ci-1 ci-2",
		Args:    takes(1, -1), ValidArgsFunction: completeBoxes,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			removed := []protocol.Box{}
			for i, name := range args {
				box, err := c.Remove(a.keyed(ctx, "/"+strconv.Itoa(i)), protocol.RemoveRequest{Box: name, Force: force, Purge: purge})
				if err == nil && box.Error != nil && box.Error.Code == protocol.CodeNodeSilent && !box.State.Ended() {
					_ = a.err.linef("node %s is silent, and box %s is destroyed when it returns", box.Node, labelOf(box))
				} else if err == nil && !box.State.Ended() {
					err = notRemovedYet(box)
				}
				if err != nil {
					a.report(err)
					continue
				}
				removed = append(removed, box)
				if !a.json {
					_ = a.printState(box) // the rest must go whether or not anyone reads
				}
			}
			if err := a.answer(removed, func() error { return nil }); err != nil || len(removed) == len(args) {
				return err
			}
			return &exit{status: statusFailure}
		}),
	}
	command.Flags().BoolVarP(&force, "force", "f", false, "also remove boxes that are held")
	command.Flags().BoolVar(&purge, "purge", false, "keep no restore point, and delete the one that an ended box has")
	return command
}

func notRemovedYet(box protocol.Box) error {
	if box.Error != nil && box.Error.Code == protocol.CodeRestorePointFailed {
		return box.Error
	}
	return protocol.Errorf(protocol.CodeProviderFailed, "berth goes on trying; `berth why "+box.ID+"` shows what is in the way", "box %s could not be removed yet", labelOf(box))
}
