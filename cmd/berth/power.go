package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
)

func (a *app) powerCommands() []*cobra.Command {
	command := func(name string, change func(*client.Client, context.Context, string) (protocol.Box, error), short, more string) *cobra.Command {
		return &cobra.Command{
			Use: name + " BOX", Short: short, Long: short + ". " + more, Example: "  berth " + name + " dev",
			Args: takes(1, 1), ValidArgsFunction: completeBox,
			RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
				box, err := change(c, a.keyed(ctx, ""), args[0])
				if err != nil {
					return err
				}
				return a.answerState(box)
			}),
		}
	}
	return []*cobra.Command{
		command("pause", (*client.Client).Pause, "Freeze a box's processes", "Commands that are running freeze too. The box wakes on use."),
		command("resume", (*client.Client).Resume, "Wake a box that is paused or asleep", "Any use of the box does that too."),
		command("sleep", (*client.Client).Sleep, "End a box's processes and keep its files", "That frees its memory. The box wakes on use."),
		command("restart", (*client.Client).Restart, "End a box's processes and start it afresh", "It keeps its files, and gets the shape that was saved for it."),
	}
}
