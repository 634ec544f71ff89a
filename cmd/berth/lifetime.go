package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
)

func (a *app) deadlineCommand() *cobra.Command {
	var r protocol.DeadlineRequest
	command := &cobra.Command{
		Use:     "deadline BOX DURATION",
		Short:   "Stop a box after so long, however busy it is",
		Long:    "Stop a box DURATION from now, however busy it is, or with none lift its deadline. After each waking it runs for as long as its first deadline was.",
		Example: "  berth deadline dev 30m\n  berth deadline dev 2h --then destroy\n  berth deadline dev none",
		Args:    takes(2, 2), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) (err error) {
			r.Box = args[0]
			if r.AfterMs, err = parseTTL(args[1]); err != nil {
				return usageError{err}
			}
			box, err := c.SetDeadline(a.keyed(ctx, ""), r)
			if err != nil {
				return err
			}
			return a.answer(box, func() error {
				if box.Deadline == nil {
					return a.out.linef("%s has no deadline", labelOf(box))
				}
				return a.out.linef("%s: %s at %s", labelOf(box), box.Deadline.Then, box.DeadlineAt.Local().Format(time.DateTime))
			})
		}),
	}
	command.Flags().StringVar((*string)(&r.Then), "then", "", "`WHAT` happens then: pause, sleep or destroy (default: as before, or pause)")
	return command
}

func (a *app) extendCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "extend BOX DURATION",
		Short:   "Make a box's lifetime longer",
		Long:    "Make a box's lifetime longer by DURATION, or endless with none.",
		Example: "  berth extend dev 7d",
		Args:    takes(2, 2), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			by, err := parseTTL(args[1])
			if err != nil {
				return usageError{err}
			}
			box, err := c.Extend(a.keyed(ctx, ""), protocol.ExtendRequest{Box: args[0], ByMs: by})
			if err != nil {
				return err
			}
			return a.answer(box, func() error { return a.out.linef("%s expires: %s", labelOf(box), a.expiry(box)) })
		}),
	}
}
