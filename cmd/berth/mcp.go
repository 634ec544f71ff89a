package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/ownparts"
)

func (a *app) mcpCommand() *cobra.Command {
	var flags boxFlags
	var box string
	forBoxes := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.add(forBoxes)
	command := &cobra.Command{
		Use:   "mcp",
		Short: "Serve boxes to a model as MCP tools, on standard input and output",
		Long: `Serve boxes to a model as MCP tools, on standard input and output.

The model can use only the boxes that these tools have booted. Each gets what the flags here give, and the model can add no
network, folder or secret. With --box it has one box of yours instead, and can boot no other.`,
		Example: "  berth mcp\n  berth mcp --copy . --allow set:npm --memory 2g\n  berth mcp --box dev",
		Args:    takes(0, 0),
	}
	command.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		described := false
		forBoxes.VisitAll(func(flag *pflag.Flag) { described = described || flag.Changed })
		relay := &mcpRelay{server: ownparts.CallsOf(c), options: ownparts.MCPOptions{Box: box}, out: os.Stdout}
		if oneBox := command.Flags().Changed("box"); oneBox && (box == "" || described) {
			return usagef("--box needs a box that is there already, and takes none of the flags for new ones")
		} else if described {
			if err := a.describeMCPBoxes(ctx, c, relay, flags); err != nil {
				return err
			}
		}
		return relay.serve(ctx, os.Stdin)
	})
	forBoxes.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "name" {
			command.Flags().AddFlag(flag)
		}
	})
	command.Flags().StringVar(&box, "box", "", "serve only the tools of `BOX`")
	_ = command.RegisterFlagCompletionFunc("box", completeBoxes) // it fails only for an unknown flag
	command.AddCommand(a.mcpIssueCommand(), a.mcpListCommand(), a.mcpRevokeCommand())
	return command
}

// describeMCPBoxes leaves a folder to be uploaded for each new box, which so gets it as it is then.
func (a *app) describeMCPBoxes(ctx context.Context, c *client.Client, relay *mcpRelay, flags boxFlags) error {
	folder := flags.copy
	if folder != "" && flags.request.From == "" { // or bootRequest refuses the two
		flags.copy = ""
	}
	boot, err := a.bootRequest(ctx, c, flags)
	if relay.options.Boot = &boot; err != nil || folder == "" {
		return err
	}
	if folder, err = filepath.Abs(folder); err == nil {
		_, err = os.ReadDir(folder)
	}
	if boot.Labels == nil {
		boot.Labels = map[string]string{}
	}
	// So that the boxes of two folders are in two groups.
	boot.Labels["mcp-copy"] = fmt.Sprintf("%.8x", sha256.Sum256([]byte(folder)))
	relay.upload = func(ctx context.Context) (string, error) { return a.upload(ctx, c, folder) }
	return hostFailure(err)
}

func (a *app) mcpIssueCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "issue BOX",
		Short: "Print a .mcp.json for one box, with a new token for it alone",
		Long: `Print a .mcp.json for one box, with a new token for it alone.

Its bearer can run commands and use files in that box, as you. The token is shown only this once, and ends with the box, with
your own token, or by berth mcp revoke.`,
		Example: "  berth mcp issue dev > .mcp.json",
		Args:    takes(1, 1), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			server := otherServer()
			if !usesOtherServer() {
				status, err := c.Status(ctx)
				if err != nil {
					return err
				} else if server = status.URL; server == "" {
					return usagef("this node has no URL: set BERTH_URL and BERTH_TOKEN for a server of its fleet")
				}
			}
			token, err := c.IssueMCPToken(a.keyed(ctx, ""), args[0])
			if err != nil {
				return err
			}
			if a.err.terminal {
				_ = a.err.linef("The token is shown only this once; keep it out of git. End it with: berth mcp revoke %s %s", token.Box, token.ID)
			}
			return a.out.jsonValue(map[string]any{"mcpServers": map[string]any{"berth-" + token.Box: map[string]any{
				"type": "http", "url": server + token.Path, "headers": map[string]string{"Authorization": "Bearer " + token.Token},
			}}})
		}),
	}
}

func (a *app) mcpListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "ls BOX",
		Aliases: []string{"list"},
		Short:   "List a box's MCP tokens",
		Example: "  berth mcp ls dev",
		Args:    takes(1, 1), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			tokens, err := c.MCPTokens(ctx, args[0])
			if err != nil {
				return err
			}
			return a.answer(tokens, func() error {
				if len(tokens) == 0 && a.out.terminal {
					return a.out.linef("No MCP tokens. `berth mcp issue` makes one.")
				}
				rows := make([][]string, len(tokens))
				for i, token := range tokens {
					rows[i] = []string{token.ID, a.out.time(token.IssuedAt), token.IssuedBy}
				}
				return a.out.table([]string{"ID", "ISSUED", "BY"}, rows)
			})
		}),
	}
}

func (a *app) mcpRevokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "revoke BOX [ID]",
		Short:   "End one of a box's MCP tokens or all, and cut their calls",
		Example: "  berth mcp revoke dev\n  berth mcp revoke dev k3x7q2mfa5zd",
		Args:    takes(1, 2), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			r := protocol.RevokeMCPRequest{Box: args[0]}
			if len(args) == 2 {
				if r.ID = args[1]; r.ID == "" {
					return usagef("the id is empty: leave it out to end all the tokens")
				}
			}
			ended, err := c.RevokeMCPTokens(a.keyed(ctx, ""), r)
			if err != nil {
				return err
			}
			return a.answer(ended, func() error { return a.out.linef("MCP tokens of %s that were revoked: %d", args[0], len(ended)) })
		}),
	}
}
