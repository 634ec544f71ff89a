package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
)

func (a *app) gcCommand() *cobra.Command {
	var r protocol.CollectRequest
	command := &cobra.Command{
		Use:   "gc",
		Short: "Remove boxes that a provider has and the ledger does not hold",
		Long: `Compare the providers' boxes with the ledger, and remove those that it records as ended. The server also does this
every five minutes. Boxes of other installations, or of the server that this one was restored from, are never touched,
and a provider that gives no list loses nothing.`,
		Example: "  berth gc --dry-run",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			report, err := c.Collect(ctx, r)
			if err != nil {
				return err
			}
			if err := a.answer(report, func() error { return a.printCollection(report) }); err != nil || len(report.Errors) == 0 {
				return err
			}
			for _, failure := range report.Errors {
				a.report(&failure)
			}
			return &exit{status: statusFailure}
		}),
	}
	command.Flags().BoolVar(&r.DryRun, "dry-run", false, "only say what would be removed")
	command.Flags().BoolVar(&r.Force, "force", false, "also remove boxes with this installation's mark that the ledger does not know, with their files")
	return command
}

func (a *app) printCollection(report protocol.Collection) (err error) {
	words := map[string]string{
		"removed": "removed", "removing": "still being removed", "wouldRemove": "would be removed",
		"reported": "the ledger does not know it; `berth gc --force` removes it",
	}
	for _, orphan := range report.Orphans {
		err = a.out.linef("box %s on %s: %s", orphan.Box, orphan.Provider, words[orphan.Action])
	}
	if len(report.Orphans)+len(report.Errors) == 0 {
		err = a.out.linef("nothing to collect")
	}
	if report.Foreign > 0 {
		err = a.out.linef("boxes of other installations or incarnations, left alone: %d", report.Foreign)
	}
	return err
}
