package main

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/internal/ident"
)

// app is what all commands share.
type app struct {
	out, err  screen
	json      bool
	requestID string
}

// usesOtherServer reports whether commands go to BERTH_URL, and not to the server of the home.
func usesOtherServer() bool { return os.Getenv("BERTH_URL") != "" }

// otherServer returns nothing for the server of the home.
func otherServer() string { return strings.TrimRight(strings.TrimSpace(os.Getenv("BERTH_URL")), "/") }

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
