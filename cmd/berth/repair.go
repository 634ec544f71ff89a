package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/home"
)

func (a *app) repairCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "repair",
		Short: "Make a damaged log whole again",
		Long: `Make a damaged log whole again. Every intact commit is saved, a loss record takes the place of each of the others,
and the damaged store is kept. A log that is whole is left as it is.

It works on the files in BERTH_HOME, and first stops a server that was started there in the background.`,
		Example: "  berth repair",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: standalone(func(ctx context.Context, _ []string) error {
			report, err := a.repair(ctx)
			if err != nil {
				return err
			}
			return a.answer(report, func() error {
				if !report.Repaired {
					return a.out.linef("the log is whole: %d commits, nothing to repair", report.Commits)
				}
				a.printLosses(report.Lost)
				return a.out.linef("repaired: the log has %d commits, and the damaged store is kept in %s", report.Commits, report.KeptAt)
			})
		}),
	}
}

func (a *app) repair(ctx context.Context) (protocol.Repair, error) {
	if usesOtherServer() {
		return protocol.Repair{}, usagef("repair works on the files of a home: unset BERTH_URL, and run it on the server's machine")
	}
	dir, err := home.Find("")
	if err != nil {
		return protocol.Repair{}, err
	}
	// No other command may start a server meanwhile.
	unlock, err := dir.LockStart(ctx)
	if err != nil {
		return protocol.Repair{}, err
	}
	defer unlock()
	if dir.ServedInBackground() {
		if _, err := stopServer(ctx); err != nil {
			return protocol.Repair{}, err
		}
	}
	defer a.err.busy("reading the log")()
	return berth.Repair(ctx, string(dir))
}
