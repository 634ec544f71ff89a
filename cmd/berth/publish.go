package main

import (
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
)

func (a *app) publishCommand() *cobra.Command {
	var r protocol.PublishRequest
	command := &cobra.Command{
		Use:   "publish TYPE [JSON]",
		Short: "Add an event of your own to the log",
		Long: `Add an event of your own to the log, and print its position. The data is stored in the clear, for good.

A box ends when the event that its manifest names in destroy_on is published for it. The usual names are workspace-open,
workspace-close, conversation-start, conversation-end, turn-start, turn-end, turn-error, tool-call, tool-result, tool-error,
write, delete and manual; a host's own read host:name.`,
		Example: "  berth publish conversation-end --box dev\n  berth publish myhost:deployed '{\"version\": 7}'",
		Args:    takes(1, 2), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			if r.Type = args[0]; len(args) == 2 {
				if r.Data = []byte(args[1]); !json.Valid(r.Data) {
					return usagef("the data is not JSON")
				}
			}
			published, err := c.Publish(a.keyed(ctx, ""), r)
			if err != nil {
				return err
			}
			return a.answer(published, func() error { return a.out.linef("%d", published.Position) })
		}),
	}
	command.Flags().StringVar(&r.Box, "box", "", "the `BOX` that it concerns")
	command.Flags().StringVar(&r.ID, "id", "", "your own `ID` for the event: one that you have published before is not stored again")
	_ = command.RegisterFlagCompletionFunc("box", completeBoxes) // it fails only for an unknown flag
	return command
}
