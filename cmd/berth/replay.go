package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rebuild"
)

func (a *app) replayCommand() *cobra.Command {
	var from, key string
	command := &cobra.Command{
		Use:   "replay",
		Short: "Check the log, rebuild the state from it, and compare that with the live one",
		Long: `Check the log, rebuild the state from it, and compare that with the live one.

With --from it needs no server: it verifies an export, rebuilds the boxes from that alone, and compares them with
the digest of the live ones that the server signed.`,
		Example: "  berth replay\n  berth replay --from all.jsonl --key berth.pub",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			switch {
			case from != "":
				return withStatus(statusFailure, a.replayExport(command.Context(), from, key))
			case key != "":
				return usagef("--key needs --from")
			}
			return a.connected(a.replayLog)(command, args)
		},
	}
	command.Flags().Var(givenFlag(&from), "from", "replay the export in `FILE`, or with - on standard input")
	command.Flags().Var(givenFlag(&key), "key", helpKey)
	return command
}

func (a *app) replayLog(ctx context.Context, c *client.Client, _ []string) error {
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
}

func (a *app) replayExport(ctx context.Context, path, givenKey string) error {
	key, err := readKey(givenKey)
	if err != nil {
		return err
	}
	done := a.err.busy("replaying the export")
	replay, err := reading(path, func(export io.Reader) (rebuild.Result, error) {
		ctx, stop := untilInterrupted(ctx)
		defer stop()
		// Through a pipe, since a read from standard input cannot be interrupted.
		from, to := io.Pipe()
		defer from.Close()
		defer context.AfterFunc(ctx, func() { to.CloseWithError(unlessInterrupted(ctx, ctx.Err())) })()
		go func() {
			_, err := io.Copy(to, export)
			to.CloseWithError(err)
		}()
		return rebuild.From(from, key)
	})
	if done(); err != nil {
		return err
	}
	err = a.answer(replay, func() error {
		if len(replay.Boxes) > 0 {
			if err := a.printBoxes(replay.Boxes, false); err != nil {
				return err
			}
		}
		a.printLosses(replay.Lost)
		if err := a.out.linef("signer: %s", signerText(replay.Signer, replay.Confirmed)); err != nil || !replay.Equal {
			return err
		}
		return a.out.linef("replayed %s in %d ms: the proofs hold, and the ledger is equal to the server's", numberOf(replay.Events, "event"), replay.ElapsedMs)
	})
	if err != nil || replay.Equal {
		return err
	}
	return protocol.Errorf(protocol.CodeReplayDiffers, "run `berth replay` on the server, which compares its state with its log; and report this",
		"the boxes that the export gives are not those that the server had")
}

func (a *app) printLosses(losses []events.LostRange) {
	for _, lost := range losses {
		_ = a.out.linef("lost: %s", lossText(lost))
	}
}

func lossText(lost events.LostRange) string {
	held := "no event known"
	if lost.FirstPosition <= lost.LastPosition {
		held = span("event", lost.FirstPosition, lost.LastPosition)
	}
	return span("commit", lost.FirstCommit, lost.LastCommit) + ", with " + held
}
