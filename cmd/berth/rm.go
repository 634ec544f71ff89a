package main

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
)

func (a *app) rmCommand() *cobra.Command {
	var force, purge bool
	command := &cobra.Command{
		Use:     "rm BOX...",
		Aliases: []string{"remove"},
		Short:   "Destroy boxes",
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
	command.Flags().BoolVarP(&force, "force", "f", false, "also remove boxes that have attachments")
	command.Flags().BoolVar(&purge, "purge", false, "keep no restore point, and delete the one that an ended box has")
	return command
}

func notRemovedYet(box protocol.Box) error {
	if box.Error != nil && box.Error.Code == protocol.CodeRestorePointFailed {
		return box.Error
	}
	return protocol.Errorf(protocol.CodeProviderFailed, "berth goes on trying; `berth why "+box.ID+"` shows what is in the way", "box %s could not be removed yet", labelOf(box))
}
