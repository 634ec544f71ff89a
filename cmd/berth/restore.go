package main

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/berthworks/berth"
	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
)

func (a *app) restoreCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "restore FILE",
		Short: "Make an empty home a copy of the server that a backup was taken of",
		Long: `Make an empty BERTH_HOME a copy of the server that a backup was taken of, whole or not at all. With - for FILE it reads
standard input. It starts no server.

The boxes that were live become unknown, and the copy leaves them alone until ` + "`berth adopt`" + `, so it can run beside the
original. Tokens are as they were when the backup was taken, also those that have been revoked since.`,
		Example: "  BERTH_HOME=/srv/berth berth restore monday.berth",
		Args:    takes(1, 1),
		RunE: standalone(func(ctx context.Context, args []string) error {
			report, err := a.restore(ctx, args[0])
			if err != nil {
				return err
			}
			return a.answer(report, func() error {
				if err := a.printBackup("restored", report.Backup); err != nil || report.UnknownBoxes == 0 {
					return err
				}
				return a.out.linef("live boxes, left to the original until `berth adopt` or `berth rm`: %d", report.UnknownBoxes)
			})
		}),
	}
}

func (a *app) restore(ctx context.Context, path string) (report protocol.Restored, err error) {
	file := os.Stdin
	switch {
	case usesOtherServer():
		return report, usagef("restore works on the files of a home: unset BERTH_URL, and run it on the server's machine")
	case path == "-" && term.IsTerminal(int(file.Fd())):
		return report, usagef("name a file, or redirect the input")
	case path != "-":
		if file, err = os.Open(path); err != nil {
			return report, explainBackupFile(ctx, path, err)
		}
		defer file.Close()
	}
	ctx, stop := untilInterrupted(ctx)
	defer stop()
	// Through a pipe, since a read of standard input cannot be interrupted.
	content, feed := io.Pipe()
	defer content.Close()
	defer context.AfterFunc(ctx, func() { feed.CloseWithError(ctx.Err()) })()
	ended, cleared := make(chan struct{}), make(chan struct{})
	go func() {
		moved := &meter{screen: a.err, what: "restoring"}
		if info, err := file.Stat(); err == nil {
			moved.total = info.Size()
		}
		if _, err := io.Copy(io.MultiWriter(feed, moved), file); err != nil {
			feed.CloseWithError(explainBackupFile(ctx, path, err))
		} else {
			_ = feed.Close()
		}
		done := a.err.busy("checking the log and rebuilding the state")
		<-ended
		done()
		close(cleared)
	}()
	report, err = berth.Restore(ctx, "", content)
	if close(ended); err == nil {
		<-cleared // after an error the copy may still wait for its input
	}
	a.err.progress("", 0, 0)
	if errors.Is(err, context.Canceled) {
		err = explainBackupFile(ctx, path, err)
	}
	return report, err
}

func (a *app) adoptCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "adopt BOX",
		Short: "Take over a box from the server that this one was restored from",
		Long: `Take over a box and its saved files from the server that this one was restored from. Do so only once the original is
gone for good, or both will manage the box. Its provider is asked about it at once; a local box turns out gone, since
its files were in the original's home.`,
		Example: "  berth adopt dev",
		Args:    takes(1, 1), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			box, err := c.Adopt(a.keyed(ctx, ""), args[0])
			if err != nil {
				return err
			}
			return a.answer(box, func() error { return a.out.linef("%s is %s", labelOf(box), box.State) })
		}),
	}
}
