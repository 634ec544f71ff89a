package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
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
