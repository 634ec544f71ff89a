package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/home"
)

func (a *app) replayCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "replay",
		Short:   "Check the log, rebuild the state from it, and compare that with the live one",
		Example: "  berth replay",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			done := a.err.busy("replaying the log")
			replay, err := c.Replay(ctx)
			done()
			if err != nil {
				return err
			}
			err = a.answer(replay, func() error {
				a.printLosses(replay.Lost)
				if !replay.Equal {
					return nil
				}
				return a.out.linef("replayed %d events in %d commits in %d ms: the chain is whole and the state is equal", replay.Events, replay.Commits, replay.ElapsedMs)
			})
			if err != nil || replay.Equal {
				return err
			}
			return protocol.Errorf(protocol.CodeReplayDiffers, "stop the server and delete the projections folder in its home, which is then rebuilt; and report this",
				"the live state is not what the log gives: %s", replay.Difference)
		}),
	}
}

func (a *app) printLosses(losses []events.LostRange) {
	for _, lost := range losses {
		held := "no event known"
		if lost.FirstPosition <= lost.LastPosition {
			held = span("event", lost.FirstPosition, lost.LastPosition)
		}
		_ = a.out.linef("lost: %s, with %s", span("commit", lost.FirstCommit, lost.LastCommit), held)
	}
}

func span(noun string, first, last uint64) string {
	if first == last {
		return fmt.Sprintf("%s %d", noun, first)
	}
	return fmt.Sprintf("%ss %d to %d", noun, first, last)
}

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
