package main

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/reserve"
)

func (a *app) backupCommands() []*cobra.Command {
	return []*cobra.Command{a.backupCommand(), a.restoreCommand(), a.adoptCommand(), a.repairCommand()}
}

func (a *app) backupCommand() *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the log, its keys and the restore points of a running server",
		Long: `Copy the log, its keys and blobs, and the snapshots and restore points into one file, while the server goes on serving.
The files of live boxes are not in it: take a snapshot of those first. With - for FILE it goes to standard output.

A backup holds the keys in the clear, and later erasures do not reach it. Guard it like the home itself.`,
		Example: "  berth backup monday.berth\n  berth backup - | zstd > monday.berth.zst",
		Args:    takes(1, 1),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) (err error) {
			ctx, stop := untilInterrupted(ctx)
			defer stop()
			var summary protocol.Backup
			take := func(to io.Writer) (err error) {
				moved := &meter{screen: a.err, what: "backing up"}
				defer moved.clear()
				summary, err = c.Backup(ctx, io.MultiWriter(to, moved))
				return err
			}
			switch {
			case args[0] != "-":
				err = writeWhole(args[0], force, take)
			case a.out.terminal:
				return usagef("a backup is not for a terminal: name a file, or redirect the output")
			default:
				err, a.out = take(a.out), a.err
			}
			if err != nil {
				return explainBackupFile(ctx, args[0], err)
			}
			return a.answer(summary, func() error { return a.printBackup("backed up", summary) })
		}),
	}
	command.Flags().BoolVar(&force, "force", false, "replace FILE if it exists, once the new backup is whole")
	return command
}

func (a *app) printBackup(done string, b protocol.Backup) error {
	for _, missing := range b.Missing {
		_ = a.out.linef("missing: %s %s: %s", missing.Kind, missing.Name, missing.Why)
	}
	return a.out.linef("%s the log through event %d (%s): commits %d, keys %d, blobs %d, snapshots and restore points %d, uploads %d",
		done, b.Position, units.HumanSize(float64(b.Size)), b.Commits, b.Keys, b.Blobs, b.Saved, b.Uploads)
}

func explainBackupFile(ctx context.Context, path string, err error) error {
	if path == "-" {
		path = "the redirected file"
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err // its path may be a temporary one
	}
	switch {
	case ctx.Err() != nil:
		return unlessInterrupted(ctx, err)
	case protocol.CodeOf(err) != "":
		return err
	case reserve.IsNoSpace(err):
		return protocol.Errorf(protocol.CodeDiskFull, "free some space there, or choose another disk", "there is no room for %s", path)
	case errors.Is(err, fs.ErrNotExist):
		return protocol.Errorf(protocol.CodeFileNotFound, "check the path", "cannot use %s: %v", path, err)
	}
	return protocol.Errorf(protocol.CodeFileRefused, "check the path and its permissions", "cannot use %s: %v", path, err)
}
