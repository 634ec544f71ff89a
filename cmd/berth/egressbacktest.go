package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
)

func (a *app) backtestCommand() *cobra.Command {
	var r protocol.BacktestRequest
	var manifest string
	command := &cobra.Command{
		Use:   "backtest [BOX]",
		Short: "Show what an allow-list would have blocked, or newly allowed",
		Long: `Judge what a box has tried to reach again, as if it had had only the given allow-list.
Without BOX, that is done for every box that you can see, ended ones too. Nothing is changed.`,
		Example: "  berth egress backtest dev --allow set:npm --allow api.example.com\n  berth egress backtest -f SANDBOX.md --since 7d",
		Args:    takes(0, 1), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			if len(args) > 0 {
				r.Box = args[0]
			}
			if manifest != "" {
				hosts, err := a.hostsOfManifest(ctx, manifest)
				if err != nil {
					return err
				}
				r.Allow = append(hosts, r.Allow...)
			}
			result, err := c.Backtest(ctx, r)
			if err != nil {
				return err
			}
			return a.answer(result, func() error { return a.printBacktest(result) })
		}),
	}
	command.Flags().StringSliceVar(&r.Allow, "allow", nil, "put `HOST[:PORT]` on the list")
	command.Flags().StringVarP(&manifest, "file", "f", "", "put the hosts of a SANDBOX.md `FILE`, or a registered @owner/slug, on the list")
	command.Flags().Var(timeFlag(&r.Since), "since", "leave out what was last tried before `TIME`")
	return command
}

func (a *app) hostsOfManifest(ctx context.Context, ref string) ([]string, error) {
	loaded, err := a.readWholeSpec(ctx, ref)
	if err != nil {
		return nil, err
	}
	var front struct{ Network struct{ Egress []string } }
	encoded, err := loaded.Spec.MarshalJSON()
	if err == nil {
		err = json.Unmarshal(encoded, &front)
	}
	return front.Network.Egress, err
}

func (a *app) printBacktest(result protocol.Backtest) error {
	var rows [][]string
	add := func(what string, changes []protocol.BacktestChange) {
		for _, c := range changes {
			rows = append(rows, []string{what, destination(c.Host, c.Port), strconv.FormatInt(c.Count, 10), strconv.Itoa(c.Boxes), a.out.time(c.LastAt), c.Rule})
		}
	}
	add("blocked", result.Blocked)
	add("allowed", result.NewlyAllowed)
	if len(rows) > 0 {
		if err := a.out.table([]string{"WOULD BE", "HOST", "COUNT", "BOXES", "LAST", "ALLOWING RULE"}, rows); err != nil {
			return err
		}
	}
	summary := fmt.Sprintf("%d blocked, %d newly allowed; tries that end the same: %d", len(result.Blocked), len(result.NewlyAllowed), result.Unchanged)
	if result.Unlisted > 0 {
		summary += fmt.Sprintf("; tries at hosts that were too many to list: %d", result.Unlisted)
	}
	return a.err.linef("%s", summary)
}
