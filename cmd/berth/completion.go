package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
)

// completionWait is how long a shell is kept waiting for the names of boxes.
const completionWait = 2 * time.Second

type offers func(context.Context, *client.Client) []cobra.Completion

// complete never starts a server.
func (list offers) complete(command *cobra.Command, prefix string) (fitting []cobra.Completion, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), completionWait)
	defer cancel()
	if c, err := client.New(client.Options{}); err == nil {
		defer c.Close()
		fitting = slices.DeleteFunc(list(ctx, c), func(offer cobra.Completion) bool { return !strings.HasPrefix(offer, prefix) })
	}
	return fitting, cobra.ShellCompDirectiveNoFileComp
}

// completing offers what list gives as the first argument.
func completing(list offers) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return list.complete(command, prefix)
	}
}

var completeBox = completing(liveBoxes)

// completeBoxes is for any argument, and for flags.
func completeBoxes(command *cobra.Command, _ []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return offers(liveBoxes).complete(command, prefix)
}

func liveBoxes(ctx context.Context, c *client.Client) (names []cobra.Completion) {
	boxes, _ := c.Boxes(ctx, protocol.BoxListRequest{}) // a shell has no place for an error
	for _, box := range boxes {
		names = append(names, cobra.CompletionWithDesc(labelOf(box), string(box.State)))
	}
	return names
}

func registeredNames(ctx context.Context, c *client.Client) (names []cobra.Completion) {
	workflows, _ := c.Workflows(ctx) // a shell has no place for an error
	for _, workflow := range workflows {
		if workflow.Yours {
			names = append(names, workflow.Name)
		}
	}
	return names
}

func recentRuns(ctx context.Context, c *client.Client) (ids []cobra.Completion) {
	page, _ := c.WorkflowRuns(ctx, protocol.RunListRequest{All: true}) // a shell has no place for an error
	for _, run := range page.Runs {
		ids = append(ids, cobra.CompletionWithDesc(run.ID, run.Workflow+", "+string(run.State)))
	}
	return ids
}
