package main

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
)

// addBoxFlags adds the flags that describe a new box.
func addBoxFlags(flags *pflag.FlagSet, r *protocol.BootRequest) {
	flags.StringVar(&r.Name, "name", "", "the box's `NAME`, unique among live boxes")
	flags.StringVar(&r.Provider, "provider", "", "the `ID` of the provider that hosts the box (default local)")
	flags.VarP(envFlag(&r.Env), "env", "e", "set `NAME=value` for every command, or pass NAME on from here")
	flags.Var(parsed[float64]{&r.CPUs, parseCPUs}, "cpus", "limit the box to `N` processors, such as 0.5")
	flags.Var(parsed[int64]{&r.MemoryMB, parseMemory}, "memory", "limit the box's memory to `SIZE`, such as 512m or 2g")
	flags.Var(parsed[int64]{&r.TTLMs, parseTTL}, "ttl", "remove the box after `DURATION`, or never with none (default 24h)")
	flags.Var(labelFlag(&r.Labels), "label", "mark the box with `KEY=value`")
}

func (a *app) upCommand() *cobra.Command {
	var r protocol.BootRequest
	command := &cobra.Command{
		Use:   "up [NAME]",
		Short: "Boot a box and wait until it takes commands",
		Long: `Boot a box, wait until it takes commands, and print its id.

The box stays until it is removed or its lifetime ends. With --as it is held instead, and goes with its last holder.`,
		Example: "  berth up dev --memory 2g\n  berth up ci --as job-41 --lease 10m --reuse",
		Args:    takes(0, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			if len(args) == 1 {
				if r.Name != "" && r.Name != args[0] {
					return usagef("the box is given two names, %.70q and %.70q", args[0], r.Name)
				}
				r.Name = args[0]
			}
			box, err := c.Boot(a.keyed(ctx, ""), r)
			if err != nil {
				return err
			}
			return a.answer(box, func() error {
				for _, note := range box.Notes {
					_ = a.err.linef("note: %s", note)
				}
				return a.out.linef("%s", box.ID)
			})
		}),
	}
	addBoxFlags(command.Flags(), &r)
	command.Flags().StringVar(&r.Holder, "as", "", "attach to the box as `HOLDER`")
	command.Flags().Var(parsed[int64]{&r.LeaseMs, parseMillis}, "lease", "how long the attachment lasts unless renewed, as a `DURATION` (default 1h)")
	command.Flags().BoolVar(&r.Reuse, "reuse", false, "join the live box with this name, if there is one")
	return command
}
