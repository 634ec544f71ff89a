package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
)

func (a *app) egressCommands() []*cobra.Command {
	command := &cobra.Command{
		Use:   "egress",
		Short: "Say which hosts a box may reach, and see what it has tried",
		Long: `A box reaches only the hosts that its rules allow, and its programs need no proxy settings. A rule is one of:

  example.com        that name, on any port
  example.com:443    on that port
  '*.example.com'    every name below it, but not example.com itself
  '*'                every name; private addresses and this machine stay closed
  set:npm            a named set of hosts`,
		Example: "  berth up dev --allow set:npm\n  berth egress log dev\n  berth egress allow dev api.example.com --for 10m",
		Args:    takes(0, 0),
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(
		a.egressRuleCommand("allow", "Let a box reach hosts, from now on", (*client.Client).AllowEgress),
		a.egressRuleCommand("deny", "Keep a box from hosts, and cut its connections to them", (*client.Client).DenyEgress),
		a.egressRemoveCommand(), a.egressListCommand(), a.egressSetsCommand(), a.egressLogCommand(), a.backtestCommand(),
	)
	return []*cobra.Command{command}
}

func addEgressServerFlags(flags *pflag.FlagSet, config *berth.EgressConfig) {
	flags.StringSliceVar(&config.HostAliases, "host-alias", nil,
		"lead boxes that allow NAME to a private address, as `NAME=ADDR[:PORT]` (default $BERTH_HOST_ALIAS)")
	flags.StringSliceVar(&config.Pool, "egress-pool", nil,
		"offer boxes a source address of this machine's, as `ID=ADDR[=PUBLIC]` (default $BERTH_EGRESS_POOL)")
	flags.StringSliceVar(&config.ImageRegistries, "image-registry", nil,
		"let members pull from `HOST[:PORT]` at a private address, and with the node's credentials (default $BERTH_IMAGE_REGISTRY)")
}

type setRules func(*client.Client, context.Context, protocol.EgressRuleRequest) ([]protocol.EgressRule, error)

func (a *app) egressRuleCommand(verb, short string, set setRules) *cobra.Command {
	var r protocol.EgressRuleRequest
	command := &cobra.Command{
		Use:     verb + " BOX HOST...",
		Short:   short,
		Long:    short + ", and list its rules.\nA denial beats every allowance, except one that is given later and is no wider than the denial.",
		Example: "  berth egress " + verb + " dev api.example.com\n  berth egress " + verb + " dev '*.example.com:443' --for 10m",
		Args:    takes(2, -1), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			r.Box, r.Hosts = args[0], splitHosts(args[1:])
			return a.answerRules(set(c, a.keyed(ctx, ""), r))
		}),
	}
	command.Flags().Var(parsed[int64]{&r.ForMs, parseMillis}, "for", "end the rule after `DURATION`")
	return command
}

// splitHosts takes commas, as --allow does.
func splitHosts(args []string) []string { return strings.Split(strings.Join(args, ","), ",") }

func (a *app) egressRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "rm BOX HOST...",
		Aliases: []string{"remove"},
		Short:   "Take rules away from a box",
		Example: "  berth egress rm dev '*.example.com:443'",
		Args:    takes(2, -1), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			return a.answerRules(c.RemoveEgress(a.keyed(ctx, ""), protocol.RemoveEgressRequest{Box: args[0], Hosts: splitHosts(args[1:])}))
		}),
	}
}

func (a *app) egressListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "ls BOX",
		Aliases: []string{"list"},
		Short:   "List a box's rules, oldest first",
		Example: "  berth egress ls dev",
		Args:    takes(1, 1), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			return a.answerRules(c.EgressRules(ctx, args[0]))
		}),
	}
}

func (a *app) answerRules(rules []protocol.EgressRule, err error) error {
	if err != nil {
		return err
	}
	return a.answer(rules, func() error {
		rows := make([][]string, len(rules))
		for i, rule := range rules {
			rows[i] = []string{"deny", rule.Host, rule.Actor, a.out.time(rule.SetAt), a.out.timeOrNever(rule.ExpiresAt)}
			if rule.Allow {
				rows[i][0] = "allow"
			}
		}
		return a.out.table([]string{"RULE", "HOST", "BY", "SET", "EXPIRES"}, rows)
	})
}

func (a *app) egressSetsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "sets",
		Short:   "List the named sets of package registries and code hosts",
		Example: "  berth egress sets\n  berth run --allow set:pypi -- pip install requests",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			sets, err := c.EgressSets(ctx)
			if err != nil {
				return err
			}
			return a.answer(sets, func() error {
				var rows [][]string
				for _, set := range sets {
					rows = append(rows, []string{set.Name, strings.Join(set.Hosts, " ")})
				}
				return a.out.table([]string{"SET", "HOSTS"}, rows)
			})
		}),
	}
}
