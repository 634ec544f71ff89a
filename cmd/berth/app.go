package main

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/ident"
)

// completionWait is how long a shell is kept waiting for the names of boxes.
const completionWait = 2 * time.Second

// app is what all commands share.
type app struct {
	out, err  screen
	json      bool
	requestID string
}

// usesOtherServer reports whether commands go to BERTH_URL, and not to the server of the home.
func usesOtherServer() bool { return os.Getenv("BERTH_URL") != "" }

// connected turns a command's work into its cobra.Command.RunE. The client starts a server if the home has none.
func (a *app) connected(work func(ctx context.Context, c *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return standalone(func(ctx context.Context, args []string) error {
		c, err := a.newClient()
		if err != nil {
			return err
		}
		defer c.Close()
		return work(ctx, c, args)
	})
}

func (a *app) newClient() (*client.Client, error) {
	if usesOtherServer() {
		return client.New(client.Options{})
	}
	return client.New(client.Options{OnDown: a.startServer})
}

// keyed gives one change of a command its own key, derived from --request-id.
func (a *app) keyed(ctx context.Context, step string) context.Context {
	if a.requestID == "" {
		return ctx
	}
	if step == "" {
		return client.WithRequestKey(ctx, a.requestID)
	}
	return client.WithRequestKey(ctx, ident.Derive(a.requestID, strings.TrimPrefix(step, "/")))
}

// completeBox offers live boxes as the first argument.
func completeBox(command *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return completeBoxes(command, args, prefix)
}

// completeBoxes never starts a server.
func completeBoxes(command *cobra.Command, _ []string, prefix string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), completionWait)
	defer cancel()
	if c, err := client.New(client.Options{}); err == nil {
		defer c.Close()
		boxes, _ := c.Boxes(ctx, protocol.ListRequest{}) // a shell has no place for an error
		for _, box := range boxes {
			if name := labelOf(box); strings.HasPrefix(name, prefix) {
				names = append(names, cobra.CompletionWithDesc(name, string(box.State)))
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
