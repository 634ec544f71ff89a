package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
)

func (a *app) accessCommands() []*cobra.Command {
	token := &cobra.Command{
		Use:     "token",
		Short:   "Create, list and revoke tokens",
		Example: "  berth token create ci --role member\n  berth token ls\n  berth token revoke ci",
		Args:    takes(0, 0),
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	token.AddCommand(a.tokenCreateCommand(), &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List each actor's latest token",
		Example: "  berth token ls",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			tokens, err := c.Tokens(ctx)
			if err != nil {
				return err
			}
			return a.answer(tokens, func() error { return a.printTokens(tokens) })
		}),
	}, &cobra.Command{
		Use:     "revoke NAME",
		Short:   "End a token, and cut its connections",
		Long:    "End a token, and cut its connections. Its boxes stay, and a new token of the same name takes them over.",
		Example: "  berth token revoke ci",
		Args:    takes(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			token, err := c.RevokeToken(a.keyed(ctx, ""), args[0])
			if err != nil {
				return err
			}
			return a.answer(token, func() error { return a.out.linef("the token of %s is %s", token.Name, token.State) })
		}),
	})
	return []*cobra.Command{token, a.shareCommand(), a.retentionCommand()}
}

func (a *app) tokenCreateCommand() *cobra.Command {
	var r protocol.TokenRequest
	command := &cobra.Command{
		Use:   "create NAME --role ROLE",
		Short: "Create a token, and print it this once",
		Long: `Create a token for HTTP and NATS alike, and print it this once. NAME is the actor that events will name.

  admin      everything
  member     their own boxes, and those that are shared with them
  publisher  only adds events
  auditor    reads all history, command lines and output, and changes nothing
  provider   only registers one provider over NATS, as a plug-in`,
		Example: "  berth token create ci --role member --max-boxes 10 --max-ttl 2h\n  berth token create review --role auditor --expires 7d\n  berth token create my-cloud --role provider",
		Args:    takes(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			r.Name = args[0]
			token, err := c.CreateToken(a.keyed(ctx, ""), r)
			if err != nil {
				return err
			}
			return a.answer(token, func() error {
				if a.err.terminal {
					_ = a.err.linef("This is the only time that it is shown. Set BERTH_TOKEN to it. It expires: %s.", a.err.timeOrNever(token.ExpiresAt))
				}
				return a.out.linef("%s", token.Token)
			})
		}),
	}
	flags := command.Flags()
	flags.StringVar((*string)(&r.Role), "role", "", "the `ROLE`: admin, member, publisher, auditor or provider")
	flags.StringVar(&r.Provider, "provider", "", "the `ID` that a plug-in may register with it (default NAME)")
	flags.Var(parsed[int64]{&r.TTLMs, parseTTL}, "expires", "end the token after `DURATION`, or never with none (default 90d)")
	flags.Var(parsed[int]{&r.MaxBoxes, parseCount}, "max-boxes", "let a member have at most `N` boxes at once")
	flags.Var(parsed[int64]{&r.MaxTTLMs, parseMillis}, "max-ttl", "let each of a member's boxes live for at most `DURATION`")
	_ = command.MarkFlagRequired("role") // these fail only for an unknown flag
	_ = command.RegisterFlagCompletionFunc("role", cobra.FixedCompletions([]string{"admin", "member", "publisher", "auditor", "provider"}, cobra.ShellCompDirectiveNoFileComp))
	return command
}

func (a *app) printTokens(tokens []protocol.Token) error {
	if len(tokens) == 0 && a.out.terminal {
		return a.out.linef("No tokens but admin.token in the server's home. `berth token create` makes one.")
	}
	rows := make([][]string, len(tokens))
	for i, token := range tokens {
		boxes, lifetime, expires := "-", "-", "-"
		if token.MaxBoxes != 0 {
			boxes = fmt.Sprint(token.MaxBoxes)
		}
		if token.MaxTTLMs != 0 {
			lifetime = (time.Duration(token.MaxTTLMs) * time.Millisecond).String()
		}
		if token.State != protocol.TokenRevoked {
			expires = a.out.timeOrNever(token.ExpiresAt)
		}
		rows[i] = []string{token.Name, strings.TrimSpace(string(token.Role) + " " + token.Provider), string(token.State), a.out.time(token.CreatedAt), expires, boxes, lifetime}
	}
	return a.out.table([]string{"NAME", "ROLE", "STATE", "CREATED", "EXPIRES", "MAX BOXES", "MAX TTL"}, rows)
}
