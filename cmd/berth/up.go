package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
)

func (a *app) upCommand() *cobra.Command {
	var flags boxFlags
	r := &flags.request
	command := &cobra.Command{
		Use:   "up [NAME]",
		Short: "Boot a box and wait until it takes commands",
		Long: `Boot a box, wait until it takes commands, and print its id.

The box stays until it is removed or its lifetime ends. With --as it has an attachment instead, and goes with its last holder.`,
		Example: "  berth up dev --copy . --memory 2g\n  berth up ci -f SANDBOX.md --as job-41 --lease 10m --reuse",
		Args:    takes(0, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			if len(args) == 1 {
				if args[0] == "" || r.Name != "" && r.Name != args[0] {
					return usagef("the box needs one name or none, and was given %.70q", append(args, r.Name))
				}
				r.Name = args[0]
			}
			request, err := a.bootRequest(ctx, c, flags)
			if err != nil {
				return err
			}
			done := a.showPull(ctx, c, request)
			box, err := c.Boot(a.keyed(ctx, ""), request)
			done()
			return a.answerBooted(box, err)
		}),
	}
	flags.add(command.Flags())
	command.Flags().StringVar(&r.Holder, "as", "", "attach to the box as `HOLDER`")
	command.Flags().Var(parsed[int64]{&r.LeaseMs, parseMillis}, "lease", "how long the attachment lasts unless renewed, as a `DURATION` (default 1h)")
	command.Flags().BoolVar(&r.Reuse, "reuse", false, "join the live box with this name, if there is one; it keeps its own files, variables, labels and lifetime")
	return command
}

func (a *app) answerBooted(box protocol.Box, err error) error {
	if err != nil {
		return err
	}
	return a.answer(box, func() error {
		for _, note := range box.Notes {
			_ = a.err.linef("note: %s", note)
		}
		return a.out.linef("%s", box.ID)
	})
}
