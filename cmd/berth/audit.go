package main

import (
	"context"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/audit"
)

const helpExtends = "an earlier export or checkpoint in `FILE`, whose events the log must still have"

func (a *app) auditCommands() []*cobra.Command {
	command := &cobra.Command{
		Use:   "audit",
		Short: "Export events with proofs, and check them without the server",
		Long: `Export events with proofs, and check them without the server.

The audit covers the commands that were started through berth. It does not cover their children, or what they did.`,
		Example: "  berth audit key > berth.pub\n  berth audit export --box dev -o receipt.jsonl\n  berth audit verify receipt.jsonl --key berth.pub",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usagef("say what to do: export, verify, key or checkpoint")
		},
	}
	command.AddCommand(a.auditExportCommand(), a.auditVerifyCommand(), a.auditKeyCommand(), a.auditCheckpointCommand())
	return []*cobra.Command{command, a.replayCommand()}
}

func (a *app) auditKeyCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "key",
		Short:   "Print the public key that signs exports and checkpoints",
		Example: "  berth audit key > berth.pub",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			key, err := c.AuditKey(ctx)
			if err != nil {
				return err
			}
			return a.answer(key, func() error { return a.out.linef("%s", key.Key) })
		}),
	}
}

func (a *app) auditCheckpointCommand() *cobra.Command {
	var extends string
	command := &cobra.Command{
		Use:     "checkpoint",
		Short:   "Print the server's signed word on all events so far",
		Long:    "Print the server's signed word on all events so far. Keep it where the server cannot reach, and a later change to those events shows.",
		Example: "  berth audit checkpoint > monday.txt\n  berth audit checkpoint --extends monday.txt > tuesday.txt",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			earlier, err := readCheckpoint(extends)
			if err != nil {
				return err
			}
			checkpoint, err := checkpointAfter(ctx, c, earlier)
			if err != nil {
				return err
			}
			return a.answer(checkpoint, func() error { return a.out.copyLines(strings.NewReader(checkpoint.Note)) })
		}),
	}
	command.Flags().Var(givenFlag(&extends), "extends", helpExtends)
	return command
}

// checkpointAfter fails unless the server proves that its log extends the earlier checkpoint, if there is one.
func checkpointAfter(ctx context.Context, c *client.Client, earlier *audit.Checkpoint) (protocol.Checkpoint, error) {
	if earlier == nil {
		return c.Checkpoint(ctx, protocol.CheckpointRequest{})
	}
	checkpoint, err := c.Checkpoint(ctx, protocol.CheckpointRequest{Extends: earlier.Position()})
	if err != nil {
		return checkpoint, err
	}
	return checkpoint, audit.CheckExtends(checkpoint, earlier)
}

func (a *app) auditExportCommand() *cobra.Command {
	var r protocol.ExportRequest
	var output, extends string
	command := &cobra.Command{
		Use:   "export",
		Short: "Write events with their proofs, as JSON Lines",
		Long: `Write events with their proofs, as JSON Lines.

An export of one box is a receipt: it has the command lines and paths that you may read, in the clear, unless you give --sealed.
TIME is RFC 3339, a local date and time, or a duration ago.`,
		Example: "  berth audit export > all.jsonl\n  berth audit export --box dev -o receipt.jsonl\n  berth audit export --since 7d --extends last-week.jsonl -o week.jsonl",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			earlier, err := readCheckpoint(extends)
			if earlier != nil {
				r.Extends = earlier.Position()
				_, err = checkpointAfter(ctx, c, earlier)
			}
			if err != nil {
				return err
			}
			if output != "" && output != "-" {
				return a.exportToFile(ctx, c, r, output)
			}
			return unusableFile("write", "to standard output", export(ctx, c, r, a.out.copyLines))
		}),
	}
	flags := command.Flags()
	flags.Var(givenFlag(&r.Box), "box", "only events that concern `BOX`")
	flags.Var(timeFlag(&r.Since), "since", "only events from `TIME` on")
	flags.Var(timeFlag(&r.Until), "until", "only events up to `TIME`")
	flags.BoolVar(&r.Sealed, "sealed", false, "leave out the clear command lines and paths")
	flags.Var(givenFlag(&extends), "extends", helpExtends)
	flags.StringVarP(&output, "output", "o", "", "write to `FILE`, which is replaced only by a whole export")
	_ = command.RegisterFlagCompletionFunc("box", completeBoxes) // it fails only for an unknown flag
	return command
}

func export(ctx context.Context, c *client.Client, r protocol.ExportRequest, write func(io.Reader) error) error {
	content, err := c.Export(ctx, r)
	if err != nil {
		return err
	}
	defer content.Close()
	return write(content)
}

func (a *app) exportToFile(ctx context.Context, c *client.Client, r protocol.ExportRequest, path string) error {
	ctx, stop := untilInterrupted(ctx)
	defer stop()
	var size int64
	done := a.err.busy("exporting")
	err := export(ctx, c, r, func(content io.Reader) (err error) {
		size, err = replaceFile(path, content)
		return err
	})
	if done(); err != nil {
		return unlessInterrupted(ctx, unusableFile("write", path, err))
	}
	return a.answer(map[string]any{"file": path, "bytes": size}, func() error { return nil })
}
