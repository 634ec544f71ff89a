package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/client"
	"github.com/berthworks/berth/events/protocol"
)

func (a *app) snapshotCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "snapshot BOX [NAME]",
		Short: "Keep a copy of a box's files",
		Long: `Keep a copy of a box's files, for new boxes to start --from, and print its id.
One with a name is kept until it is deleted, and one without for 30 days.`,
		Example: "  berth snapshot dev ready\n  berth run --from ready -- make test",
		Args:    takes(1, 2), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			args = append(args, "")
			done := a.err.busy("copying")
			snapshot, err := c.Snapshot(a.keyed(ctx, ""), protocol.SnapshotRequest{Box: args[0], Name: args[1]})
			if done(); err != nil {
				return err
			}
			return a.answer(snapshot, func() error { return a.out.linef("%s", snapshot.ID) })
		}),
	}
}

func (a *app) snapshotsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "snapshots",
		Short:   "List or delete snapshots and restore points",
		Example: "  berth snapshots\n  berth snapshots rm ready",
		Args:    takes(0, 0),
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			snapshots, err := c.Snapshots(ctx)
			if err != nil {
				return err
			}
			return a.answer(snapshots, func() error { return a.printSnapshots(snapshots) })
		}),
	}
	command.AddCommand(&cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List snapshots and restore points", Example: "  berth snapshots ls", Args: command.Args, RunE: command.RunE,
	}, &cobra.Command{
		Use:     "rm SNAPSHOT",
		Aliases: []string{"remove"},
		Short:   "Delete a snapshot or a restore point, by name or id",
		Example: "  berth snapshots rm ready",
		Args:    takes(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			snapshot, err := c.DropSnapshot(a.keyed(ctx, ""), args[0])
			if err != nil {
				return err
			}
			return a.answer(snapshot, func() error { return a.out.linef("%s is deleted", args[0]) })
		}),
	})
	return command
}

func (a *app) printSnapshots(snapshots []protocol.Snapshot) error {
	rows := make([][]string, len(snapshots))
	for i, s := range snapshots {
		kind := "snapshot"
		switch {
		case s.Unapplied:
			kind = "restore point, not applied"
		case s.RestorePoint:
			kind = "restore point"
		}
		rows[i] = []string{s.ID, cmp.Or(s.Name, "-"), kind, cmp.Or(s.BoxName, s.Box), a.out.time(s.CreatedAt), a.out.timeOrNever(s.ExpiresAt)}
	}
	return a.out.table([]string{"ID", "NAME", "KIND", "BOX", "CREATED", "EXPIRES"}, rows)
}

func (a *app) forkCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "fork BOX NEW",
		Short:   "Boot a new box with the settings and the present files of another",
		Long:    "Boot a box named NEW with the settings and the present files of another, and none of its processes or holders.",
		Example: "  berth fork dev experiment",
		Args:    takes(2, 2), ValidArgsFunction: completeBox,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			done := a.err.busy("copying")
			box, err := c.Fork(a.keyed(ctx, ""), protocol.ForkRequest{Box: args[0], Name: args[1]})
			done()
			return a.answerBooted(box, err)
		}),
	}
}

func (a *app) undeleteCommand() *cobra.Command {
	var r protocol.UndeleteRequest
	command := &cobra.Command{
		Use:     "undelete BOX",
		Short:   "Bring a box back from its restore point",
		Long:    "Bring a box back with its id, its settings and its workspace, for its first lifetime or a day, whichever is longer.",
		Example: "  berth undelete dev",
		Args:    takes(1, 1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			r.Box = args[0]
			box, err := c.Undelete(a.keyed(ctx, ""), r)
			if err != nil {
				return err
			}
			return a.answerState(box)
		}),
	}
	command.Flags().StringVar(&r.Name, "name", "", "a new `NAME`, for when its own has been taken")
	return command
}
