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

func (a *app) usageCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "usage BOX",
		Short:   "Show the processors and memory that a box uses",
		Example: "  berth usage dev",
		Args:    takes(1, 1), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			u, err := c.Usage(ctx, args[0])
			if err != nil {
				return err
			}
			return a.answer(u, func() error {
				if u.CPUs == 0 {
					return a.out.linef("%s has no processes", args[0])
				}
				return a.out.linef("%s uses %.2f of %v cpus, and %d of %d MiB with %d more in caches", args[0], u.CPUsUsed, u.CPUs, u.MemoryUsed>>20, u.MemoryBytes>>20, u.MemoryCached>>20)
			})
		}),
	}
}
