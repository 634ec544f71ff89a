package main

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
)

func (a *app) providerCommand() *cobra.Command {
	provider := &cobra.Command{
		Use:     "provider",
		Short:   "List what boxes can run on",
		Example: "  berth provider ls",
		Args:    takes(0, 0),
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	provider.AddCommand(&cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List the providers, with their abilities and state",
		Long:    "List the providers of all nodes, plug-ins and devices. BOXES counts those with processes. `berth doctor` says why an ability is missing.",
		Example: "  berth provider ls",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			providers, err := c.Providers(ctx)
			if err != nil {
				return err
			}
			return a.answer(providers, func() error { return a.printProviders(providers) })
		}),
	})
	return provider
}

func (a *app) printProviders(providers []protocol.Provider) error {
	rows := make([][]string, len(providers))
	for i, p := range providers {
		boxes := strconv.Itoa(p.Used.Boxes)
		if p.Capacity.Boxes > 0 {
			boxes += "/" + strconv.Itoa(p.Capacity.Boxes)
		}
		rows[i] = []string{a.briefly(p.ID), a.briefly(p.Node), string(p.State), boxes, cmp.Or(strings.Join(p.Abilities, ","), "-")}
		if p.Problem != "" {
			rows[i][4] = "(" + p.Problem + ")"
		}
	}
	return a.out.table([]string{"ID", "NODE", "STATE", "BOXES", "ABILITIES"}, rows)
}
